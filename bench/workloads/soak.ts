import assert from "node:assert/strict";
import { setImmediate, setTimeout } from "node:timers/promises";
import { bytesOnDisk } from "../databases.js";
import { assertRanOnce, now, range, rate } from "../measure.js";
import type { SystemName } from "../systems/index.js";
import { inputFor } from "../systems/system.js";
import type { Contender, Workload } from "../types.js";
import { openCounted } from "./drain.js";
import { beside } from "./peers.js";

const BACKLOG = 10_000;
/** Only the size of the tally: more than any system runs in the time. */
const MOST_JOBS = 200_000_000;

/** Starts and drains at once for five minutes, with retention removing what finished ten seconds ago. */
function soaking(name: SystemName): Contender {
  return {
    async measure(context) {
      const retention = { succeeded: context.size(10_000) };
      const { system, tally } = await openCounted(name, context, { count: MOST_JOBS, jobwire: { app: { retention } } });
      const stop = await system.work();
      let started = 0;
      const minutes = [];
      for (const _ of range(5)) {
        const [began, before] = [now(), tally.total];
        while (now() - began < context.size(60_000)) {
          if (started - tally.total > BACKLOG) await setTimeout(1);
          else {
            await system.startMany(range(1000, started).map((n) => inputFor(n)));
            started += 1000;
            await setImmediate();
          }
        }
        minutes.push(rate(tally.total - before, now() - began));
      }
      while (tally.total < started) await setTimeout(10);
      await stop();
      assertRanOnce(tally.runs.subarray(0, started));
      assert.equal((await system.stored()).open, 0);
      return [
        ...minutes.map((figure, index) => ({ ...figure, label: `minute ${index + 1}` })),
        { label: "database at the end", value: (await bytesOnDisk(context)) / 1e6, unit: "MB" },
      ];
    },
  };
}

export const soak: Workload = { name: "soak", contenders: beside({ postgres: ["graphile"] }, soaking) };
