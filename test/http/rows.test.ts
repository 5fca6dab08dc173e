import { describe, expect, it } from "vitest";
import { stores } from "../support/index.js";
import { openApp, openSite, spawnServer, visitor } from "./site.js";

const MISMATCH = "write-guard:idempotency-binding-mismatch";

describe.each(stores)("row routes on $name", (store) => {
  it("issues a key, and takes it in either envelope and by either method", async () => {
    const { as, puppet } = await openSite(store);
    const ada = as("ada");
    const row = "a/b %2F?#<é>\n";
    expect((await ada.post(`/v1/rows/restock/${encodeURIComponent(row)}/key`)).body).toEqual({
      contractVersion: "1",
      action: "restock",
      targetId: row,
      idempotencyKey: expect.stringMatching(/^[0-9a-f]{64}$/),
    });
    expect((await ada.submit("restock", row, undefined, { count: 3 })).status).toBe(202);
    expect(await puppet()).toMatchObject({ input: { count: 3 }, job: { rowId: row, principal: "ada" } });

    const flat = { action: "restock", count: 4, rowId: "CAT", idempotencyKey: await ada.key("restock", "DOG") };
    expect((await ada.call("PUT", "/v1/rows/restock/DOG", flat)).status).toBe(202);
    const { input, job } = await puppet();
    expect([input, job.rowId]).toEqual([{ count: 4, rowId: "CAT" }, "DOG"]);
  });

  it("gives one refusal for every key that does not fit, and starts nothing", async () => {
    const { app, as } = await openSite(store, { workers: 0 });
    const ada = as("ada");
    const idempotencyKey = await ada.key("restock", "DOG");
    const answers = [
      await ada.submit("restock", "DOG", "0".repeat(64)),
      await ada.submit("restock", "DOG", "DOG"),
      await ada.submit("restock", "CAT", idempotencyKey),
      await ada.submit("groom", "DOG", idempotencyKey),
      await as("bob").submit("restock", "DOG", idempotencyKey),
      await as("ada@acme").submit("restock", "DOG", idempotencyKey),
      await ada.post("/v1/rows/restock/DOG", { action: "restock", targetId: "CAT", idempotencyKey }),
      await ada.post("/v1/rows/restock/CAT", { action: "restock", targetId: "DOG", idempotencyKey }),
      await ada.post("/v1/rows/restock/DOG", { action: "groom", targetId: "DOG", idempotencyKey }),
      await ada.post("/v1/rows/restock/CAT", { idempotencyKey }),
    ];
    expect(answers[0]).toMatchObject({
      status: 409,
      body: { contractVersion: "1", outcome: "refusal", refusalCode: MISMATCH },
    });
    for (const answer of answers) expect(answer).toEqual(answers[0]);
    expect((await app.list()).jobs).toEqual([]);
    expect((await ada.submit("restock", "DOG", idempotencyKey)).status).toBe(202);
  });

  it("answers 400 for a blank part of the envelope", async () => {
    const { as } = await openSite(store, { workers: 0 });
    const good = {
      action: "restock",
      targetId: "DOG",
      idempotencyKey: await as("ada").key("restock", "DOG"),
      fields: {},
    };
    const faults = [{ action: " " }, { targetId: "" }, { targetId: undefined }, { idempotencyKey: "" }, { fields: [] }];
    for (const fault of faults) {
      const { status, body } = await as("ada").post("/v1/rows/restock/DOG", { ...good, ...fault });
      expect([status, body.error.issues[0].path]).toEqual([400, `body.${Object.keys(fault)[0]}`]);
    }
  });

  it("checks allow, the key, a replay, the fields, the row and the cap, in that order", async () => {
    const { app, as, banned } = await openSite(store, { workers: 0, maxJobsPerCaller: 1 });
    const bob = as("bob");
    const [spent, fresh, other] = [
      await bob.key("restock", "DOG"),
      await bob.key("restock", "DOG"),
      await bob.key("restock", "CAT"),
    ];
    const { jobId } = (await bob.submit("restock", "DOG", spent)).body;
    const bad = { count: 0 };

    banned.add("bob");
    expect((await bob.submit("restock", "DOG", spent, bad)).status).toBe(404);
    expect(await bob.post("/v1/rows/restock/DOG/key")).toEqual(await bob.post("/v1/rows/nothing/DOG/key"));
    banned.clear();
    expect((await bob.submit("restock", "DOG", other, bad)).body.refusalCode).toBe(MISMATCH);
    expect(await bob.submit("restock", "DOG", spent, bad)).toMatchObject({
      status: 202,
      body: { jobId, replay: true },
    });
    expect(await bob.submit("restock", "DOG", fresh, bad)).toMatchObject({ status: 400, body: { outcome: "refusal" } });
    expect(await bob.submit("restock", "DOG", fresh)).toMatchObject({
      status: 409,
      body: { refusalCode: "row-job-running" },
    });
    expect((await bob.submit("restock", "CAT", other)).status).toBe(429);

    // None of those refusals spent a key.
    await app.cancel(jobId);
    expect((await bob.submit("restock", "DOG", fresh)).body).not.toHaveProperty("replay");
    expect((await bob.submit("restock", "DOG", spent)).body.jobId).toBe(jobId);
  });

  it("refuses a spent key whose job is no longer kept", async () => {
    const { app, as } = await openSite(store, { app: { retention: { succeeded: 0 } } });
    const key = await as("ada").key("groom", "DOG");
    const { jobId } = (await as("ada").submit("groom", "DOG", key)).body;
    await expect.poll(() => app.get(jobId), { timeout: 30_000 }).toBeUndefined();
    expect(await as("ada").submit("groom", "DOG", key)).toMatchObject({
      status: 409,
      body: { refusalCode: "write-guard:idempotency-key-spent" },
    });
  });

  it("starts one job for 50 submits of one key, or of one row, over two processes", async () => {
    const { app, database } = await openApp(store, { workers: 0 });
    const servers = await Promise.all([spawnServer(database), spawnServer(database)]);
    const on = (n: number, user = "ada") => visitor(servers[n % 2]?.origin ?? "", user);
    const fifty = Array.from({ length: 50 }, (_, n) => n);

    const key = await on(0).key("restock", "DOG");
    const replays = await Promise.all(fifty.map((n) => on(n).submit("restock", "DOG", key)));
    expect(new Set(replays.map(({ status, body }) => `${status} ${body.jobId}`)).size).toBe(1);
    expect(replays.filter(({ body }) => !body.replay)).toMatchObject([{ status: 202 }]);

    const rivals = await Promise.all(fifty.map((n) => on(n, `user${n}`).submit(n % 3 ? "restock" : "groom", "CAT")));
    expect(rivals.filter(({ body }) => body.refusalCode !== "row-job-running")).toMatchObject([{ status: 202 }]);
    expect((await app.list()).jobs).toHaveLength(2);

    const capped = await Promise.all(fifty.map((n) => on(n, "eve").post("/v1/start/puppet")));
    expect(capped.filter(({ status }) => status === 202)).toHaveLength(5);
  });
});
