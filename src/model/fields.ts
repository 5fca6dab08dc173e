import { InvalidInputError } from "./errors.js";

export function checkObject(value: unknown, path: string): Record<string, unknown> {
  if (Object.prototype.toString.call(value) === "[object Object]") return value as Record<string, unknown>;
  throw new InvalidInputError(path, "expected an object");
}

/** A misspelt field is refused, because ignoring it would silently drop a filter or a requirement. */
export function checkFields<Name extends string>(
  value: unknown,
  path: string,
  names: readonly Name[],
): Partial<Record<Name, unknown>> {
  const fields = checkObject(value, path);
  const stray = Object.keys(fields).find((key) => fields[key] !== undefined && !names.includes(key as Name));
  if (stray === undefined) return fields as Partial<Record<Name, unknown>>;
  throw new InvalidInputError(`${path}.${stray.slice(0, 100)}`, `is not a field; use ${names.join(", ")}`);
}

/** A refused value, as a message quotes it. */
export function quote(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value.length > 100 ? `${value.slice(0, 100)}…` : value);
  return Object(value) === value ? "an object" : String(value);
}
