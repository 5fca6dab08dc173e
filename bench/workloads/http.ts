import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, type IncomingMessage, request } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { callMany, rate } from "../measure.js";
import { inputFor } from "../systems/system.js";
import type { Context, Figure, Workload } from "../types.js";
import { filler, openApp, startAll } from "./app.js";
import { alone } from "./peers.js";
import { workerFor } from "./reaction.js";
import { lineDelay, talker } from "./viewers.js";

/** Sends a POST if there is a body, else a GET. */
type Send = (path: string, body?: object) => Promise<IncomingMessage>;

async function server(context: Context) {
  const { createHandler, toNodeListener } = await import("jobwire/http");
  const app = await openApp(context, filler, talker);
  const handler = createHandler(app, { authenticate: () => ({ principal: "bench", operator: true }) });
  const listener = createServer(toNodeListener(handler)).listen({ host: "127.0.0.1", port: 0, backlog: 2000 });
  await once(listener, "listening");
  return { port: () => (listener.address() as AddressInfo).port };
}

/** The client is `node:http`, because `fetch` would take more of the shared cores than the server does. */
function overHttp(name: string, measure: (send: Send, context: Context) => Promise<Figure>): Workload {
  const headers = { authorization: "Bearer bench", "content-type": "application/json" };
  return {
    name,
    contenders: alone({
      helpers: { server, worker: workerFor(talker) },
      prepare: async (context) => startAll(await openApp(context, filler), filler, context.size(10_000)),
      async measure(context) {
        const port = await (await context.spawn("server")).call<number>("port");
        const send: Send = async (path, body) => {
          const sent = request({ host: "127.0.0.1", port, path, headers, method: body ? "POST" : "GET" });
          const [response] = await once(sent.end(JSON.stringify(body)), "response");
          assert(response.statusCode < 300, `${path} answered ${response.statusCode}.`);
          return response;
        };
        return [await measure(send, context)];
      },
    }),
  };
}

/** 100 callers for five seconds. */
async function requestRate({ size }: Context, call: (n: number) => Promise<IncomingMessage>): Promise<Figure> {
  const { calls, ms } = await callMany(100, Infinity, async (n) => once((await call(n)).resume(), "end"), size(5000));
  return rate(calls, ms, "requests");
}

const QUERY = "/v1/tenants/default/jobs/query";

export const http: Workload[] = [
  overHttp("http-start", (send, context) =>
    requestRate(context, (n) => send("/v1/start/filler", { input: inputFor(n) })),
  ),
  overHttp("http-status", async (send, context) => {
    const { jobs } = (await json(await send(QUERY, {}))) as { jobs: { jobId: string }[] };
    return requestRate(context, (n) => send(`/v1/jobs/${jobs[n % jobs.length]?.jobId}`));
  }),
  overHttp("http-list", (send, context) => requestRate(context, () => send(QUERY, {}))),
  overHttp("http-streams", async (send, context) => {
    await context.spawn("worker");
    return lineDelay(await openApp(context, talker), context.size(200), 1000, async (id, onEvent) => {
      const response = await send(`/v1/jobs/${id}/stream`);
      let unfinished = "";
      response.setEncoding("utf8").on("data", (text) => {
        const lines = (unfinished + text).split("\n");
        unfinished = lines.pop() as string;
        for (const line of lines) if (line.startsWith("data:")) onEvent(JSON.parse(line.slice("data:".length)));
      });
      await once(response, "end");
    });
  }),
];
