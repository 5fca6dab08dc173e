import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";
import Database from "better-sqlite3";
import { type App, defineJob } from "jobwire";
import pg from "pg";
import { z } from "zod";
import { now, percentile, range } from "../measure.js";
import type { Contender, Context, Figure } from "../types.js";
import { openApp } from "./app.js";
import { workerFor } from "./reaction.js";

/** Logs once so that viewers know they are attached, and when told to go, the time every 50 ms. */
export const talker = defineJob("talker", {
  input: z.number(),
  messages: { go: z.boolean() },
  async run(lines, job) {
    job.log.info("attached");
    await job.receive("go");
    for (const _ of range(lines)) {
      await setTimeout(45 + Math.random() * 10);
      job.log.info("time", now());
    }
  },
});

/** Resolves when the job has ended. */
export type Watch = (
  id: string,
  onEvent: (event: { kind: string; message?: string; data?: unknown }) => void,
) => Promise<unknown>;

/** How long a line takes from the handler to each viewer. `going` is called once all are attached. */
export async function lineDelay(
  app: App,
  lines: number,
  viewers: number,
  watch: Watch,
  going?: () => void,
): Promise<Figure> {
  const { id } = await app.start(talker, lines);
  const delays: number[] = [];
  let attached = 0;
  await Promise.all(
    range(viewers).map(() =>
      watch(id, ({ message, data }) => {
        if (message === "time") delays.push(now() - Number(data));
        if (message === "attached" && ++attached === viewers) {
          going?.();
          app.send(id, "go", true);
        }
      }),
    ),
  );
  assert.equal(delays.length, lines * viewers);
  return { label: "99th percentile", value: percentile(delays, 0.99), unit: "ms", under: 50 };
}

/** Counts what this process asks of either driver. */
function countStatements(): { count: number } {
  const counter = { count: 0 };
  const statement = Object.getPrototypeOf(new Database(":memory:").prepare("SELECT 1"));
  const methods = [[pg.Client.prototype, "query"], ...["all", "get", "iterate"].map((name) => [statement, name])];
  for (const [prototype, name] of methods) {
    const original = prototype[name];
    prototype[name] = function (this: unknown, ...args: unknown[]) {
      counter.count++;
      return original.apply(this, args);
    };
  }
  return counter;
}

export function viewing(viewers: number): Contender {
  return {
    helpers: { worker: workerFor(talker) },
    async measure(context: Context) {
      const statements = countStatements();
      const app = await openApp(context, talker);
      await context.spawn("worker");
      const lines = context.size(200);
      let before = 0;
      const going = () => {
        before = statements.count;
      };
      const delay = await lineDelay(
        app,
        lines,
        viewers,
        async (id, onEvent) => {
          for await (const event of app.events(id)) onEvent(event);
        },
        going,
      );
      return [delay, { label: "reads", value: (statements.count - before) / lines, unit: "a line" }];
    },
  };
}
