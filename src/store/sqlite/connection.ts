import { isAsyncFunction } from "node:util/types";
import type { Database, Statement } from "better-sqlite3";
import { ConfigError } from "../../model/errors.js";
import { camel, type Effect, PerRow, raw, render, type Sql, snake, sql, toObjects } from "../query.js";
import type { Dialect } from "../store.js";

export function sqliteDialect(skew?: () => number): Dialect {
  const clock = raw("cast(unixepoch('subsec') * 1000 as integer)");
  return {
    placeholder: () => "?",
    oneOf: (values) => sql`in (select value from json_each(${JSON.stringify(values)}))`,
    among: (select) => sql`in (${select})`,
    sameAs: (column) => `= ${column}`,
    rowId: "rowid",
    rows(shape, data) {
      const fields = Object.keys(shape).map((name) => `value ->> '${name}' as ${snake(name)}`);
      return sql`(select ${raw(fields.join(", "))} from jsonb_each(${JSON.stringify(data)})) as r`;
    },
    forUpdate: raw(""),
    skipLocked: raw(""),
    get now() {
      return skew ? sql`(${clock} + cast(${skew()} as integer))` : clock;
    },
  };
}

/** SQLite has no schemas, so our tables take a prefix. */
export function spell(text: string): string {
  return text.replaceAll("jobwire.", "jobwire_");
}

/** The statement for one row of a `PerRow`: its `r.column` become parameters. */
function bindRow(select: Sql, dialect: Dialect): { text: string; valuesOf(row: object): unknown[] } {
  const { text, values } = render(select, dialect);
  const sources: ((row: Record<string, unknown>) => unknown)[] = [];
  let position = 0;
  const bound = text.replace(/\?|\br\.(\w+)/g, (_, column?: string) => {
    const name = column && camel(column);
    const value = name ? undefined : values[position++];
    sources.push(name ? (row) => row[name] : () => value);
    return "?";
  });
  return { text: bound, valuesOf: (row) => sources.map((source) => source(row as Record<string, unknown>)) };
}

type Execute<Rows> = (text: string, values: unknown[]) => Rows;

/** We hold the write lock, so a busy database means that the function waited for us on another connection. */
function lend(db: Database, fn: (db: Database) => unknown): unknown {
  try {
    return fn(db);
  } catch (cause) {
    if (!/^SQLITE_(BUSY|LOCKED)/.test(Object(cause).code)) throw cause;
    throw new ConfigError("In job.transaction, write through the database that the function is given.", { cause });
  }
}

export function performSync(db: Database, dialect: Dialect): (effect: Effect) => unknown {
  const execute = executor(db);
  return (effect) => {
    if (typeof effect === "function") {
      // One that is declared `async` is never called, since what it wrote after an `await` would outlive the rollback.
      if (!isAsyncFunction(effect)) {
        const value = lend(db, effect);
        if (!(value instanceof Promise)) return value;
        value.catch(() => {});
      }
      throw new ConfigError(
        "On SQLite, job.transaction takes a synchronous function. Do asynchronous work in job.step.",
      );
    }
    if (effect instanceof PerRow) {
      const { text, valuesOf } = bindRow(effect.select, dialect);
      return effect.data.flatMap((row) => execute(text, valuesOf(row)));
    }
    const { text, values } = render(effect, dialect);
    return execute(text, values);
  };
}

export function performAsync(
  execute: Execute<Promise<readonly object[]>>,
  dialect: Dialect,
): (effect: Effect) => unknown {
  return async (effect) => {
    if (!(effect instanceof PerRow)) {
      const { text, values } = render(effect as Sql, dialect);
      return execute(spell(text), values);
    }
    const { text, valuesOf } = bindRow(effect.select, dialect);
    const found: object[] = [];
    for (const row of effect.data) found.push(...(await execute(spell(text), valuesOf(row))));
    return found;
  };
}

const MAX_STATEMENTS = 500;
const caches = new WeakMap<Database, Map<string, { statement: Statement; names?: string[] }>>();

function executor(db: Database): Execute<object[]> {
  const cache = caches.get(db) ?? new Map();
  caches.set(db, cache);
  return (text, values) => {
    let prepared = cache.get(text);
    if (!prepared) {
      if (cache.size === MAX_STATEMENTS) cache.clear();
      const statement = db.prepare(spell(text)).safeIntegers(false);
      const names = statement.reader
        ? statement
            .raw()
            .columns()
            .map(({ name }) => camel(name))
        : undefined;
      prepared = { statement, names };
      cache.set(text, prepared);
    }
    if (prepared.names) return toObjects(prepared.names, prepared.statement.all(values));
    prepared.statement.run(values);
    return [];
  };
}
