import { openSync, writeSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { createApp } from "jobwire";
import type { Note } from "./evidence.js";
import { chaosJobs } from "./jobs.js";

const [database, trace = "", concurrency, lease] = process.argv.slice(2);
const file = openSync(trace, "a");
const write = (note: Note): void => void writeSync(file, `${JSON.stringify(note)}\n`);
const logger = { debug() {}, info() {}, warn() {}, error: (message: string) => write({ kind: "complaint", message }) };

/** A worker may be born during a restart. */
async function onceUp<T>(begin: () => Promise<T>): Promise<T> {
  try {
    return await begin();
  } catch (error) {
    if (Object(error).code !== "database-unavailable") throw error;
    return sleep(100).then(() => onceUp(begin));
  }
}

process.on("disconnect", () => process.exit());
const app = await onceUp(() => createApp({ database, jobs: chaosJobs(write), logger, lease: Number(lease) }));
await onceUp(() => app.work({ concurrency: Number(concurrency) }));
process.send?.("working");
