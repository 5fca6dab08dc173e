import { type Caller, JobError } from "jobwire";
import type { Wiki } from "../content/wiki.js";

export const TABLE = "spaces";

/** The id of the row that stands for the whole wiki. Every other row's id is its space. */
export const WHOLE = "*";

/** What makes a definition a row job of this wiki. Anyone may start one, on a row that the table has. */
export const onRows = (wiki: Wiki) => ({
  table: TABLE,
  queue: wiki.id,
  allow: (_: Caller, { rowId }: { rowId: string }) => rowId === WHOLE || wiki.spaces().includes(rowId),
});

/** A handler checks its row too: operators are not put to `allow`, and a space may go while a job waits. */
export function spaceOf(wiki: Wiki, rowId = ""): string {
  if (wiki.spaces().includes(rowId)) return rowId;
  throw new JobError(`There is no space "${rowId}".`, { refusalCode: "no-such-space" });
}

export const folderOf = (wiki: Wiki, rowId?: string): string => (rowId === WHOLE ? "." : spaceOf(wiki, rowId));

export const count = (n: number, noun: string): string => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
