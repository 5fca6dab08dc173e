import type { ErrorRecord } from "./error-record.js";
import type { DataEvent, LogEvent, StatusEvent } from "./events.js";
import type { JobStatus, Outcome } from "./job.js";

/** A value as HTTP shows it: plain JSON. */
export type Plain<T> = unknown extends T
  ? unknown
  : T extends Date | bigint | Uint8Array | ArrayBuffer
    ? string
    : T extends Map<infer K, infer V>
      ? [Plain<K>, Plain<V>][]
      : T extends Set<infer V>
        ? Plain<V>[]
        : T extends object
          ? { [Key in keyof T]: Plain<T[Key]> }
          : T;

export interface JobRef {
  jobId: string;
  streamUrl: string;
  cancelUrl: string;
  statusUrl: string;
}

/** How a job ended, or why a row's submit was refused. */
export interface ActionResult<Result = unknown> {
  contractVersion: "1";
  outcome: Outcome;
  refusalCode?: string;
  message?: string;
  row?: unknown;
  replay?: boolean;
  result?: Result;
}

/** The body of every other answer with a status of 400 or more. */
export interface WireError {
  error: { code: string; message: string; issues?: { path: string; message: string }[] };
}

export type WireStatus<Input = unknown, Result = unknown> = Plain<JobStatus<Input, Result>>;

/** The data of one server-sent event, whose name is `kind` and whose id is `seq`. */
export type WireEvent<Result = unknown> =
  | Plain<LogEvent | DataEvent | StatusEvent>
  | (ActionResult<Plain<Result>> & { kind: "result"; seq: number; state: JobStatus["state"]; error?: ErrorRecord });
