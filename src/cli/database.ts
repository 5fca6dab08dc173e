import type { Command } from "commander";
import { copyStore } from "../index.js";
import { withApp } from "./open-app.js";
import type { Globals } from "./options.js";
import { print, toJson } from "./terminal.js";

export function addDatabaseCommands(program: Command): void {
  const migrate = program.command("migrate").description("create jobwire's tables, or bring them up to date");
  migrate.action(() => {
    const options = migrate.optsWithGlobals<Globals>();
    return withApp(options, "schema", async () => {
      print(options.json ? toJson({ migrated: true }) : "The database is up to date.");
    });
  });

  const copy = program
    .command("copy")
    .description("copy a stopped SQLite store into an empty PostgreSQL one, with its ids, steps, keys and questions")
    .requiredOption("--from <path>", "the SQLite file, which is left as it is")
    .requiredOption("--to <url>", "the PostgreSQL database");
  copy.action(async () => {
    const { from, to, json } = copy.optsWithGlobals<Globals & { from: string; to: string }>();
    const copied = await copyStore({ from, to });
    print(json ? toJson(copied) : `Copied ${copied.jobs} ${copied.jobs === 1 ? "job" : "jobs"}.`);
  });
}
