import { createApp } from "jobwire";
import { createHandler } from "jobwire/http";
import { greet } from "./jobs.mjs";

export async function openSite() {
  const app = await createApp({ database: process.env.DATABASE_URL, jobs: [greet], lease: "2s" });
  await app.work();
  const handler = createHandler(app, { basePath: "/jobs", authenticate: () => ({ principal: "ada", operator: true }) });
  return { app, handler };
}

export function announce(server) {
  console.log(`http://127.0.0.1:${server.address().port}/jobs`);
}
