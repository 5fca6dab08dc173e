import { aborted } from "node:util";
import type { Command } from "commander";
import type { Allocation, App, Worker } from "../index.js";
import { interruption } from "./exit.js";
import { parseJson } from "./json-input.js";
import { withApp } from "./open-app.js";
import { type Globals, integer, repeated } from "./options.js";
import { note, print, printable, toJson } from "./terminal.js";

export interface WorkerFlags {
  concurrency?: number;
  queue?: string[];
  allocation?: string;
}

export function withWorkerFlags(command: Command): Command {
  return command
    .argument("[module]", "the same as --app")
    .option("-c, --concurrency <n>", "handlers at once (default: 10)", integer(1))
    .option("-q, --queue <name>", "take only this queue; may be repeated", repeated)
    .option("--allocation <json>", 'what this worker has, such as {"resources":{"memory":"8Gi"}}');
}

export function startWorker(app: App, { concurrency, queue, allocation }: WorkerFlags): Promise<Worker> {
  const has = allocation === undefined ? undefined : (parseJson(allocation, "--allocation") as Allocation);
  return app.work({ concurrency, queues: queue, allocation: has });
}

export async function untilStopped(stop: AbortSignal): Promise<void> {
  await aborted(stop, process);
  note("Stopping. Running jobs finish or are handed back; interrupt again to quit at once.");
}

export function addWorkCommand(program: Command): void {
  const work = withWorkerFlags(program.command("work").description("run jobs until interrupted"));
  work.action((module: string | undefined) => {
    const options = work.optsWithGlobals<Globals & WorkerFlags>();
    return withApp({ ...options, app: module ?? options.app }, "jobs", async (app) => {
      const stop = interruption();
      const { id } = await startWorker(app, options);
      const types = app.jobs.map((job) => job.name);
      print(options.json ? toJson({ workerId: id, types }) : printable(`Working on ${types.join(", ")}.`));
      await untilStopped(stop);
    });
  });
}
