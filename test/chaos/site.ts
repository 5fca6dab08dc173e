import { join } from "node:path";
import Sqlite from "better-sqlite3";
import { query, startTestCluster } from "../support/cluster.js";
import { startProxy, type TcpProxy } from "../support/proxy.js";

export const PAYMENTS = "create table payments (job text not null, token text not null)";

/** A throwaway database, and the ways in which it can fail. */
export interface Site {
  database: string;
  /** The path or URL for one more process, which on PostgreSQL has a proxy to itself. */
  door(): Promise<string>;
  faults: Record<string, (random: (below: number) => number) => unknown>;
  remove(): Promise<void>;
}

/** A file has no connection to cut and no server to restart. */
export function sqliteSite(folder: string): Site {
  const database = join(folder, "jobs.db");
  new Sqlite(database).exec(PAYMENTS).close();
  return { database, door: async () => database, faults: {}, async remove() {} };
}

export async function postgresSite(): Promise<Site> {
  const cluster = await startTestCluster();
  await query(cluster.url, PAYMENTS);
  const proxies: TcpProxy[] = [];
  return {
    database: cluster.url,
    async door() {
      const proxy = await startProxy(cluster.url);
      proxies.push(proxy);
      return proxy.url;
    },
    faults: {
      cut: (random) => proxies[random(proxies.length)]?.cut(),
      "lost reply"() {
        for (const proxy of proxies) for (const request of ["commit", undefined]) proxy.dropReply(request);
      },
      restart: cluster.restart,
    },
    async remove() {
      await Promise.all(proxies.map((proxy) => proxy.close()));
      await cluster.remove();
    },
  };
}
