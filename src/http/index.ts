export type { Caller } from "../model/job.js";
export type { ActionResult, JobRef, WireError, WireEvent, WireStatus } from "../model/wire.js";
export { createHandler, type Handler } from "./handler.js";
export { toNodeListener } from "./node.js";
export type { Authenticate, HandlerOptions } from "./options.js";
