import { quote } from "./checks.js";
import { InvalidInputError } from "./errors.js";

/** A kind of resource. Amounts are whole numbers of its smallest part, so that comparing them never rounds. */
export interface Measure {
  /** Largest first. */
  units: readonly (readonly [name: string, size: bigint])[];
  expected: string;
}

export const CORES: Measure = {
  units: [
    ["", 1000n],
    ["m", 1n],
  ],
  expected: 'a positive number of cores such as "2" or "0.5", or of whole millicores such as "500m"',
};

export const BYTES: Measure = {
  units: [..."EPTGMk"].flatMap((prefix, index) => [
    [`${prefix.toUpperCase()}i`, 1024n ** BigInt(6 - index)] as const,
    [prefix, 1000n ** BigInt(6 - index)] as const,
  ]),
  expected: 'a positive size with a unit (k, M, G, T, P, E or Ki, Mi, Gi, Ti, Pi, Ei), such as "512Mi"',
};

export function amountOf(value: unknown, measure: Measure, path: string): bigint {
  const text = typeof value === "string" || typeof value === "number" ? String(value) : "";
  const [, whole, decimals = "", unit] = /^(\d{1,30})(?:\.(\d{1,30}))?([A-Za-z]*)$/.exec(text) ?? [];
  const size = measure.units.find(([name]) => name === unit)?.[1];
  const scaled = size ? BigInt(whole + decimals) * size : 0n;
  const scale = 10n ** BigInt(decimals.length);
  if (scaled > 0n && scaled % scale === 0n) return scaled / scale;
  throw new InvalidInputError(path, `expected ${measure.expected}, but got ${quote(value)}`);
}

/** The one spelling of an amount: in the largest unit that divides it. */
export function spell(amount: bigint, measure: Measure): string {
  const unit = measure.units.find(([, size]) => amount % size === 0n);
  return unit ? `${amount / unit[1]}${unit[0]}` : `${amount / 1000n}.${String(amount % 1000n).padStart(3, "0")}k`;
}
