import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, onTestFinished, TestRunner } from "vitest";

const atFileEnd: (() => unknown)[] = [];

afterAll(async () => {
  for (const undo of atFileEnd.reverse()) await undo();
});

/** Runs `undo` when the test ends or, from `beforeAll`, when the file does. The latest runs first. */
export function cleanup(undo: () => unknown): void {
  if (TestRunner.getCurrentTest()) onTestFinished(async () => void (await undo()));
  else atFileEnd.push(undo);
}

export function tempDir(): string {
  const dir = mkdtempSync(join(tmpdir(), "jobwire-test-"));
  cleanup(() => rmSync(dir, { recursive: true, force: true }));
  return dir;
}
