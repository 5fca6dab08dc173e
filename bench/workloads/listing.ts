import assert from "node:assert/strict";
import { defineJob, type ListQuery } from "jobwire";
import { z } from "zod";
import { sql } from "../databases.js";
import { median, range, samples, timed } from "../measure.js";
import type { Contender, Context, Figure } from "../types.js";
import { filler, openApp, runAll, startAll } from "./app.js";

const PAGE = 100;
/** Each rare kind of job has one page in each slice of the history, so that its last page lies deep in the store. */
const SLICES = 4;
const REPOSITORY = "github.com/acme/app";

const rare = defineJob("rare", { run() {} });
const failing = defineJob("failing", { run: () => Promise.reject(new Error("Meant to fail")) });
const onRow = defineJob("on-row", { table: "pages", run() {} });
const parent = defineJob("parent", { run: (_, job) => job.map("children", filler, range(PAGE * SLICES)) });
const asking = defineJob("asking", {
  questions: { approve: { answer: z.boolean() } },
  run: (_, job) => job.ask("approve", {}, { to: "bob" }),
});
const open = (context: Context) => openApp(context, filler, rare, failing, onRow, parent, asking);

async function fill(context: Context, total: number): Promise<void> {
  const app = await open(context);
  await app.start(parent, undefined, { key: "oldest", goal: "oldest", metadata: { oldest: true } });
  for (const slice of range(SLICES)) {
    await startAll(app, rare, PAGE);
    await startAll(app, failing, PAGE);
    await startAll(app, asking, PAGE);
    await startAll(app, filler, PAGE, { principal: "ann" });
    await startAll(app, filler, PAGE, { repository: REPOSITORY });
    const worker = await app.work({ concurrency: 100 });
    for (const _ of range(PAGE)) await app.result((await app.start(onRow, undefined, { rowId: "1" })).id);
    await worker.stop();
    // One job in ten has a key and a principal, so that those indexes grow with the store too.
    await startAll(app, filler, Math.max(PAGE * 2, total / SLICES - PAGE * 7), (_, index) =>
      index % 10 ? {} : { key: crypto.randomUUID(), principal: `user${slice}-${index}` },
    );
    await runAll(app);
  }
  if (context.store === "postgres") await sql(context, "VACUUM");
}

async function timePages(context: Context, total: number): Promise<Figure[]> {
  const app = await open(context);
  const list = (query: ListQuery) => app.list({ tenant: "default", states: ["succeeded"], ...query });
  const time = async (label: string, query: ListQuery, rows?: number): Promise<Figure> => {
    if (rows) assert.equal((await list(query)).jobs.length, rows, `The page "${label}" is not full.`);
    return { label, value: median(await samples(50, () => timed(() => list(query)))), unit: "ms" };
  };
  const deep = async (query: ListQuery, pages: number) => {
    let pageToken: string | undefined;
    for (const _ of range(pages)) pageToken = (await list({ ...query, pageToken })).nextPageToken;
    return { ...query, pageToken };
  };

  // Otherwise only the large store's long walk to its middle would have the code compiled before it is timed.
  await samples(context.size(1000), () => timed(() => list({})));

  const [oldest] = (await list({ key: "oldest" })).jobs;
  const halfway = await deep({}, Math.floor(total / PAGE / 2));
  const [middle] = (await list(halfway)).jobs;
  assert(oldest && middle);

  const indexed: Record<string, ListQuery> = {
    state: { states: ["failed"] },
    type: { jobTypes: [rare.name] },
    time: { createdBefore: middle.createdAt },
    principal: { principal: "ann" },
    parent: { parentJobId: oldest.jobId },
    row: { row: { table: "pages", id: "1" } },
    repository: { repository: REPOSITORY },
    addressee: { states: ["asking"], askedOf: "bob" },
  };
  const others: Record<string, ListQuery> = {
    metadata: { metadata: { oldest: true } },
    goal: { goalIds: ["oldest"] },
    id: { jobIds: [oldest.jobId] },
    queue: { queues: ["none"] },
    task: { states: ["asking"], jobTasks: [{ jobType: asking.name, taskType: "approve" }] },
  };

  const figures = [await time("any", {}, PAGE), await time("any, deep", halfway, PAGE)];
  figures.push(await time("key", { key: "oldest" }, 1));
  for (const [name, query] of Object.entries(indexed)) {
    figures.push(await time(name, query, PAGE), await time(`${name}, deep`, await deep(query, SLICES - 1), PAGE));
  }
  for (const [name, query] of Object.entries(others)) figures.push({ ...(await time(name, query)), under: 100 });
  // What the dashboard's overview reads, for its longest period.
  const stats = await samples(5, () => timed(() => app.stats({ tenant: "default", since: "7d" })));
  return [...figures, { label: "statistics", value: median(stats), unit: "ms", under: 300 }];
}

export const listing = (total: number): Contender => ({
  prepare: (context) => fill(context, context.size(total)),
  measure: (context) => timePages(context, context.size(total)),
});
