import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { type App, defineJob, JobError } from "jobwire";
import { type Caller, createHandler, type HandlerOptions, toNodeListener } from "jobwire/http";
import { expect } from "vitest";
import { z } from "zod";
import { cleanup } from "../support/index.js";

export const callers = {
  root: { principal: "root", tenant: "*", operator: true },
  olga: { principal: "olga", tenant: "acme", operator: true },
  ann: { principal: "ann", tenant: "acme" },
  bob: { principal: "bob", tenant: "acme" },
} satisfies Record<string, Caller>;

export type Who = keyof typeof callers;

export const greet = defineJob("greet", {
  input: z.object({ name: z.string().regex(/^\S+$/, "must be one word"), times: z.int().default(1) }),
  run: ({ name, times }) => ({ greeting: `Hello ${name}`.repeat(times) }),
});

/** Fails on its first attempt only. */
export const charge = defineJob("charge", {
  queue: "billing",
  async run(_, job) {
    await job.step("reserve", () => 1);
    if (job.attempt === 1)
      throw new JobError("The card was declined.", { cause: new RangeError("insufficient funds") });
    job.log.info("Charged at last");
    return "paid";
  },
});

export const approve = defineJob("approve", {
  input: z.object({ title: z.string(), to: z.string().optional() }),
  questions: { publish: { prompt: z.object({ message: z.string() }), answer: z.object({ note: z.string() }) } },
  run: ({ title, to }, job) => job.ask("publish", { message: title }, { to }),
});

export const jobs = [greet, charge, approve];

export async function listen(listener: RequestListener): Promise<string> {
  const server = createServer(listener).listen(0, "127.0.0.1");
  await once(server, "listening");
  cleanup(() => {
    server.closeAllConnections();
    server.close();
  });
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** The caller is named by a cookie, as in a browser, or by a bearer token. */
export function listenerOf(app: App, options?: Partial<HandlerOptions>): RequestListener {
  const authenticate = ({ headers }: Request) => {
    const [, who] = /(?:who=|Bearer )(\w+)/.exec(headers.get("cookie") ?? headers.get("authorization") ?? "") ?? [];
    return callers[who as Who];
  };
  return toNodeListener(createHandler(app, { authenticate, ...options }));
}

export async function serve(app: App, options?: Partial<HandlerOptions>) {
  const url = await listen(listenerOf(app, options));
  const send = (who: Who | "stranger", path: string, init?: RequestInit) =>
    fetch(url + path, { headers: { authorization: `Bearer ${who}` }, ...init });
  return { url, send, read: async (who: Who, path: string) => (await send(who, path)).json() };
}

export async function reaches(app: App, id: string, state: string): Promise<void> {
  await expect.poll(async () => (await app.get(id))?.state).toBe(state);
}

/** Ended jobs are counted a moment after they end. */
export async function tallied(app: App, count: number): Promise<void> {
  await expect.poll(async () => (await app.stats()).totals.reduce((sum, row) => sum + row.count, 0)).toBe(count);
}
