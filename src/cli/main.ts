#!/usr/bin/env node
import { createRequire } from "node:module";
import { Command, CommanderError } from "commander";
import { addChangeCommands } from "./change.js";
import { addDatabaseCommands } from "./database.js";
import { EXIT, EXIT_HELP, reportError } from "./exit.js";
import { addListCommand } from "./list.js";
import { addServeCommand } from "./serve.js";
import { addShowCommand } from "./show.js";
import { addStartCommand } from "./start.js";
import { printable } from "./terminal.js";
import { addWatchCommand } from "./watch.js";
import { addWorkCommand } from "./work.js";

const program = new Command("jobwire")
  .description("Run, start, watch and answer background jobs.")
  .version(createRequire(import.meta.url)("../../package.json").version)
  .option("-a, --app <module>", "a TypeScript or JavaScript module that exports your app or its jobs (or JOBWIRE_APP)")
  .option("-d, --database <path|url>", "a SQLite file or a PostgreSQL URL (or DATABASE_URL; default: ./jobwire.db)")
  .option("--json", "print JSON")
  .configureHelp({ showGlobalOptions: true })
  .configureOutput({ outputError: (text, write) => write(text.split("\n").map(printable).join("\n")) })
  .addHelpText("after", EXIT_HELP)
  .exitOverride();

addServeCommand(program);
addWorkCommand(program);
addStartCommand(program);
addListCommand(program);
addShowCommand(program);
addWatchCommand(program);
addChangeCommands(program);
addDatabaseCommands(program);

// A reader such as `head` may leave early, which is no failure.
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code !== "EPIPE") reportError(error, false);
  process.exit();
});

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exitCode = error.exitCode && EXIT.badInput;
  else reportError(error, program.opts().json);
}

// The user's module may hold timers and sockets of its own, so the process would not end by itself.
for (const stream of [process.stdout, process.stderr]) await new Promise((flushed) => stream.write("", flushed));
process.exit();
