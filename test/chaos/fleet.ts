import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { build } from "esbuild";

export const LEASE_MS = 1000;

/** With a link to node_modules, by which the workers' bundle finds the drivers. */
export function scratchFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), "jobwire-chaos-"));
  symlinkSync(join(import.meta.dirname, "../../node_modules"), join(folder, "node_modules"));
  return folder;
}

/** A bundle starts in a fraction of the time that a loader takes, and a run starts a hundred workers. */
export async function bundleWorker(folder: string): Promise<string> {
  const outfile = join(folder, "worker.mjs");
  await build({
    entryPoints: [join(import.meta.dirname, "worker.ts")],
    outfile,
    bundle: true,
    format: "esm",
    platform: "node",
    conditions: ["jobwire-source"],
    external: ["pg", "better-sqlite3"],
  });
  return outfile;
}

/** One worker's place, which is filled again after each kill. */
export class Post {
  readonly deaths: string[] = [];
  readonly #spawn: () => ChildProcess;
  #process: ChildProcess | undefined;

  constructor(bundle: string, args: string[], execArgv: string[] = []) {
    this.#spawn = () => fork(bundle, [...args, String(LEASE_MS)], { execArgv, silent: true });
  }

  async fill(): Promise<void> {
    const worker = this.#spawn();
    this.#process = worker;
    let stderr = "";
    worker.stderr?.on("data", (text) => {
      stderr += text;
    });
    const closed = once(worker, "close").then(
      ([code, signal]) => signal === "SIGKILL" || this.deaths.push(`${signal ?? `code ${code}`} ${stderr}`),
    );
    await Promise.race([once(worker, "message"), closed]);
  }

  async kill(): Promise<void> {
    if (this.#process?.kill("SIGKILL")) await once(this.#process, "exit");
  }

  async freeze(until: Promise<unknown>): Promise<void> {
    const thaw = (): unknown => this.#process?.kill("SIGCONT");
    // A worker ends when its parent does, which a frozen one would never notice.
    process.once("exit", thaw);
    this.#process?.kill("SIGSTOP");
    await until;
    process.off("exit", thaw);
    thaw();
  }
}
