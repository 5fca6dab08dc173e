import { setImmediate } from "node:timers/promises";
import { type App, createApp, defineJob, type JobContext, type ListQuery } from "jobwire";
import { range } from "../measure.js";
import { type Input, type Jobwire, type Spec, silent, tenantOf } from "./system.js";

async function* idsOf(app: App, query: ListQuery) {
  let pageToken: string | undefined;
  do {
    const page = await app.list({ ...query, pageSize: 200, pageToken });
    for (const { jobId } of page.jobs) yield jobId;
    pageToken = page.nextPageToken;
  } while (pageToken);
}

/** jobwire at its default settings. */
export async function open(database: string, spec: Spec): Promise<Jobwire> {
  const { handler, attempts, groups, steps = 0, lines = 0, types = 1, tenants = 1, jobwire: own = {} } = spec;

  async function runLong(input: Input, job: JobContext) {
    for (let step = 0; step < steps; step++) await job.step(`step ${step}`, () => step);
    for (let line = 1; line <= lines; line++) {
      job.log.info(`Handled item ${line}`);
      job.progress.set(line, lines);
      // Neither call waits, so without a turn of the event loop a whole job would be one write.
      await setImmediate();
    }
    return handler(input);
  }

  const jobs = range(types).map((type) =>
    defineJob(`bench.job${type}`, {
      run: steps || lines ? runLong : handler,
      retry: attempts ? { attempts, backoff: 0 } : undefined,
      group: groups ? ({ n }: Input) => [`${n % groups}`] : undefined,
      ...own.job,
    }),
  );
  const app = await createApp({
    database,
    jobs: [...jobs, ...(own.otherJobs ?? [])],
    logger: attempts ? silent : undefined,
    ...own.app,
  });
  const options =
    tenants > 1 ? (input: Input) => ({ tenant: tenantOf(input.n, tenants), ...own.start?.(input) }) : own.start;
  let calls = 0;
  const nextJob = () => jobs[calls++ % types] as (typeof jobs)[number];

  return {
    app,
    job: nextJob(),
    start: (input) => app.start(nextJob(), input, options?.(input)),
    startMany: (inputs) => app.startMany(nextJob(), inputs, options),
    async work() {
      const worker = await app.work({ concurrency: spec.concurrency, ...own.work });
      return () => worker.stop();
    },
    async stored() {
      const jobTypes = jobs.map(({ name }) => name);
      const stored = { open: 0, succeeded: 0, steps: 0, lines: 0 };
      for await (const _ of idsOf(app, { jobTypes, states: ["scheduled", "blocked", "ready", "running"] }))
        stored.open++;
      for await (const id of idsOf(app, { jobTypes, states: ["succeeded"] })) {
        stored.succeeded++;
        if (steps) stored.steps += (await app.history(id)).steps.length;
        if (lines) for await (const { kind } of app.events(id)) stored.lines += Number(kind === "log");
      }
      return stored;
    },
    close: () => app.close(),
  };
}
