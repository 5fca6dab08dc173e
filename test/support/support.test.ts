// A fault that is not really injected would let the tests of recovery pass for nothing.
import pg from "pg";
import { expect, it } from "vitest";
import { axeViolations, newPage } from "./browser.js";
import { cleanup, pgBouncer, postgres, privateCluster, proxyTo, query, spawnChild } from "./index.js";

async function connect(url: string) {
  const client = new pg.Client(url).on("error", () => {});
  await client.connect();
  cleanup(() => void client.end());
  return client;
}

it("talks to a child process, and reports why it died", async () => {
  const child = spawnChild(new URL("echo.fixture.ts", import.meta.url), { args: ["now"] });
  expect(await child.line(/^ready/)).toBe("ready now");
  child.send(new Date(5));
  expect(await child.message()).toEqual({ echo: new Date(5) });
  child.send("throw");
  await expect(child.line()).rejects.toThrow("told to");
  expect(await child.exited).toEqual({ code: 1, signal: null });
});

it("crashes a private cluster, which keeps what was committed", async () => {
  const { url, restart, stop } = await privateCluster();
  await query(url, "CREATE TABLE kept AS SELECT 1 AS n");
  await query(url, "CREATE UNLOGGED TABLE lost AS SELECT 1 AS n");
  await restart();
  expect(await query(url, "TABLE kept UNION ALL TABLE lost")).toEqual([{ n: 1 }]);
  await stop();
  await expect(query(url, "SELECT 1")).rejects.toThrow("ECONNREFUSED");
});

it("shares one server connection between clients of PgBouncer", async () => {
  const url = await pgBouncer(await postgres.database());
  const [first, second] = [await connect(url), await connect(url)];
  const backend = async (client: pg.Client) => (await client.query("SELECT pg_backend_pid()")).rows;
  expect(await backend(first)).toEqual(await backend(second));
});

it("drops a long reply only after its commit", async () => {
  const url = await postgres.database();
  const proxy = await proxyTo(url);
  await query(proxy.url, "CREATE TABLE numbers (n int)");
  const dropped = proxy.dropReply("INSERT");
  const insert = "INSERT INTO numbers SELECT generate_series(1, $1::int) RETURNING n";
  await expect(query(proxy.url, insert, [50_000])).rejects.toThrow();
  await dropped;
  expect(await query(proxy.url, "SELECT count(*)::int FROM numbers")).toEqual([{ count: 50_000 }]);
});

it("stalls, delays, cuts and refuses connections", async () => {
  const proxy = await proxyTo(await postgres.database());
  const client = await connect(proxy.url);
  await client.query("CREATE TABLE numbers (n int)");

  proxy.links.find(({ sent }) => sent.includes("CREATE"))?.stall();
  const held = client.query("INSERT INTO numbers VALUES (1)");
  expect(await query(proxy.url, "TABLE numbers")).toEqual([]);
  proxy.resume();
  await held;

  proxy.delay(30);
  const began = performance.now();
  await client.query("SELECT 1");
  expect(performance.now() - began).toBeGreaterThan(50);

  proxy.refuse();
  await expect(client.query("SELECT 1")).rejects.toThrow();
  await expect(query(proxy.url, "SELECT 1")).rejects.toThrow();
  proxy.resume();
  expect(await query(proxy.url, "TABLE numbers")).toEqual([{ n: 1 }]);
});

it("finds an inaccessible element in Chromium", async () => {
  const page = await newPage();
  await page.setContent("<main><button></button></main>");
  expect(await axeViolations(page)).toContainEqual(expect.stringContaining("button-name at button"));
});
