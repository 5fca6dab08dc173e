import type { Backoff } from "./definition.js";
import { milliseconds } from "./duration.js";
import { InvalidInputError } from "./errors.js";

/** Milliseconds to wait after the job's nth failure. Jitter adds up to a quarter, so that retries spread out. */
export function backoffAfter(failures: number, backoff: Backoff = {}): number {
  const path = "retry.backoff";
  if (typeof backoff === "function") return milliseconds(backoff(failures), path);
  if (typeof backoff !== "object") return milliseconds(backoff, path);
  const { initial = "1s", max = "1h", factor = 2 } = backoff;
  if (!(factor >= 1)) throw new InvalidInputError(`${path}.factor`, "expected a number of at least 1");
  const grown = milliseconds(initial, `${path}.initial`) * Math.min(factor ** (failures - 1), Number.MAX_SAFE_INTEGER);
  return Math.round(Math.min(milliseconds(max, `${path}.max`), grown * (1 + Math.random() / 4)));
}
