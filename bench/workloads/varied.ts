import { randomBytes } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import type { Workload } from "../types.js";
import { type Drain, draining } from "./drain.js";
import { beside, FAST, type Peers } from "./peers.js";
import { starting } from "./start.js";

const drainOf = (name: string, drain: Drain, peers = FAST): Workload => ({
  name,
  contenders: beside(peers, (system) => draining(system, drain)),
});

/** Random, so that no store can compress it away. */
const text = (bytes: number) => () => randomBytes(bytes * 0.75).toString("base64");

/** Nine in ten take no time, nine in a hundred 20 ms, and one in a hundred 500 ms. */
const mixed: Drain["body"] = ({ n }) => (n % 10 ? undefined : setTimeout(n % 100 ? 20 : 500));

const failed = new Set<number>();
const failsOnce: Drain["body"] = ({ n }) => {
  if (n % 10 || failed.has(n)) return;
  failed.add(n);
  throw new Error("Meant to fail once");
};

/** graphile-worker always waits 2.7 s before a retry, and plainjob has no retries. */
const RETRYING: Peers = { postgres: ["pg-boss", "bullmq-redis"] };

const distant: Workload[] = [
  drainOf("round-trip/drain", {}),
  drainOf("round-trip/steps", { count: 1000, steps: 10 }, { postgres: ["dbos"] }),
  { name: "round-trip/start-concurrent", contenders: beside(FAST, (name) => starting(name, { callers: 100 })) },
  { name: "round-trip/start-serial", contenders: beside(FAST, (name) => starting(name, { count: 5000 })) },
];

export const varied: Workload[] = [
  drainOf("input/10kB", { count: 10_000, subject: text(10_000), batch: 100 }),
  drainOf("input/1MB", { count: 200, subject: text(1_000_000), batch: 5 }),
  drainOf("handler/5ms", { count: 30_000, body: () => setTimeout(5) }),
  drainOf("handler/mixed", { count: 30_000, body: mixed }),
  drainOf("types-and-tenants", { types: 50, tenants: 1000, batch: 137 }),
  drainOf("retries", { count: 30_000, attempts: 2, body: failsOnce }, RETRYING),
  drainOf("steps-sustained", { count: 5000, steps: 10 }, { postgres: ["dbos"] }),
  ...[1, 10, 1000].map((concurrency) => drainOf(`concurrency/${concurrency}`, { count: 30_000, concurrency })),
  ...[1, 2, 4].map((processes) => drainOf(`processes/${processes}`, { processes })),
  ...distant.map((workload): Workload => ({ ...workload, stores: ["postgres"], roundTrip: 2 })),
];
