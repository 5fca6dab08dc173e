import { ConfigError, NotFoundError, TimeoutError } from "../model/errors.js";
import type { Logger } from "../model/logger.js";
import { later } from "../model/timer.js";
import { checkHookName, type Hook, type HookFunctions, type HookName, type HookTable, withHook } from "./hooks.js";
import type { JobRequest, Method, MethodSelector, Module } from "./modules.js";
import { type Handle, Lease, type Pool } from "./pools.js";
import { Tracker } from "./tracker.js";

/** What the jobs of one app share. */
export interface Environment {
  readonly app: object;
  readonly hooks: HookTable;
  readonly modules: ReadonlyMap<string, Module>;
  readonly selector: MethodSelector;
  readonly logger: Logger;
  readonly pools: Readonly<Record<string, Pool>>;
  create(rq: JobRequest, stored?: StoredJob): Job;
  contextOf(job: Job): unknown;
}

/** Which stored job an attempt belongs to. */
export interface StoredJob {
  readonly id: string;
  readonly type: string;
  readonly tenant: string;
  readonly queue: string;
  readonly attempt: number;
  readonly principal: string | undefined;
  readonly rowId: string | undefined;
  readonly carrier: Record<string, string> | undefined;
  /** @internal Sees the final result, and throws if it cannot be kept. */
  accept(result: unknown): void;
}

/** What a method gives when its job suspends. */
const SUSPENDED = Symbol("suspended");

/** One run of one method, inline or as an attempt of a stored job. It knows no store, and is extended only by hooks. */
export class Job {
  rq: JobRequest;
  parent: Job | undefined = undefined;
  module: Module | undefined = undefined;
  result: unknown = undefined;
  error: unknown = undefined;
  readonly stored: StoredJob | undefined;

  readonly #env: Environment;
  readonly #born = performance.now();
  #hooks: HookTable;
  #phase: "new" | "running" | "ended" | "finished" = "new";
  #maxLatency = Number.POSITIVE_INFINITY;
  #minLatency = 0;
  #suspended = false;
  #uuid: string | undefined;
  #logger: Logger | undefined;
  #tracker: Tracker | undefined;
  #todo: unknown[] | undefined;
  #leases: Map<string, Lease> | undefined;
  #disarm: (() => void) | undefined;
  /** Settles the wait that the lifecycle is in. */
  #resolve: ((value: unknown) => void) | undefined;
  #reject: ((error: unknown) => void) | undefined;
  #interruption: Error | undefined;
  #method: PromiseLike<unknown> | undefined;
  #controller: AbortController | undefined;
  #abortReason: Error | undefined;

  /** @internal */
  constructor(env: Environment, rq: JobRequest, stored?: StoredJob) {
    this.#env = env;
    this.#hooks = env.hooks;
    this.rq = rq;
    this.stored = stored;
  }

  get app(): object {
    return this.#env.app;
  }

  get uuid(): string {
    this.#uuid ??= crypto.randomUUID();
    return this.#uuid;
  }

  set uuid(uuid: string) {
    this.#uuid = uuid;
  }

  get logger(): Logger {
    return this.#logger ?? this.#env.logger;
  }

  set logger(logger: Logger) {
    this.#logger = logger;
  }

  get tracker(): Tracker {
    this.#tracker ??= new Tracker(this);
    return this.#tracker;
  }

  assertTracking(): void {
    this.#tracker ??= new Tracker(this);
  }

  get suspended(): boolean {
    return this.#suspended;
  }

  /** Made on first use, since one costs more than all the rest of a job. */
  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.#abortReason) this.#controller.abort(this.#abortReason);
    return this.#controller.signal;
  }

  /** Adds a hook to this job alone, after the app's. */
  on<Name extends HookName>(name: Name, hook: HookFunctions<this>[Name]): this {
    this.#hooks = withHook(this.#hooks, name, hook);
    return this;
  }

  getTimeLeft(period: number): number {
    return period - Math.floor(performance.now() - this.#born);
  }

  expirationError(): Error {
    return new TimeoutError("Timeout expired");
  }

  setMaxLatency(ms: number): void {
    this.#maxLatency = ms === Number.POSITIVE_INFINITY ? ms : checkLatency(ms, "setMaxLatency");
    if (this.#phase === "running") this.#arm();
  }

  setMinLatency(ms: number): void {
    this.#minLatency = checkLatency(ms, "setMinLatency");
  }

  /** From a hook: the lifecycle goes on once `promise` has settled. */
  waitFor(promise: PromiseLike<unknown>): void {
    if (!this.#todo)
      throw new ConfigError("waitFor and fail work only while the hooks of an event run, and not for `finished`.");
    // Handled now, since the hooks before it may keep it waiting.
    Promise.resolve(promise).catch(() => {});
    this.#todo.push(promise);
  }

  fail(error: unknown): void {
    this.waitFor(Promise.reject(error));
  }

  clone(rq: JobRequest = {}): this {
    const job = this.#env.create({ ...structuredClone(this.rq), ...rq });
    job.parent = this;
    return job as this;
  }

  /** The handles of this job's pools, or of those of one class. */
  *resources(kind?: abstract new (...values: never[]) => unknown): Generator<Handle> {
    for (const [name, pool] of Object.entries(this.#env.pools))
      if (!kind || pool instanceof kind) yield this.handle(name);
  }

  /** @internal */
  handle(name: string): Handle {
    this.#leases ??= new Map();
    const lease =
      this.#leases.get(name) ?? new Lease(name, this.#env.pools[name] as Pool, this, this.#phase === "finished");
    this.#leases.set(name, lease);
    return lease;
  }

  /** Runs the event's hooks in order, and waits for all that they wait for. The first to throw stops the rest. */
  async toBroadcast(event: HookName, payload?: unknown): Promise<void> {
    const [error] = await this.#emit(checkHookName(event), payload, false);
    if (error !== undefined) throw error;
  }

  /** Gives what the hooks threw. With `all`, one that throws does not stop the next. */
  async #emit(event: HookName, payload: unknown, all: boolean): Promise<unknown[]> {
    const errors: unknown[] = [];
    const todo: unknown[] = [];
    this.#todo = todo;
    for (const hook of this.#hooks[event] ?? []) {
      try {
        const value = hook.call(this, this, payload);
        if (isThenable(value)) this.waitFor(value);
      } catch (error) {
        errors.push(orError(error));
        if (!all) break;
      }
    }
    for (const promise of todo) {
      try {
        await promise;
      } catch (error) {
        errors.push(orError(error));
      }
    }
    if (this.#todo === todo) this.#todo = undefined;
    return errors;
  }

  /** Calls `method` on this job, within its maximum latency. */
  callMethod(method: Method): Promise<unknown> {
    const called = this.#guard(() => {
      const call = (): unknown => method.call(this, this.rq.input as never, this.#env.contextOf(this) as never);
      const wrap = (next: () => unknown, hook: Hook) => (): unknown => hook.call(this, this, next);
      const value = (this.#hooks.around?.reduceRight(wrap, call) ?? call)();
      if (isThenable(value)) this.#method = value;
      return value;
    });
    if (this.#phase === "running") return called;
    this.#arm();
    return called.finally(this.#disarm);
  }

  /** Waits for `work`, unless the job is interrupted or suspends first. */
  #guard(work: () => unknown): Promise<unknown> {
    return new Promise((resolve, reject) => {
      this.#checkTime();
      this.#resolve = resolve;
      this.#reject = reject;
      const value = work();
      if (isThenable(value)) value.then(resolve, reject);
      else resolve(value);
    });
  }

  #arm(): void {
    this.#disarm?.();
    if (!this.limited) return;
    this.#disarm = later(this.getTimeLeft(this.#maxLatency), () => this.interrupt(this.expirationError()));
  }

  /** A timer cannot fire while a handler holds the event loop. */
  #checkTime(): void {
    if (this.limited && this.getTimeLeft(this.#maxLatency) < 0) this.interrupt(this.expirationError());
    if (this.#interruption) throw this.#interruption;
  }

  /** Runs the whole lifecycle, once. Gives the result, or throws the error, as the hooks have left them. */
  async toComplete(): Promise<unknown> {
    await this.execute();
    await this.finish();
    await this.linger();
    if (this.error != null) throw this.error;
    return this.result;
  }

  /** @internal From `start` to `end`, `error` or `suspend`. It leaves the outcome in `result` or `error`. */
  async execute(): Promise<void> {
    if (this.#phase !== "new") throw new ConfigError("This job has already been run. Use clone() to run it again.");
    this.#phase = "running";
    this.#arm();
    const { modules, selector } = this.#env;
    try {
      this.#verbose?.started();
      if (this.#hooks.start) await this.#guard(() => this.toBroadcast("start"));
      const moduleName = selector.getModuleName(this.rq);
      if (moduleName) {
        this.module = modules.get(moduleName);
        if (!this.module)
          throw new NotFoundError("unknown-job-type", `There is no module ${JSON.stringify(moduleName)}.`);
        if (this.#hooks.module) await this.#guard(() => this.toBroadcast("module"));
        const name = selector.getMethodName(this.rq) ?? "";
        const method = name in Object.prototype && !Object.hasOwn(this.module, name) ? undefined : this.module[name];
        if (typeof method !== "function") {
          throw new NotFoundError(
            "unknown-method",
            `The module ${JSON.stringify(moduleName)} has no method ${JSON.stringify(name)}.`,
          );
        }
        this.#verbose?.method(moduleName, name);
        if (this.#hooks.method) await this.#guard(() => this.toBroadcast("method", name));
        const value = await this.callMethod(method);
        this.#method = undefined;
        this.#suspended = value === SUSPENDED;
        if (!this.#suspended) {
          this.#checkTime();
          this.result = value;
          if (this.#hooks.end) await this.#guard(() => this.toBroadcast("end"));
        }
      }
      if (!this.#suspended) this.stored?.accept(this.result);
    } catch (error) {
      this.#end();
      await this.#recover(orError(error));
    }
    this.#end();
    if (this.#suspended && this.#hooks.suspend) await this.#notify("suspend");
  }

  #end(): void {
    this.#phase = "ended";
    this.#disarm?.();
  }

  /** An `error` hook may replace or clear the error. One that throws replaces it. */
  async #recover(error: unknown): Promise<void> {
    this.result = undefined;
    this.error = error;
    const [thrown] = await this.#emit("error", error, true);
    if (thrown !== undefined && thrown !== error) this.tracker.failed(error);
    this.error = thrown ?? this.error;
    try {
      if (this.error == null) this.stored?.accept(this.result);
    } catch (unkept) {
      this.error = unkept;
    }
    // A handler often passes on an abort in its own words, such as those of fetch.
    if (this.error != null)
      this.tracker.failed(
        Object(this.error).cause === this.#abortReason ? (this.#abortReason ?? this.error) : this.error,
      );
  }

  /** For events after the outcome is decided: what their hooks throw is logged, and changes nothing. */
  async #notify(event: HookName): Promise<void> {
    for (const error of await this.#emit(event, undefined, true)) this.tracker.failed(error, `a ${event} hook threw`);
  }

  /** @internal Emits `finish`, and releases the resources. */
  finish(): Promise<void> | undefined {
    if (this.#hooks.finish || this.#leases) return this.#cleanUp();
    this.#phase = "finished";
    return undefined;
  }

  async #cleanUp(): Promise<void> {
    const { result, error } = this;
    await this.#notify("finish");
    Object.assign(this, { result, error });
    this.#phase = "finished";
    for (const lease of [...(this.#leases?.values() ?? [])].reverse()) {
      await lease.release((error) => this.tracker.failed(error, `releasing "${lease.name}" failed`));
    }
  }

  /** @internal Emits `finished` once the minimum latency has passed, or `hurry` is aborted. */
  linger(hurry?: AbortSignal): Promise<void> | undefined {
    const left = this.#minLatency && !hurry?.aborted ? this.getTimeLeft(this.#minLatency) : 0;
    if (left > 0) {
      return new Promise((resolve) => {
        const again = (): void => {
          cancel();
          hurry?.removeEventListener("abort", again);
          resolve(this.linger(hurry));
        };
        const cancel = later(left, again);
        hurry?.addEventListener("abort", again);
      });
    }
    if (this.#hooks.finished) this.#notify("finished");
    this.#verbose?.finished(-this.getTimeLeft(0));
    return undefined;
  }

  get #verbose(): Tracker | undefined {
    return this.logger.isLevelEnabled?.("debug") === false ? undefined : this.tracker;
  }

  /** @internal */
  get limited(): boolean {
    return this.#maxLatency !== Number.POSITIVE_INFINITY;
  }

  /** @internal */
  get abortReason(): Error | undefined {
    return this.#abortReason;
  }

  /** @internal Whether anything has taken `signal`, and so may have stopped early. */
  get listening(): boolean {
    return this.#controller !== undefined;
  }

  /** @internal The method's own promise, when the lifecycle went on without it. */
  get straggler(): PromiseLike<unknown> | undefined {
    return this.#interruption && this.#method;
  }

  /** @internal Asks the method to stop. */
  abort(reason: Error): void {
    this.#abortReason ??= reason;
    this.#controller?.abort(this.#abortReason);
  }

  /** @internal Asks the method to stop, and goes on to `error` without waiting for it. */
  interrupt(reason: Error): void {
    this.#interruption ??= reason;
    this.#reject?.(this.#interruption);
    this.abort(reason);
  }

  /** @internal Goes on to `suspend`, leaving the method unsettled for ever. */
  suspend(): void {
    this.#resolve?.(SUSPENDED);
  }
}

function checkLatency(ms: number, method: string): number {
  if (Number.isSafeInteger(ms) && ms >= 0) return ms;
  throw new ConfigError(`${method} takes a non-negative integer of milliseconds, but got ${String(ms)}.`);
}

function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === "function";
}

/** An `error` of `undefined` would read as success. */
function orError(thrown: unknown): unknown {
  return thrown ?? new Error(`${thrown} was thrown in place of an Error.`);
}
