import assert from "node:assert/strict";
import { once } from "node:events";
import { setTimeout } from "node:timers/promises";
import { type AnyJob, type App, defineJob } from "jobwire";
import { z } from "zod";
import { median, now, range, samples } from "../measure.js";
import type { Contender, Context } from "../types.js";
import { openApp } from "./app.js";

const questions = { proceed: { answer: z.boolean() } };

/** A helper that works on these jobs. */
export const workerFor = (job: AnyJob) => async (context: Context) => {
  await (await openApp(context, job)).work({ concurrency: 100 });
  return {};
};

/**
 * Follows a job, and acts each time that it asks or logs "waiting". The handler logs the time at which it notices.
 * Gives the delays.
 */
async function reactions(app: App, id: string): Promise<number[]> {
  const delays = [];
  let answered: string | undefined;
  let actedAt = 0;
  for await (const event of app.events(id)) {
    const question = event.kind === "status" && event.question?.id !== answered ? event.question : undefined;
    if (question || (event.kind === "log" && event.message === "waiting")) {
      // Uneven, so that it cannot fall into step with a poll.
      await setTimeout(20 + Math.random() * 30);
      answered = question?.id;
      actedAt = now();
      await (question ? app.answer(id, question.id, true) : app.cancel(id));
    } else if (event.kind === "log" && event.message === "noticed") delays.push(Number(event.data) - actedAt);
  }
  assert(delays.length, "The handler never noticed.");
  return delays;
}

/** The median time from a call in this process to the handler in another. */
function reaching(job: AnyJob): Contender {
  return {
    helpers: { worker: workerFor(job) },
    async measure(context) {
      const app = await openApp(context, job);
      await context.spawn("worker");
      const delays = await samples(context.size(100), async () =>
        median(await reactions(app, (await app.start(job.name)).id)),
      );
      return [{ value: median(delays), unit: "ms", under: 50 }];
    },
  };
}

export const cancelling = reaching(
  defineJob("cancelled", {
    async run(_, job) {
      job.log.info("waiting");
      await once(job.signal, "abort");
      job.log.info("noticed", now());
    },
  }),
);

export const answering = reaching(
  defineJob("answered", {
    questions,
    async run(_, job) {
      await job.ask("proceed", {});
      job.log.info("noticed", now());
    },
  }),
);

/** The median time from an answer to the handler, when `each` has done `items` before the one that asks. */
export function resuming(items: number): Contender {
  return {
    async measure(context) {
      const first = context.size(items);
      const end = first + 30;
      const job = defineJob("resumed", {
        questions,
        async run(_, job) {
          const pager = {
            page: (after = -1) => range(100, after + 1).filter((n) => n < end),
            key: (n: number) => n,
          };
          await job.each(
            "items",
            pager,
            async (n, item) => {
              if (n < first) return;
              await item.ask("proceed", {});
              item.log.info("noticed", now());
            },
            { batch: 100 },
          );
        },
      });
      const app = await openApp(context, job);
      await app.work();
      return [{ value: median(await reactions(app, (await app.start(job.name)).id)), unit: "ms" }];
    },
  };
}
