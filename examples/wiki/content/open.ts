import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import { generate } from "./generate.js";
import { isPage } from "./page.js";
import { digest, Wiki } from "./wiki.js";

const NOT_COPIED = new Set([".git", "node_modules"]);

export function generatedWiki(data: string, pages: number): Wiki {
  return open(resolve(data, `generated-${pages}`), () => generate(pages));
}

/** A copy of `folder`, which is only ever read. */
export function copiedWiki(data: string, folder: string): Wiki {
  if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory()) throw new Error(`"${folder}" is not a folder.`);
  const original = realpathSync(folder);
  return open(resolve(data, `${basename(original)}-${digest(original)}`), function* () {
    const files = filesIn(original, existsSync(data) ? realpathSync(data) : data);
    if (!files.some(isPage)) throw new Error(`"${folder}" holds no Markdown pages.`);
    for (const file of files) yield [relative(original, file), readFileSync(file)];
  });
}

/** A link to a file is copied as a file, so that no write reaches through it. A link to a folder is left out. */
function filesIn(folder: string, data: string): string[] {
  return readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
    const path = join(folder, entry.name);
    if (NOT_COPIED.has(entry.name) || path === data) return [];
    if (entry.isDirectory()) return filesIn(path, data);
    return existsSync(path) && statSync(path).isFile() ? path : [];
  });
}

/** Fills the wiki the first time only, so that a job finds its work as it left it. */
function open(home: string, files: () => Iterable<[path: string, content: string | Buffer]>): Wiki {
  if (!existsSync(join(home, "pages"))) {
    // Renamed into place, so that a start which was killed leaves no half of a wiki.
    const filling = join(home, "filling");
    rmSync(filling, { recursive: true, force: true });
    for (const [path, content] of files()) {
      mkdirSync(dirname(join(filling, path)), { recursive: true });
      writeFileSync(join(filling, path), content);
    }
    renameSync(filling, join(home, "pages"));
  }
  return new Wiki(home);
}
