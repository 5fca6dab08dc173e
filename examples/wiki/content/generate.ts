import { posix } from "node:path";

/** Each space's share of the pages, in twentieths. */
const SPACES = { drafts: 10, docs: 3, handbook: 3, runbooks: 2, "design notes": 1, blog: 1 };
const TOPICS = ["billing", "search", "storage", "network", "login", "email", "reports", "mobile", "backups", "alerts"];
const KINDS = ["overview", "checklist", "limits", "history", "questions", "roadmap", "setup"];
const HEADINGS = ["Summary", "How it works", "What to watch"];
const CLASHES = 12;

/** The same `count` linked pages each time. One in 97 has a broken link, and a few names are in both drafts and docs. */
export function* generate(count: number): Generator<[path: string, text: string]> {
  let seed = 2015;
  const pick = <T>(choices: readonly T[]): T => {
    seed = (seed * 48271) % 2147483647;
    return choices[seed % choices.length] as T;
  };

  const turns = Object.entries(SPACES).flatMap(([space, share]) => Array<string>(share).fill(space));
  const paths = Array.from(
    { length: count },
    (_, n) => `${turns[n % turns.length]}/${pick(TOPICS)}/${pick(KINDS)}-${n}.md`,
  );
  const rounds = Math.floor(count / turns.length);
  for (let clash = 0; clash < Math.min(CLASHES, rounds); clash++) {
    const first = Math.floor((clash * rounds) / Math.min(CLASHES, rounds)) * turns.length;
    paths[first + turns.indexOf("docs")] = `${paths[first]}`.replace("drafts", "docs");
  }

  for (const [n, path] of paths.entries()) {
    const relative = () => encodeURI(posix.relative(`/${posix.dirname(path)}`, `/${pick(paths)}`));
    const rooted = () => encodeURI(`/${pick(paths).replace(/\.md$/, "")}`);
    const anchor = () => `#${pick(HEADINGS).toLowerCase().replaceAll(" ", "-")}`;
    const broken = () => pick([`removed-${n}.md`, `${rooted()}#old-heading`]);
    const blocks = [
      ...(n % 250 === 3 ? ["---\nowner: admin\n---"] : []),
      `# Page ${n}: ${posix.basename(posix.dirname(path))}`,
      `## ${HEADINGS[0]}`,
      `Start with [the background](${relative()}), then read [the details](${rooted()}${anchor()}).`,
      `## ${HEADINGS[1]}`,
      `It depends on [${pick(TOPICS)}][next]. Write a link as \`[text](page.md)\`.`,
      `## ${HEADINGS[2]}`,
      n % 97 === 0 ? `See [last year's notes](${broken()}).` : `Go back to [the summary](#summary).`,
      `[next]: ${relative()}`,
    ];
    yield [path, `${blocks.join("\n\n")}\n`];
  }
}
