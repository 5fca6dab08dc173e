import { milliseconds } from "../model/duration.js";
import { InvalidInputError } from "../model/errors.js";
import { checkFields } from "../model/fields.js";
import type { WorkerInfo } from "../model/operations.js";
import { type Backlog, bucketMinutes, type Stats, type StatsQuery } from "../model/stats.js";
import { checkName } from "../model/text.js";
import { readClock } from "../store/sql/jobs.js";
import { bucketedTallies, countLanes, type LaneCount, totalTallies } from "../store/sql/stats.js";
import { liveWorkers } from "../store/sql/workers.js";
import type { Store } from "../store/store.js";
import { CALLBACK_PREFIX } from "./callbacks.js";
import { parseLane } from "./lane.js";
import { serves, workerOf } from "./status.js";

const MINUTE_MS = 60_000;

/** Finished jobs are never read: their figures come from the tallies. */
export async function readStats(store: Store, query: StatsQuery = {}): Promise<Stats> {
  const { tenant: named, since = "1h" } = checkFields(query, "query", ["tenant", "since"]);
  const tenant = named === undefined || named === "*" ? undefined : checkName(named, "tenant");
  const now = await store.read(readClock);
  const from = Math.max(0, since instanceof Date ? since.getTime() : now - milliseconds(since, "since"));
  if (Number.isNaN(from)) throw new InvalidInputError("since", "is an invalid Date");
  const minutes = bucketMinutes((now - from) / MINUTE_MS);
  const bucketMs = minutes * MINUTE_MS;
  const first = Math.floor(from / bucketMs);

  const [lanes, workers, buckets, totals] = await Promise.all([
    store.read(() => countLanes(tenant)),
    store.read(liveWorkers),
    store.read(() => bucketedTallies(tenant, first * minutes, minutes)),
    store.read(() => totalTallies(tenant)),
  ]);
  return {
    at: new Date(now),
    since: new Date(first * bucketMs),
    bucketMs,
    open: backlogOf(lanes, workers.map(workerOf)),
    ended: buckets.map(({ bucket, ...tally }) => ({ at: new Date(bucket * bucketMs), ...tally })),
    totals,
  };
}

/** Lanes that differ only in what they demand of a worker make one row. */
function backlogOf(lanes: LaneCount[], workers: WorkerInfo[]): Backlog[] {
  const rows = new Map<string, Backlog>();
  for (const { lane: name, state, count, dueAt } of lanes) {
    const lane = parseLane(name);
    const { type, queue } = lane;
    if (type.startsWith(CALLBACK_PREFIX)) continue;
    const key = [type, queue, state].join("\0");
    const row = rows.get(key) ?? { type, queue, state, count: 0, unserved: 0, dueAt: new Date(dueAt) };
    row.count += count;
    if (state === "ready" && !workers.some((worker) => serves(worker, lane))) row.unserved += count;
    if (dueAt < row.dueAt.getTime()) row.dueAt = new Date(dueAt);
    rows.set(key, row);
  }
  return [...rows].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, row]) => row);
}
