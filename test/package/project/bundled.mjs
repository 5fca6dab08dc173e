import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { toNodeListener } from "jobwire/http";
import { announce, openSite } from "./site.mjs";

// CommonJS has no top-level await.
openSite().then(async ({ app, handler }) => {
  const server = createServer(toNodeListener(handler)).listen(0, "127.0.0.1", () => announce(server));
  const beats = new Set();
  while (beats.size < 3) {
    for (const { seenAt } of await app.workers()) beats.add(Number(new Date(seenAt)));
    await sleep(50);
  }
  console.log("The heart beats");
});
