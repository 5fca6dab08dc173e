import { setImmediate } from "node:timers/promises";
import { defineJob, type JobContext, JobError } from "jobwire";
import { z } from "zod";
import { Mover } from "../content/move.js";
import type { Wiki } from "../content/wiki.js";
import { mayChange } from "../users.js";
import { count, onRows, spaceOf } from "./rows.js";

/** One folder's name, on any system. With no slash and no leading dot, it cannot lead out of the wiki. */
const spaceName = z
  .string()
  .trim()
  .min(1, "must not be blank")
  .max(60, "must have at most 60 characters")
  .refine((name) => !/^\.|\.$/.test(name), "must not begin or end with a dot")
  .refine((name) => !/[/\\:*?"<>|\p{C}]/u.test(name), 'must not contain / \\ : * ? " < > | or a control character');

export const renameSpace = (wiki: Wiki) =>
  defineJob("space.rename", {
    ...onRows(wiki),
    input: z.object({ to: spaceName }),
    // A rename edits back-links in every space, so renames take turns.
    group: () => ["wiki", "rename"],
    questions: {
      overwrite: { prompt: z.object({ message: z.string() }), answer: z.boolean() },
    },
    async run({ to }, job) {
      // A step, because the space is gone by the time of a replay at the very end.
      const from = await job.step("space", () => spaceOf(wiki, job.rowId));
      // Where a disk ignores case, each page would be copied onto itself and then removed.
      if (from.localeCompare(to, "en", { sensitivity: "accent" }) === 0) {
        throw new JobError(`Choose a name that differs from "${from}" by more than case.`, {
          refusalCode: "same-name",
        });
      }
      const files = await job.step("list", () => wiki.list(from));

      // A resumed job runs from the top and skips the finished items, so what it keeps in memory comes from the disk.
      const moved = new Set(files.filter((file) => !wiki.kind(file)));
      const recent = [...moved].slice(-10);
      const mover = new Mover(wiki, from, to);
      let indexed: Promise<void> | undefined;

      await job.each("move", files, async (file, item) => {
        const target = mover.destination(file);
        // A step, because a replay after half a move would take the page's own copy for a clash.
        const found = await item.step("check", () => {
          if (![file, target].every((path) => mayChange(job.principal, wiki.page(path)))) return "forbidden";
          if (mover.obstructed(file)) return "obstructed";
          return wiki.kind(target) ? "taken" : "free";
        });
        if (found === "forbidden") return item.log.warn(`Left ${file}: it or ${target} belongs to someone else`);
        if (found === "obstructed") return item.log.warn(`Left ${file}: a file or folder is in the way of ${target}`);
        if (found === "taken") {
          const overwrite = await item.ask(
            "overwrite",
            { message: `${target} exists. Overwrite it?` },
            { default: false },
          );
          if (!overwrite) return item.log.warn(`Left ${file}: ${target} exists`);
        }

        indexed ??= indexLinks(wiki, mover, item);
        await indexed;
        await item.step("move", () => mover.moveFile(file));
        item.log.info(`Moved ${file} to ${target}`);

        // Details hold 64 KiB, so they get a count and the latest names. The log has them all.
        if (!moved.has(file) && recent.push(file) > 10) recent.shift();
        job.publish({ moved: moved.add(file).size, recent });
      });

      await (indexed ?? indexLinks(wiki, mover, job));
      await job.step("folders", () => mover.moveFolders());
      const left = files.length - moved.size;
      const message = `Moved ${count(moved.size, "file")} to ${to}${left ? `, and left ${left}` : ""}`;
      return { moved: moved.size, left, message };
    },
  });

/** Not a step: the index is large, and pages may be edited while a question waits. */
async function indexLinks(wiki: Wiki, mover: Mover, job: Pick<JobContext, "progress" | "signal">): Promise<void> {
  const pages = wiki.pages();
  const level = job.progress.push(pages.length);
  for (const page of pages) {
    level.next("Finding back-links");
    mover.index(page);
    await setImmediate();
    job.signal.throwIfAborted();
  }
  level.pop();
}
