import { createWriteStream, existsSync, mkdirSync, readdirSync, renameSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { promisify } from "node:util";
import { createGzip } from "node:zlib";
import { pack } from "tar-stream";
import type { Wiki } from "./wiki.js";

export const archivePath = (wiki: Wiki, name = ""): string => join(wiki.home, "archives", name);

export function archives(wiki: Wiki): { name: string; bytes: number }[] {
  const names = existsSync(archivePath(wiki)) ? readdirSync(archivePath(wiki)) : [];
  return names
    .filter((name) => name.endsWith(".tar.gz"))
    .map((name) => ({ name, bytes: statSync(archivePath(wiki, name)).size }));
}

/** Packs `folder` into the archive `name`, which appears whole or not at all. `onFile` may throw to stop it. */
export async function writeArchive(
  wiki: Wiki,
  folder: string,
  name: string,
  onFile: (path: string, done: number, total: number) => void,
): Promise<number> {
  const files = wiki.list(folder);
  const partial = archivePath(wiki, `${name}.partial`);
  mkdirSync(archivePath(wiki), { recursive: true });

  const tar = pack();
  const add = promisify((path: string, bytes: Buffer, done: (error?: Error | null) => void) => {
    tar.entry({ name: path }, bytes, done);
  });
  const fill = async () => {
    for (const [done, path] of files.entries()) {
      onFile(path, done, files.length);
      const bytes = wiki.read(path);
      if (bytes) await add(path, bytes);
    }
    tar.finalize();
  };

  try {
    fill().catch((error) => tar.destroy(error));
    await pipeline(tar, createGzip(), createWriteStream(partial));
    renameSync(partial, archivePath(wiki, name));
    return files.length;
  } finally {
    rmSync(partial, { force: true });
  }
}
