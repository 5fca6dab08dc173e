import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readJsonLines } from "../../src/cli/json-input.js";
import { tempDir } from "../support/index.js";

function read(content: string | Uint8Array) {
  const file = join(tempDir(), "inputs.jsonl");
  writeFileSync(file, content);
  return readJsonLines(file);
}

test.each([
  ["no final line break", '{"a":"é\u2028"}\n2'],
  ["a byte-order mark and CRLF", '\ufeff{"a":"é\u2028"}\r\n2\r\n'],
  ["bare carriage returns", '{"a":"é\u2028"}\r2\r'],
  ["blank lines and padding", '\n  {"a":"é\u2028"}\t\n \n2\n\n'],
  ["two files with marks joined together", '\ufeff{"a":"é\u2028"}\n\ufeff2\n'],
])("reads a file with %s", async (_, content) => {
  expect((await read(content)).map((line) => line.value)).toEqual([{ a: "é\u2028" }, 2]);
});

test("keeps large numbers that lose nothing", async () => {
  const [line] = await read('{"id":"12345678901234567890","safe":9007199254740991,"mole":6.02e23}');
  expect(line?.value).toEqual({ id: "12345678901234567890", safe: 9007199254740991, mole: 6.02e23 });
});

test.each([
  ['1\n\n{"a":\n', /line 3: expected one JSON value/],
  ['[\n  {"a":1}\n]', /line 1: expected each input on one line/],
  ['1\n{"id":9007199254740993}', /line 2: 9007199254740993 .*quote it/],
  ["1e999", /line 1: 1e999 /],
  [Buffer.from('"é"', "latin1"), /UTF-8/],
  [Buffer.from('\ufeff"a"', "utf16le"), /UTF-8/],
])("refuses %j", (content, message) => expect(read(content)).rejects.toThrow(message));
