import { defineJobLog, type JobLogElement } from "./region.js";
import { watchPage } from "./tables.js";

export { JobFailedError } from "../model/errors.js";
export type { RowFrame } from "../model/stream.js";
export type { ActionResult, JobRef, WireEvent, WireStatus } from "../model/wire.js";
export {
  type AppType,
  type Client,
  type ClientOptions,
  createClient,
  type JobInput,
  type JobName,
  type JobResult,
  type TypedRef,
} from "./client.js";
export { type Reason, ResponseError, RunError } from "./errors.js";
export type { JobListener } from "./feed.js";
export { type FormOptions, type FormSchema, questionForm, schemaForm } from "./form.js";
export { helpers, type JobButtonSpec } from "./helpers.js";
export { jobs } from "./jobs.js";
export type { KeyOptions } from "./keys.js";
export type { EndState, JobEnd } from "./outcome.js";
export type { JobLogElement, Phase } from "./region.js";
export type { LogField } from "./region-form.js";
export type { Hooks } from "./row-job.js";
export type { RunHandle, RunOptions } from "./run.js";
export type { JobView } from "./view.js";

declare global {
  interface HTMLElementTagNameMap {
    "jobwire-log": JobLogElement;
  }
}

// A server that renders the page imports this too.
if (typeof document !== "undefined") {
  watchPage();
  defineJobLog();
}
