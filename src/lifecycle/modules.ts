import { ConfigError, NotFoundError } from "../model/errors.js";

export interface JobRequest {
  type?: string;
  action?: string;
  input?: unknown;
  [field: string]: unknown;
}

/** It is called with the `Job` as `this`, the request's input, and the handler's context. */
export type Method = (input: never, context: never) => unknown;
export type Module = Record<string, Method>;

export interface MethodSelector {
  /** With no name, the job has nothing to run. */
  getModuleName(rq: JobRequest): string | undefined;
  getMethodName(rq: JobRequest): string | undefined;
}

export const defaultSelector: MethodSelector = {
  getModuleName: (rq) => rq.type,
  getMethodName: (rq) => rq.action ?? "run",
};

/** `"space.rename"` is method `rename` of module `space`. A name with no dot has the method `run`. */
export function splitName(name: string): { type: string; action: string } {
  const dot = name.lastIndexOf(".");
  return dot === -1 ? { type: name, action: "run" } : { type: name.slice(0, dot), action: name.slice(dot + 1) };
}

export function moduleOf(modules: ReadonlyMap<string, Module>, name: string): Module {
  const module = modules.get(name);
  if (module) return module;
  throw new NotFoundError("unknown-job-type", `There is no module ${JSON.stringify(name)}.`);
}

/** What every object inherits, such as `constructor`, is no method, since a request may come from outside. */
export function methodOf(module: Module, moduleName: string, name: string): Method {
  const method = name in Object.prototype && !Object.hasOwn(module, name) ? undefined : module[name];
  if (typeof method === "function") return method;
  throw new NotFoundError(
    "unknown-method",
    `The module ${JSON.stringify(moduleName)} has no method ${JSON.stringify(name)}.`,
  );
}

export function moduleMap(methods: readonly [name: string, method: Method][]): Map<string, Module> {
  const modules = new Map<string, Module>();
  for (const [name, method] of methods) {
    const { type, action } = splitName(name);
    const module = modules.get(type) ?? {};
    if (Object.hasOwn(module, action)) {
      throw new ConfigError(
        `jobs: two definitions are method "${action}" of module "${type}". Rename "${name}", or list it once.`,
      );
    }
    modules.set(type, { ...module, [action]: method });
  }
  return modules;
}
