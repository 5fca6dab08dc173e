import type { LiveStatus } from "./job.js";
import type { JobRef, Plain, WireEvent } from "./wire.js";

/** An open stream is never silent for longer, so that proxies keep it and clients can tell a dead one. */
export const HEARTBEAT_MS = 5000;
export const MAX_STREAM_JOBS = 2000;
export const MAX_STREAM_TABLES = 50;

/** The body of `POST /v1/stream`. It holds every cursor, so any server process can take up a cut stream. */
export interface StreamRequest {
  jobs: { id: string; after: number }[];
  tables: string[];
}

/** A job holds a row of a watched table. Its events numbered above `after` follow on the same connection. */
export interface RowFrame {
  kind: "row";
  table: string;
  rowId: string;
  action: string;
  ref: JobRef;
  status: Plain<LiveStatus> & { seq: number };
  after: number;
}

/** The job's next event above `after`. A reader that has not reached `after` would miss some, and must skip it. */
export interface EventFrame {
  kind: "event";
  jobId: string;
  after: number;
  event: WireEvent;
}

/** The job does not exist, or the caller may not watch it. */
export interface GoneFrame {
  kind: "gone";
  jobId: string;
}

export type StreamFrame = RowFrame | EventFrame | GoneFrame;

/** A job found on a row is followed from a little before its present, which gives the row its latest line. */
export function recently(seq: number): number {
  return Math.max(0, seq - 10);
}
