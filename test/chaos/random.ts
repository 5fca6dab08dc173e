import { createHash } from "node:crypto";

/** Whole numbers below a bound, which depend only on the seed and the stream's name. */
export function seeded(seed: number, stream: string | number): (below: number) => number {
  let draws = 0;
  return (below) => createHash("sha256").update(`${seed} ${stream} ${draws++}`).digest().readUInt32BE() % below;
}
