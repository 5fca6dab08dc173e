import { columns, first, type Program, perRow, sql } from "../query.js";
import type { JobRow } from "../rows.js";
import { JOB_SHAPE } from "./jobs.js";

/** Whether the principal has more than `limit` unfinished jobs, children aside. It reads no further than that. */
export function* hasMoreJobs(tenant: string, principal: string, limit: number): Program<boolean> {
  const beyond = yield* first(sql`
    select id from jobwire.jobs
    where principal = ${principal} and tenant = ${tenant} and parent_id is null limit 1 offset ${limit}`);
  return beyond !== undefined;
}

/** The jobs that hold rows of each table, up to `limit` a table. */
export function rowHolders(tables: readonly { tenant: string; rowTable: string }[], limit: number): Program<JobRow[]> {
  return perRow(
    { tenant: "text", rowTable: "text" },
    tables,
    sql`
      select ${columns(JOB_SHAPE, "j.")} from jobwire.jobs j
      where j.tenant = r.tenant and j.row_table = r.row_table and j.row_id is not null and j.parent_id is null
      order by j.row_id limit ${limit}`,
  );
}
