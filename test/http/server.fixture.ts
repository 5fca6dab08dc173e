import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { createApp } from "jobwire";
import { createHandler, toNodeListener } from "jobwire/http";
import { authenticate, testJobs } from "./jobs.js";

const [database, port] = process.argv.slice(2);
export const app = await createApp({ database, jobs: testJobs().jobs });
const handler = createHandler(app, { authenticate, basePath: "/jobs", maxJobsPerCaller: 5 });
const server = createServer(toNodeListener(handler)).listen(Number(port), "127.0.0.1", () =>
  console.log(`http://127.0.0.1:${(server.address() as AddressInfo).port}`),
);

process.on("SIGTERM", () => {
  server.close();
  app.close();
  process.disconnect();
});
