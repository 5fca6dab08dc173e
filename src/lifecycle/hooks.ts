import { ConfigError } from "../model/errors.js";

/** Each hook gets the job, also as `this`. One that returns a promise is awaited as if it had called `waitFor`. */
export interface HookFunctions<J> {
  start(this: J, job: J): unknown;
  module(this: J, job: J): unknown;
  method(this: J, job: J, name: string): unknown;
  end(this: J, job: J): unknown;
  error(this: J, job: J, error: unknown): unknown;
  suspend(this: J, job: J): unknown;
  finish(this: J, job: J): unknown;
  /** Is not awaited. */
  finished(this: J, job: J): unknown;
  /** Wraps the method, to run it inside a context. It must return what `next` does. */
  around(this: J, job: J, next: () => unknown): unknown;
  /** Runs as a stored job is started. What it puts in `carrier` is `job.stored.carrier` in each attempt. */
  propagate(carrier: Record<string, string>): void;
}

export type HookName = keyof HookFunctions<unknown>;
export type Hooks<J> = { [Name in HookName]?: HookFunctions<J>[Name] | readonly HookFunctions<J>[Name][] };
export type Hook = (this: unknown, ...values: unknown[]) => unknown;

/** A name with no hooks has no list, so a job skips it with one test. Never changed in place. */
export type HookTable = Readonly<Record<HookName, readonly Hook[] | undefined>>;

const NO_HOOKS: HookTable = {
  start: undefined,
  module: undefined,
  method: undefined,
  end: undefined,
  error: undefined,
  suspend: undefined,
  finish: undefined,
  finished: undefined,
  around: undefined,
  propagate: undefined,
};

export function checkHookName(name: string): HookName {
  if (Object.hasOwn(NO_HOOKS, name)) return name as HookName;
  throw new ConfigError(`There is no hook "${name}". The hooks are: ${Object.keys(NO_HOOKS).join(", ")}.`);
}

export function withHook(table: HookTable, name: string, hook: unknown): HookTable {
  const hooks = table[checkHookName(name)] ?? [];
  if (typeof hook !== "function")
    throw new ConfigError(`The hook "${name}" must be a function, but is ${typeof hook}.`);
  return { ...table, [name]: [...hooks, hook] };
}

export function hookTable(sets: readonly object[]): HookTable {
  let table = NO_HOOKS;
  for (const [name, hooks] of sets.flatMap(Object.entries)) {
    for (const hook of [hooks ?? []].flat()) table = withHook(table, name, hook);
  }
  return table;
}
