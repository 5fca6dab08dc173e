import { defineJob } from "jobwire";
import { createHandler } from "jobwire/http";
import { expect, it } from "vitest";
import { sqlite } from "../support/index.js";

it.each<[string, unknown]>([
  ["text", "x".repeat(1_000_000)],
  ["key", { ["x".repeat(1_000_000)]: 1 }],
  ["buffer", new Uint8Array(1_000_000)],
])("bounds a status whose input shares one long %s a thousand times", async (_, shared) => {
  const job = defineJob("job", { run(_: unknown) {} });
  const app = await sqlite.open({ jobs: [job] });
  const { id } = await app.start(job, Array(1000).fill(shared));
  const handler = createHandler(app, { authenticate: () => ({ principal: "a", operator: true }) });
  const text = await (await handler(new Request(`http://localhost/v1/jobs/${id}`))).text();
  expect(text.length).toBeLessThan(20_000_000);
  expect(JSON.parse(text).input.at(-1)).toBe("[too large]");
});
