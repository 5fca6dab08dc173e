import type { Backlog, Tally } from "../../model/stats.js";
import { all, type Program, raw, type Sql, sql } from "../query.js";

export interface LaneCount {
  lane: string;
  state: Backlog["state"];
  count: number;
  dueAt: number;
}

const SUMS = raw("sum(count) as count, sum(wait_ms) as wait_ms, sum(run_ms) as run_ms");

function ofTenant(tenant: string | undefined): Sql {
  return tenant === undefined ? sql`` : sql`and tenant = ${tenant}`;
}

/** The one read whose cost grows with the backlog. Each half follows an index, so SQLite has little to sort. */
export function* countLanes(tenant: string | undefined): Program<LaneCount[]> {
  const claimable = yield* all<{
    lane: string;
    count: number;
    running: number;
    dueAt: number;
    runningDueAt: number;
  }>(sql`
    select lane, count(*) as count, count(worker) as running,
      min(ready_at) filter (where worker is null) as due_at,
      min(ready_at) filter (where worker is not null) as running_due_at
    from jobwire.jobs where state = 'ready' ${ofTenant(tenant)} group by lane`);
  const waiting = yield* all<LaneCount>(sql`
    select lane, state, count(*) as count, min(ready_at) as due_at
    from jobwire.jobs where state <> 'ready' ${ofTenant(tenant)} group by state, type, lane`);
  // A running job is stored as ready, with a worker.
  const split = claimable.flatMap(({ lane, count, running, dueAt, runningDueAt }): LaneCount[] => [
    { lane, state: "ready", count: count - running, dueAt },
    { lane, state: "running", count: running, dueAt: runningDueAt },
  ]);
  return [...split.filter(({ count }) => count > 0), ...waiting];
}

export function totalTallies(tenant: string | undefined): Program<Tally[]> {
  return all(sql`
    select type, queue, state, ${SUMS} from jobwire.tallies where minute = 0 ${ofTenant(tenant)}
    group by type, queue, state order by type, queue, state`);
}

/** `bucket` counts spans of `minutes` from 1970. */
export function bucketedTallies(
  tenant: string | undefined,
  fromMinute: number,
  minutes: number,
): Program<(Tally & { bucket: number })[]> {
  return all(sql`
    select minute / cast(${minutes} as bigint) as bucket, type, queue, state, ${SUMS}
    from jobwire.tallies where minute >= ${Math.max(1, fromMinute)} ${ofTenant(tenant)}
    group by 1, type, queue, state order by 1, type, queue, state`);
}
