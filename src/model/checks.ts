import { InvalidInputError } from "./errors.js";

const INT32 = 2 ** 31 - 1;

export function checkInteger(value: unknown, path: string, min: number = -INT32): number {
  if (Number.isInteger(value) && (value as number) >= min && (value as number) <= INT32) return value as number;
  throw new InvalidInputError(path, `expected an integer from ${min} to ${INT32}, but got ${String(value)}`);
}

export function checkChoice<T extends string>(value: unknown, path: string, choices: readonly T[]): T {
  if (choices.includes(value as T)) return value as T;
  throw new InvalidInputError(path, `expected one of ${choices.map((choice) => `"${choice}"`).join(", ")}`);
}

export function checkTime(value: unknown, path: string): number {
  const time =
    value instanceof Date || typeof value === "number" || typeof value === "string"
      ? new Date(value).getTime()
      : Number.NaN;
  if (Number.isNaN(time)) throw new InvalidInputError(path, "expected a Date, milliseconds since 1970 or an ISO time");
  return time;
}

/** A misspelt option would otherwise be ignored in silence. */
export function checkFields(value: object, path: string, known: readonly string[]): void {
  if (typeof value !== "object" || value === null) throw new InvalidInputError(path, "expected an object");
  for (const name in value) {
    if (!known.includes(name))
      throw new InvalidInputError(`${path}.${name}`, `is unknown. Known are: ${known.join(", ")}`);
  }
}
