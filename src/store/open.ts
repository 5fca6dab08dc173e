import { ConfigError } from "../model/errors.js";
import type { Store, StoreOptions } from "./store.js";

/** A file path, `":memory:"`, a `postgres://` URL, a `pg.Pool` or a better-sqlite3 database. */
export type Database = string | object;

/** A driver is loaded only when it is used. */
export async function openStore(database: Database | undefined | null, options: StoreOptions): Promise<Store> {
  const target = typeof database === "string" ? database.trim() || defaultFile() : (database ?? defaultFile());
  const scheme = typeof target === "string" ? /^([a-z][a-z0-9+.-]+):/i.exec(target)?.[1]?.toLowerCase() : undefined;
  if (scheme === "postgres" || scheme === "postgresql" || (typeof target === "object" && "totalCount" in target)) {
    return (await import("./postgres/store.js")).openPostgres(target, options);
  }
  if (typeof target === "string" ? scheme === undefined : typeof target === "object" && "pragma" in target) {
    return (await import("./sqlite/store.js")).openSqlite(target, options);
  }
  // The value is not repeated, since a URL may hold a password.
  throw new ConfigError(
    `database: ${scheme ? `the scheme "${scheme}:" is not supported` : "this is not a database"}. ` +
      `Give a file path, ":memory:", a postgres:// URL, a pg.Pool or a better-sqlite3 database.`,
  );
}

function defaultFile(): string {
  if (process.env.NODE_ENV !== "production") return "./jobwire.db";
  throw new ConfigError(
    "database: it is blank, and NODE_ENV is production. Give a postgres:// URL, or a file on a disk that lasts.",
  );
}
