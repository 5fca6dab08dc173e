import { type ForkOptions, fork } from "node:child_process";
import { on } from "node:events";
import type { Setting } from "./types.js";

export interface Task extends Setting {
  workload: string;
  contender: string;
  /** A phase or a helper. */
  part: string;
}

/** Ends a measurement that hangs, such as one waiting for a job that was lost. */
const DEADLINE = 20 * 60_000;

/** Runs one part of a contender in a new process, which exits when this one disconnects or ends. */
export function launch(task: Task, options?: ForkOptions) {
  const child = fork(new URL("part.js", import.meta.url), [JSON.stringify(task)], {
    ...options,
    stdio: ["ignore", 2, 2, "ipc"],
    serialization: "advanced",
    timeout: DEADLINE,
    killSignal: "SIGKILL",
  });
  const exited = new Promise((resolve) => child.once("exit", resolve));
  const replies = on(child, "message", { close: ["exit"] });

  async function reply<T>(): Promise<T> {
    const { done, value } = await replies.next();
    if (done) throw new Error(`${task.part} ended with ${child.signalCode ?? `code ${child.exitCode}`}`);
    return value[0].value;
  }

  return {
    reply,
    call<T>(method: string) {
      child.send(method);
      return reply<T>();
    },
    async end() {
      if (child.connected) child.disconnect();
      await exited;
    },
  };
}
