import { expect, it } from "vitest";
import { runChaos } from "./run.js";

it.each(["sqlite", "postgres"] as const)(
  "keeps every promise under faults on %s",
  async (store) => {
    const { violations, figures } = await runChaos({ store, seed: 1, jobs: 1000, faults: 10, minutes: 3 });
    expect(violations).toEqual([]);
    for (const checked of ["succeeded", "cancelled", "keys", "viewers", "steps", "transactions"]) {
      expect(figures[checked], checked).toBeGreaterThan(0);
    }
  },
  300_000,
);
