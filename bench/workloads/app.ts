import { setTimeout } from "node:timers/promises";
import { type AnyJob, type App, createApp, defineJob, type ListQuery } from "jobwire";
import { silent } from "../systems/system.js";
import type { Context } from "../types.js";
import { batches } from "./drain.js";

export const openApp = ({ database }: Context, ...jobs: AnyJob[]) => createApp({ database, jobs, logger: silent });

export const filler = defineJob("filler", { run() {} });

export async function startAll(app: App, job: AnyJob, count: number, options?: Parameters<App["startMany"]>[2]) {
  for (const inputs of batches(count)) await app.startMany(job, inputs, options);
}

/** Resolves once no job matches. */
export async function untilNone(app: App, query: ListQuery): Promise<void> {
  for (;;) {
    const { jobs, nextPageToken } = await app.list({ ...query, pageSize: 1 });
    if (!jobs.length && !nextPageToken) return;
    await setTimeout(20);
  }
}

/** Runs jobs until none is ready or running. */
export async function runAll(app: App): Promise<void> {
  const worker = await app.work({ concurrency: 100 });
  await untilNone(app, { states: ["ready", "running"] });
  await worker.stop();
}
