import type { SystemName } from "../systems/index.js";
import type { Contender, Store, Workload } from "../types.js";

export type Peers = Partial<Record<Store, SystemName[]>>;

/** The peers that are fastest at something. */
export const FAST: Peers = { postgres: ["graphile", "pg-boss", "bullmq-redis"], sqlite: ["plainjob"] };

/** The same measurement for jobwire and for each of the store's peers. */
export function beside(peers: Peers, contender: (name: SystemName) => Contender): Workload["contenders"] {
  return (store) =>
    Object.fromEntries(["jobwire" as const, ...(peers[store] ?? [])].map((name) => [name, contender(name)]));
}

export const alone = (jobwire: Contender) => () => ({ jobwire });
