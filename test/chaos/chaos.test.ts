import { expect, it } from "vitest";
import { runChaos } from "./run.js";

const TIMEOUT = 150_000;

it.each(["sqlite", "postgres"] as const)(
  "keeps every promise under faults on %s",
  async (store) => {
    const { violations, figures } = await runChaos({ store, seed: 1, jobs: 1000, faults: 10 });
    expect(violations).toEqual([]);
    for (const checked of ["succeeded", "cancelled", "keys", "viewers", "steps", "transactions"]) {
      expect(figures[checked], checked).toBeGreaterThan(0);
    }
  },
  TIMEOUT,
);

it(
  "finds that a step and a transaction took effect twice when the fence is broken",
  async () => {
    const { violations } = await runChaos({
      store: "sqlite",
      seed: 1,
      jobs: 400,
      faults: 6,
      only: { type: "slow", fault: "SIGSTOP" },
      execArgv: ["--import", new URL("broken-fence.mjs", import.meta.url).href],
    });
    expect(violations).toContainEqual(expect.stringMatching(/^step: .* was recorded twice/));
    expect(violations).toContainEqual(expect.stringMatching(/^transaction: /));
  },
  TIMEOUT,
);
