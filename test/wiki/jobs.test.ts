import { execFileSync } from "node:child_process";
import type { App, JobState, JobStatus } from "jobwire";
import { describe, expect, it } from "vitest";
import { archivePath } from "../../examples/wiki/content/archive.js";
import { backUp, exportSpace } from "../../examples/wiki/jobs/archive.js";
import { checkLinks } from "../../examples/wiki/jobs/check.js";
import { renameSpace } from "../../examples/wiki/jobs/rename.js";
import { stores } from "../support/index.js";
import { contents, type Files, faults, wikiOf } from "./folders.js";

async function until(app: App, id: string, state: JobState): Promise<JobStatus> {
  await expect.poll(async () => (await app.get(id))?.state, { timeout: 20_000, interval: 10 }).toBe(state);
  return (await app.get(id)) as JobStatus;
}

async function logOf(app: App, id: string): Promise<string[]> {
  const lines: string[] = [];
  for await (const event of app.events(id)) if (event.kind === "log") lines.push(event.message);
  return lines;
}

describe.each(stores)("the wiki's jobs on $name", ({ open }) => {
  async function setUp(files: Files) {
    const wiki = wikiOf(files);
    const app: App = await open({ jobs: [checkLinks(wiki), renameSpace(wiki), exportSpace(wiki), backUp(wiki)] });
    await app.work();
    const start = async (job: string, rowId: string, input: object = {}, principal = "admin") =>
      (await app.start(job, input, { rowId, principal })).id;
    async function answer(id: string, value: boolean, applyToRest = false) {
      const { question } = await until(app, id, "asking");
      await app.answer(id, question?.id ?? "", value, { applyToRest });
      return question?.prompt;
    }
    return { wiki, app, start, answer };
  }

  it("asks about each clash until it is told not to", async () => {
    const names = ["a", "b", "c", "d"];
    const pages = names.flatMap((name) => ["old", "new"].map((space) => [`${space}/${name}.md`, `${space} ${name}`]));
    const { wiki, app, start, answer } = await setUp({ ...Object.fromEntries(pages), "x.md": "[a](old/a) [d](old/d)" });
    const id = await start("space.rename", "old", { to: "new" });
    expect(await answer(id, false)).toEqual({ message: "new/a.md exists. Overwrite it?" });
    expect(await answer(id, true)).toEqual({ message: "new/b.md exists. Overwrite it?" });
    await answer(id, true, true);

    expect(await app.result(id)).toMatchObject({ moved: 3, left: 1 });
    expect((await app.get(id))?.details).toEqual({ moved: 3, recent: ["old/b.md", "old/c.md", "old/d.md"] });
    expect(await logOf(app, id)).toHaveLength(4);
    expect(contents(wiki)).toEqual({
      "old/a.md": "old a",
      "new/a.md": "new a",
      "new/b.md": "old b",
      "new/c.md": "old c",
      "new/d.md": "old d",
      "x.md": "[a](old/a) [d](new/d)",
    });
  });

  it("moves and overwrites only what the caller may change", async () => {
    const owned = (owner: string) => `---\nowner: ${owner}\n---\n`;
    const { wiki, app, start } = await setUp({
      "old/mine.md": owned("editor"),
      "old/theirs.md": owned('"ada"'),
      "old/clash.md": "",
      "new/clash.md": owned("ada"),
    });
    expect(await app.result(await start("space.rename", "old", { to: "new" }, "editor"))).toMatchObject({ left: 2 });
    expect(wiki.list()).toEqual(["new/clash.md", "new/mine.md", "old/clash.md", "old/theirs.md"]);
  });

  it("leaves a page whose way is blocked by a file or a folder", async () => {
    const { wiki, app, start } = await setUp({ "old/a/b.md": "", "new/a": "", "old/c.md": "", "new/c.md/d.md": "" });
    const before = contents(wiki);
    expect(await app.result(await start("space.rename", "old", { to: "new" }))).toMatchObject({ moved: 0, left: 2 });
    expect(contents(wiki)).toEqual(before);
  });

  it("refuses a name that is not one new folder's", async () => {
    const { wiki, app, start } = await setUp({ "old/a.md": "kept" });
    for (const to of [
      "",
      " ",
      ".",
      "..",
      " .. ",
      "../out",
      "/out",
      "a/b",
      "a\\b",
      "c:",
      "a\0",
      "a\nb",
      "*",
      "é".repeat(61),
    ]) {
      await expect(start("space.rename", "old", { to })).rejects.toMatchObject({ code: "invalid-input" });
    }
    for (const to of ["old", "OLD"]) {
      expect(await until(app, await start("space.rename", "old", { to }), "failed")).toMatchObject({
        outcome: "refusal",
      });
    }
    expect(contents(wiki)).toEqual({ "old/a.md": "kept" });
  });

  it("refuses a row that is not a space, whoever starts it", async () => {
    const { wiki, app, start } = await setUp({ "old/sub/a.md": "kept" });
    for (const job of ["space.rename", "space.export"]) {
      for (const row of ["*", ".", "..", "old/", "old/sub"]) {
        const { error } = await until(app, await start(job, row, { to: "old" }), "failed");
        expect(error?.refusalCode).toBe("no-such-space");
      }
    }
    expect(contents(wiki)).toEqual({ "old/sub/a.md": "kept" });
  });

  it("leaves every link working when it is cancelled half-way", async () => {
    const { wiki, app, start } = await setUp({ "old/a.md": "[b](b.md)", "old/b.md": "[a](/old/a)", "new/b.md": "" });
    const id = await start("space.rename", "old", { to: "new" });
    await until(app, id, "asking");
    expect(await app.cancel(id)).toMatchObject({ outcome: "cancelled-after-effect" });
    expect(wiki.list()).toEqual(["new/a.md", "new/b.md", "old/b.md"]);
    expect(faults(wiki)).toEqual([]);
  });

  it("backs up after the jobs that came first, and before those that come later", async () => {
    const { wiki, app, start, answer } = await setUp({ "old/a.md": "", "new/a.md": "", "other/b.md": "" });
    const rename = await start("space.rename", "old", { to: "new" });
    await until(app, rename, "asking");
    expect(await app.result(await start("space.export", "other"))).toMatchObject({ archive: "space-other.tar.gz" });

    const backup = await start("wiki.backup", "*");
    expect(await until(app, backup, "blocked")).toMatchObject({ blockedBy: "group" });
    const check = await start("space.check", "other");
    expect(await until(app, check, "blocked")).toMatchObject({ blockedBy: "group" });

    await answer(rename, true);
    await app.result(check);
    const { state, result } = (await app.get(backup)) as JobStatus<unknown, { archive: string }>;
    expect(state).toBe("succeeded");
    expect(String(execFileSync("tar", ["-tzf", archivePath(wiki, result?.archive)]))).toBe("new/a.md\nother/b.md\n");
  });
});
