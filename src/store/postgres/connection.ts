import { createHash } from "node:crypto";
import type { ClientBase, CustomTypesConfig, QueryArrayConfig } from "pg";
import { camel, type Effect, PerRow, raw, render, type Sql, snake, sql, toObjects } from "../query.js";
import type { Dialect } from "../store.js";
import { NOW, sameAs } from "./functions.js";

/** A connection that says nothing for this long is taken for dead. */
export const SILENCE_MS = 15_000;

export const dialect: Dialect = {
  placeholder: (position, value) => (typeof value === "number" ? `$${position}::int8` : `$${position}`),
  oneOf: (values) => (typeof values[0] === "number" ? sql`= any (${`{${values}}`}::int8[])` : sql`= any (${values})`),
  among: (select) => sql`= any (array(${select}))`,
  sameAs,
  rowId: "ctid",
  rows(shape, data) {
    const fields = Object.entries(shape);
    const definitions = fields.map(([name, type]) => `"${name}" ${type}`).join(", ");
    const names = fields.map(([name]) => snake(name)).join(", ");
    return sql`rows from (json_to_recordset(${JSON.stringify(data)}::text::json) as (${raw(definitions)})) as r (${raw(names)})`;
  },
  forUpdate: raw("for update"),
  skipLocked: raw("for update skip locked"),
  now: raw(NOW),
};

export function statementOf(effect: Sql | PerRow): { text: string; values: unknown[] } {
  // `offset 0` keeps the planner from turning the lookup for each row into a join over a whole table.
  const statement =
    effect instanceof PerRow
      ? sql`select q.* from ${dialect.rows(effect.shape, effect.data)}, lateral (${effect.select} offset 0) q`
      : effect;
  return render(statement, dialect);
}

/** Our own parsers, whatever the user has set for theirs: int2, int4, int8, float8 and numeric are numbers. */
const NUMERIC = new Set([21, 23, 20, 701, 1700]);
const types = { getTypeParser: (oid: number) => (NUMERIC.has(oid) ? Number : String) } as CustomTypesConfig;

const MAX_NAMES = 300;
const names = new Map<string, string>();

function nameOf(text: string): string | undefined {
  if (!names.has(text) && names.size < MAX_NAMES) {
    names.set(text, `jobwire_${createHash("sha256").update(text).digest("base64url").slice(0, 22)}`);
  }
  return names.get(text);
}

const FIRST_PLANS_MS = 50;
const LAST_PLANS_MS = 2000;
const planAges = new WeakMap<ClientBase, { busy: number; limit: number }>();

/**
 * While a table is empty every index looks alike, and PostgreSQL keeps the plan that it then chose until the next
 * analyze, however the table grows. So a connection drops its plans after some time at work, soon at first.
 */
export async function withFreshPlans<Client extends ClientBase, T>(
  client: Client,
  work: (client: Client) => Promise<T>,
): Promise<T> {
  const age = planAges.get(client) ?? { busy: 0, limit: FIRST_PLANS_MS };
  planAges.set(client, age);
  if (age.busy > age.limit) {
    age.busy = 0;
    age.limit = Math.min(LAST_PLANS_MS, 4 * age.limit);
    await execute(client, sql`discard plans`);
  }
  const began = performance.now();
  const value = await work(client);
  age.busy += performance.now() - began;
  return value;
}

/** With `prepare`, the connection keeps the statement and its plan. A pooler cannot. */
export async function execute(client: ClientBase, effect: Sql | PerRow, prepare = false): Promise<object[]> {
  const { text, values } = statementOf(effect);
  const query = {
    text,
    values,
    // Text with no values may be several statements, which cannot be prepared.
    name: prepare && values.length > 0 ? nameOf(text) : undefined,
    types,
    rowMode: "array",
    query_timeout: SILENCE_MS,
  };
  const answer = await client.query(query as QueryArrayConfig);
  // Text with several statements gives a result for each.
  const { fields, rows } = Array.isArray(answer) ? answer.at(-1) : answer;
  return toObjects(
    fields.map(({ name }: { name: string }) => camel(name)),
    rows,
  );
}

export function performOn(client: ClientBase, prepare = false): (effect: Effect) => unknown {
  return (effect) => (typeof effect === "function" ? effect(client) : execute(client, effect, prepare));
}

/** Through a pooler, the process id that the client was told is not that of the server process. */
export async function isDirect(client: ClientBase): Promise<boolean> {
  const [{ pid }] = (await execute(client, sql`select pg_backend_pid() as pid`)) as [{ pid: number }];
  return pid === (client as ClientBase & { processID?: number }).processID;
}

export async function orRollBack<T>(client: ClientBase, work: Promise<T>): Promise<T> {
  try {
    return await work;
  } catch (error) {
    // A connection that has timed out would keep the rollback waiting too. It is about to be destroyed.
    if ((error as Error | undefined)?.message !== "Query read timeout") await execute(client, sql`rollback`);
    throw error;
  }
}
