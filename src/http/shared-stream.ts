import { Hono } from "hono";
import { z } from "zod";
import { engineOf } from "../app/internals.js";
import { NotFoundError } from "../model/errors.js";
import { MAX_STREAM_JOBS, MAX_STREAM_TABLES } from "../model/stream.js";
import { readBody } from "./body.js";
import type { Env, Site } from "./context.js";
import { eventStream } from "./event-stream.js";
import { wireEvent } from "./present.js";

export const streamBody = z.strictObject({
  jobs: z
    .array(z.object({ id: z.string(), after: z.int().nonnegative().default(0) }))
    .max(MAX_STREAM_JOBS)
    .default([]),
  tables: z.array(z.string()).max(MAX_STREAM_TABLES).default([]),
});

export function sharedStreamRoute(site: Site): Hono<Env> {
  return new Hono<Env>().post("/v1/stream", async (c) => {
    const request = await readBody(c, streamBody);
    const positions = new Map<string, number>();
    const engine = engineOf(site.app);
    return eventStream(site, c, {
      async stillAllowed() {
        for (const id of positions.keys()) if (!(await engine.mayWatch(c.var.caller, id))) return false;
        return true;
      },
      async produce({ send, signal }) {
        const follow = async (jobId: string, start: number) => {
          let after = start;
          try {
            for await (const event of site.app.events(jobId, { as: c.var.caller, after, signal })) {
              await send("event", { kind: "event", jobId, after, event: wireEvent(event) });
              after = event.seq;
              positions.set(jobId, after);
            }
          } catch (error) {
            if (!(error instanceof NotFoundError)) throw error;
            await send("gone", { kind: "gone", jobId });
          } finally {
            positions.delete(jobId);
          }
        };
        await Promise.all(request.jobs.map(({ id, after }) => follow(id, after)));
      },
    });
  });
}
