import { all, insert, oneOf, type Program, perRow, sql } from "../query.js";

export interface GateRow {
  name: string;
  size: number;
  /** A rate limit's window. A concurrency limit has none. */
  period: number | null;
  /** JSON pairs of a time and how many attempts began by it. */
  starts: string;
  wakeAt: number;
}

export interface Slot {
  jobId: number;
  gate: string;
}

export function readGates(names: readonly string[]): Program<(GateRow & { taken: number })[]> {
  return all(sql`
    select name, size, period, starts, wake_at, (select count(*) from jobwire.slots s where s.gate = g.name) as taken
    from jobwire.gates g where name ${oneOf(names)}`);
}

export function putGates(gates: readonly GateRow[]): Program {
  return insert(
    "gates",
    { name: "text", size: "bigint", period: "bigint", starts: "text", wakeAt: "bigint" },
    gates,
    `on conflict (name) do update
     set size = excluded.size, period = excluded.period, starts = excluded.starts, wake_at = excluded.wake_at`,
  );
}

export function* deleteGates(names: readonly string[]): Program {
  if (names.length > 0) yield sql`delete from jobwire.gates where name ${oneOf(names)}`;
}

export function* dueGates(now: number, limit: number): Program<string[]> {
  const due = sql`select name from jobwire.gates where wake_at <= ${now} order by wake_at limit ${limit}`;
  return (yield* all<GateRow>(due)).map((gate) => gate.name);
}

export function takeSlots(slots: readonly Slot[]): Program {
  return insert("slots", { jobId: "bigint", gate: "text" }, slots);
}

export function* freeSlots(jobIds: readonly number[]): Program<string[]> {
  if (jobIds.length === 0) return [];
  const freed = yield* all<Slot>(sql`delete from jobwire.slots where job_id ${oneOf(jobIds)} returning gate`);
  return freed.map((slot) => slot.gate);
}

/** The first `count` jobs that wait at each gate, in claim order. */
export function parkedJobs(gates: readonly { name: string; count: number }[]): Program<{ id: number; gate: string }[]> {
  return perRow(
    { name: "text", count: "bigint" },
    gates,
    sql`select j.id, j.gate from jobwire.jobs j where j.gate = r.name order by j.rank, j.id limit r.count`,
  );
}
