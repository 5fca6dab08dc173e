import { spawnSync } from "node:child_process";
import { expect, it } from "vitest";

it("types extras, questions, messages and children through to the handler", () => {
  const flags =
    "--ignoreConfig --noEmit --strict --skipLibCheck --module nodenext --types node --customConditions jobwire-source";
  const tsc = ["node_modules/typescript/bin/tsc", ...flags.split(" "), "test/lifecycle/types.fixture.ts"];
  expect(spawnSync(process.execPath, tsc, { encoding: "utf8" })).toMatchObject({ stdout: "", status: 0 });
});
