import { createApp, defineJob, type Handle } from "jobwire";
import { createTestApp } from "jobwire/testing";
import { expectTypeOf } from "vitest";
import { z } from "zod";

declare module "jobwire" {
  interface JobExtras {
    db: Handle<number>;
  }
}

const child = defineJob("child", { input: z.string(), run: async (text) => text.length });
const parent = defineJob("parent", {
  questions: { sure: { prompt: z.string(), answer: z.boolean() } },
  messages: { paid: z.date() },
  async run(_, job) {
    expectTypeOf(await job.db).toEqualTypeOf<number>();
    expectTypeOf(await job.each("loop", [1], async (n, item) => (n ? item.db : undefined))).toEqualTypeOf<number[]>();
    expectTypeOf(await job.ask("sure", "Really?")).toEqualTypeOf<boolean>();
    expectTypeOf(await job.receive("paid")).toEqualTypeOf<Date>();
    expectTypeOf(await job.map("all", child, ["a"])).toEqualTypeOf<number[]>();
    // @ts-expect-error: the prompt is a string
    await job.ask("sure", 1);
    // @ts-expect-error: the child takes a string
    await job.call("one", child, 1);
  },
});

const app = await createApp({
  jobs: [parent, child],
  globals: { site: "wiki" },
  generators: { began: () => new Date() },
  pools: { db: { acquire: async () => 1, release: (resource) => expectTypeOf(resource).toEqualTypeOf<number>() } },
  on: {
    start: (job) =>
      expectTypeOf([job.site, job.began, job.db] as const).toEqualTypeOf<readonly [string, Date, Handle<number>]>(),
  },
});
expectTypeOf(app.createJob().began).toEqualTypeOf<Date>();

const kit = await createTestApp({ jobs: [child] });
expectTypeOf((await kit.started(child)).map((job) => job.input)).toEqualTypeOf<string[]>();
