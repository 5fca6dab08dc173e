import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, mkdtempSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";

export interface Daemon {
  /** Resolves once the process has ended. */
  stop(signal: NodeJS.Signals): Promise<void>;
}

const nobody = (flag: string) => Number(execFileSync("id", [flag, "nobody"]));

/** PostgreSQL and PgBouncer refuse to run as root. */
export const unprivileged = process.getuid?.() === 0 ? { uid: nobody("-u"), gid: nobody("-g") } : undefined;

/** A new folder that a daemon may write. */
export function daemonDir(name: string): string {
  const dir = mkdtempSync(join(tmpdir(), `jobwire-${name}-`));
  if (unprivileged) chownSync(dir, unprivileged.uid, unprivileged.gid);
  return dir;
}

/**
 * A loopback port that is free now. It lies below the range of outgoing connections, one of which could otherwise take
 * it while its server restarts.
 */
export async function freePort(): Promise<number> {
  const server = createServer().listen(15_000 + Math.floor(Math.random() * 17_000), "127.0.0.1");
  try {
    await once(server, "listening");
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "EADDRINUSE") return freePort();
    throw error;
  }
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

/** Starts a server in `cwd`, and resolves when its output matches `ready`. */
export async function startDaemon(command: string, args: string[], cwd: string, ready: RegExp): Promise<Daemon> {
  const child = spawn(command, args, { cwd, env: { ...process.env, LC_ALL: "C" }, ...unprivileged });
  const abandon = () => child.kill("SIGINT");
  process.once("exit", abandon);
  const exited = once(child, "exit").finally(() => process.off("exit", abandon));

  let output = "";
  await new Promise((resolve, reject) => {
    const read = (chunk: Buffer) => {
      output = output.slice(-4000) + chunk;
      if (ready.test(output)) resolve(undefined);
    };
    child.stdout.on("data", read);
    child.stderr.on("data", read);
    exited.then(() => reject(new Error(`${command} did not start:\n${output}`)), reject);
  });

  return {
    async stop(signal) {
      child.kill(signal);
      await exited;
    },
  };
}
