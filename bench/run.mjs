// Gets what the benchmark needs, builds it, and runs it on a Node that is new enough for the peers.
import "../scripts/assets.mjs";
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { cpSync, existsSync } from "node:fs";
import { fileURLToPath } from "node:url";

process.chdir(fileURLToPath(new URL(".", import.meta.url)));

function run(command, ...args) {
  const { status } = spawnSync(command, args, { stdio: ["ignore", 2, 2] });
  if (status !== 0) process.exit(status ?? 1);
}

function findNode() {
  const [major, minor] = process.versions.node.split(".").map(Number);
  if (major > 22 || (major === 22 && minor >= 18)) return process.execPath;
  const node = ".node/bin/node";
  if (existsSync(node)) return node;
  if (spawnSync("micromamba", ["--version"]).error) {
    console.error(
      `The peers need Node 22.18 or later, and this is ${process.version}. Install Node 24, or micromamba.`,
    );
    process.exit(1);
  }
  run("micromamba", "create", "-qy", "-p", "./.node", "-c", "conda-forge", "nodejs=24");
  return node;
}

const node = findNode();
// No install script is needed: better-sqlite3 13 ships one binary for every Node from 22 on.
if (spawnSync("npm", ["ls"]).status !== 0) run("npm", "ci", "--ignore-scripts", "--loglevel=error");
const missing = execFileSync(process.execPath, ["--import", "tsx", "../scripts/missing.ts", "bench"], {
  encoding: "utf8",
});
if (missing.trim()) run("../scripts/install", ...missing.trim().split(" "));

// One compilation emits the benchmark and the source. Placed as a package beneath this folder, that
// source finds this folder's better-sqlite3 and pg, the same that the peers use.
run(process.execPath, "../node_modules/typescript/bin/tsc", "--noCheck");
cpSync("dist/src", "dist/node_modules/jobwire/dist", { recursive: true });
cpSync("../package.json", "dist/node_modules/jobwire/package.json");

const main = spawn(node, ["dist/bench/main.js", ...process.argv.slice(2)], { stdio: "inherit" });
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => main.kill(signal));
main.on("exit", (code) => process.exit(code ?? 1));
