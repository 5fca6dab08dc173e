// Prints the Debian packages of the programs that `test` or `bench` needs and this machine lacks.
import { findProgram, programs } from "../test/support/programs.js";

const missing = Object.entries(programs)
  .filter(([, { neededBy }]) => neededBy.some((command) => command === process.argv[2]))
  .filter(([name]) => !findProgram(name as keyof typeof programs));
console.log(missing.map(([, { debian }]) => debian).join(" "));
