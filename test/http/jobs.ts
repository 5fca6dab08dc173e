import { EventEmitter, once } from "node:events";
import { defineJob, type JobContext } from "jobwire";
import type { Authenticate } from "jobwire/http";
import { z } from "zod";

/** A running job, in the test's hands. */
export interface Puppet {
  job: JobContext;
  input: unknown;
  finish(result?: unknown): void;
  fail(error: unknown): void;
}

/** The jobs that the HTTP and browser tests run. A row whose id starts with "private" is Ada's alone. */
export function testJobs() {
  const running: Puppet[] = [];
  const arrivals = new EventEmitter().setMaxListeners(0);
  const banned = new Set<string>();
  const allow = ({ principal }: { principal: string }, { rowId }: { rowId?: string }) =>
    !banned.has(principal) && (principal === "ada" || !rowId?.startsWith("private"));
  const run = (input: unknown, job: JobContext) =>
    new Promise((finish, fail) => {
      job.signal.addEventListener("abort", () => fail(job.signal.reason));
      running.push({ job, input, finish, fail });
      arrivals.emit("job");
    });

  const jobs = [
    defineJob("puppet", { allow, run }),
    defineJob("closed", { input: z.object({ secretField: z.string() }), run: () => "done" }),
    defineJob("double", {
      input: z.object({ n: z.coerce.number() }),
      allow: (_, { input }) => input.n !== 13,
      run: ({ n }) => ({ twice: 2 * n, at: new Date(0), big: 10n }),
    }),
    defineJob("approve", {
      input: z.object({ to: z.string().optional() }),
      questions: { approval: { prompt: z.string(), answer: z.object({ ok: z.boolean() }) } },
      allow,
      run: async ({ to }, job) => ({
        ...(await job.ask("approval", "Go on?", { to })),
        by: job.answerOf("approval")?.by,
      }),
    }),
    defineJob("restock", { table: "pets", input: z.looseObject({ count: z.int().min(1).optional() }), allow, run }),
    defineJob("groom", { table: "pets", allow, run: (_, job) => ({ message: `Groomed ${job.rowId}` }) }),
    defineJob("adopt", {
      table: "pets",
      questions: {
        sure: { prompt: z.object({ pet: z.string() }), answer: z.boolean() },
        owner: {
          prompt: z.string(),
          answer: z.object({ name: z.string().regex(/^[A-Z]/, "needs a capital"), age: z.int() }),
        },
      },
      allow,
      run: async (_, job) => ({
        sure: await job.ask("sure", { pet: job.rowId ?? "" }),
        owner: await job.ask("owner", "Who takes it?"),
      }),
    }),
  ] as const;

  /** Takes the oldest running puppet that no earlier call took. */
  async function puppet(): Promise<Puppet> {
    while (running.length === 0) await once(arrivals, "job");
    return running.shift() as Puppet;
  }
  return { jobs, puppet, banned };
}

/** A user is `name` or `name@tenant`, in a bearer token or a cookie. Those named "root" are operators. */
export const authenticate: Authenticate = ({ headers }) => {
  const [, principal, tenant] =
    /(?:^Bearer |user=)(\w+)(?:@(\w+|\*))?/.exec(headers.get("cookie") ?? headers.get("authorization") ?? "") ?? [];
  return principal ? { principal, tenant, operator: principal === "root" } : null;
};
