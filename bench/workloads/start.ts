import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";
import { assertRanOnce, callMany, median, now, percentile, range, rate, samples, Tally } from "../measure.js";
import { openSystem, type SystemName } from "../systems/index.js";
import { inputFor } from "../systems/system.js";
import type { Contender } from "../types.js";
import { specOf } from "./drain.js";

/** Starts jobs with no worker, for at most five seconds, since the slowest systems are a hundred times slower. */
export function starting(name: SystemName, { count = 100_000, callers = 1, batch = 1 }): Contender {
  return {
    redis: name === "bullmq-redis",
    async measure(context) {
      const spec = specOf(context, { count });
      const system = await openSystem(name, context.database, spec);
      const start =
        batch > 1
          ? (call: number) => system.startMany(range(batch, call * batch).map((n) => inputFor(n)))
          : (n: number) => system.start(inputFor(n));
      const { calls, ms } = await callMany(callers, spec.count / batch, start, 5000);
      assert.equal((await system.stored()).open, calls * batch);
      return [rate(calls * batch, ms)];
    },
  };
}

/** From `start` to the handler of an idle worker in the same process. */
export function waking(name: SystemName): Contender {
  return {
    redis: name === "bullmq-redis",
    async measure(context) {
      let reached: (at: number) => void;
      const spec = specOf(context, { count: 300 }, ({ n }) => {
        reached(now());
        tally.add(n);
      });
      const tally = new Tally(spec.count);
      const system = await openSystem(name, context.database, spec);
      const stop = await system.work();
      await setTimeout(500);
      const delays = await samples(spec.count, async (n) => {
        // Uneven, so that it cannot fall into step with a poll.
        await setTimeout(10 + Math.random() * 10);
        const handled = new Promise<number>((resolve) => {
          reached = resolve;
        });
        const began = now();
        await system.start(inputFor(n));
        return (await handled) - began;
      });
      await stop();
      assertRanOnce(tally.runs);
      const { open, succeeded = spec.count } = await system.stored();
      assert.deepEqual([open, succeeded], [0, spec.count]);
      return [
        { label: "median", value: median(delays), unit: "ms" },
        { label: "99th percentile", value: percentile(delays, 0.99), unit: "ms", aside: true },
      ];
    },
  };
}
