import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { gzipSync } from "node:zlib";
import { defineJob } from "jobwire";
import { bytesOnDisk, sql } from "../databases.js";
import { median, timed } from "../measure.js";
import type { Contender, Context } from "../types.js";
import { filler, openApp, runAll, startAll, untilNone } from "./app.js";
import { draining } from "./drain.js";

const MB = 1e6;

/** `flags` are for Node. */
export const memory = (...flags: string[]): Contender => ({
  ...draining("jobwire", { count: 1_000_000 }),
  aside: flags.length > 0,
  async measure({ database, size }) {
    const worker = fileURLToPath(new URL("lone-worker.js", import.meta.url));
    const { stdout } = await promisify(execFile)(process.execPath, [...flags, worker, database, `${size(1_000_000)}`]);
    const sizes: number[] = JSON.parse(stdout);
    const growth = median(sizes.slice(75)) - median(sizes.slice(25, 50));
    return [
      { label: "peak", value: Math.max(...sizes) / MB, unit: "MB", under: 150 },
      { label: "second to last quarter", value: growth / MB, unit: "MB" },
    ];
  },
});

export const suspendedMemory: Contender = {
  async measure(context) {
    const sleeper = defineJob("sleeper", { run: (_, job) => job.sleep("wait", "1d") });
    const app = await openApp(context, sleeper);
    const count = context.size(20_000);
    await app.work({ concurrency: 100 });
    async function heapAfterMore() {
      await startAll(app, sleeper, count);
      await untilNone(app, { states: ["ready", "running"] });
      gc?.();
      return process.memoryUsage().heapUsed;
    }
    // The first lot fills the caches and compiles the code.
    const before = await heapAfterMore();
    return [{ value: ((await heapAfterMore()) - before) / count, unit: "bytes a job" }];
  },
};

export const idle: Contender = {
  async measure(context) {
    await (await openApp(context, filler)).work();
    await setTimeout(context.size(10_000));
    const before = process.cpuUsage();
    const ms = await timed(() => setTimeout(context.size(20_000)));
    const { user, system } = process.cpuUsage(before);
    return [{ value: ((user + system) / 1000 / ms) * 100, unit: "% of a core", under: 1 }];
  },
};

const logPosition = async (context: Context) => Number(await sql(context, "SELECT pg_current_wal_lsn() - '0/0'"));

/** What a job leaves behind, and what PostgreSQL logs for it from start to outcome. */
export const storage: Contender = {
  async measure(context) {
    const app = await openApp(context, filler);
    const count = context.size(100_000);
    const meters = { "on disk": bytesOnDisk, ...(context.store === "postgres" && { "write-ahead log": logPosition }) };
    const read = () => Promise.all(Object.values(meters).map((meter) => meter(context)));
    const before = await read();
    await startAll(app, filler, count);
    await runAll(app);
    if (context.store === "postgres") await sql(context, "VACUUM");
    const after = await read();
    return Object.keys(meters).map((label, index) => ({
      label,
      value: (Number(after[index]) - Number(before[index])) / count,
      unit: "bytes a job",
    }));
  },
};

export const browserSize: Contender = {
  async measure() {
    const { build } = await import("esbuild");
    const entryPoints = [fileURLToPath(import.meta.resolve("jobwire/browser"))];
    const [bundle] = (await build({ entryPoints, bundle: true, minify: true, format: "esm", write: false }))
      .outputFiles;
    assert(bundle);
    return [{ value: gzipSync(bundle.contents).length / 1000, unit: "kB gzipped", under: 15 }];
  },
};
