import { ConflictError } from "./errors.js";

/** What a key endpoint answers. */
export interface IssuedKey {
  contractVersion: "1";
  action: string;
  targetId: string;
  /** 64 hex digits. */
  idempotencyKey: string;
}

export function isKey(value: unknown): value is string {
  return typeof value === "string" && /^[0-9a-f]{64}$/i.test(value);
}

/** One refusal for every failed check, so that it never says that a key exists for another row or caller. */
export function keyMismatch(): ConflictError {
  return new ConflictError("key-mismatch", "This request's key is not valid for this action and row. Try again.");
}
