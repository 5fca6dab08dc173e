import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { copiedWiki } from "../../examples/wiki/content/open.js";
import type { Wiki } from "../../examples/wiki/content/wiki.js";
import { tempDir } from "../support/index.js";

export type Files = Record<string, string | Buffer>;

export function folderOf(files: Files): string {
  const folder = tempDir();
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), content);
  }
  return folder;
}

export const wikiOf = (files: Files): Wiki => copiedWiki(tempDir(), folderOf(files));

export const contents = (wiki: Wiki): Record<string, string> =>
  Object.fromEntries(wiki.list().map((path) => [path, String(wiki.read(path))]));

export const faults = (wiki: Wiki): string[] => wiki.pages().flatMap((page) => wiki.faults(page));
