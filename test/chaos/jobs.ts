import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Database } from "better-sqlite3";
import { type AnyJob, defineJob, type JobContext } from "jobwire";
import type { ClientBase } from "pg";
import { z } from "zod";
import type { Input, Note } from "./evidence.js";

type Steps = Pick<JobContext, "id" | "attempt" | "step" | "transaction">;

/** Every job's result is twice its `n`. */
export function chaosJobs(write: (note: Note) => void): AnyJob[] {
  const prefix = crypto.randomUUID().slice(0, 8);
  let runs = 0;

  function witness({ id, attempt }: Steps, step: string) {
    const own = `${prefix}-${runs++}`;
    return (kind: "entered" | "left" | "returned", token = own): string => {
      write({ kind, job: id, attempt, step, token });
      return token;
    };
  }

  async function work(job: Steps, name: string, pause = (): unknown => sleep(1)): Promise<void> {
    const note = witness(job, name);
    const token = await job.step(name, async () => {
      note("entered");
      await pause();
      return note("left");
    });
    note("returned", token);
  }

  async function pay(job: Steps): Promise<void> {
    const note = witness(job, "pay");
    const token = await job.transaction("pay", (tx: Database | ClientBase) => {
      const values = [job.id, note("entered")];
      if ("query" in tx) return tx.query("insert into payments values ($1, $2)", values).then(() => note("left"));
      tx.prepare("insert into payments values (?, ?)").run(values);
      return note("left");
    });
    note("returned", token);
  }

  const plain = defineJob("plain", { run: ({ n }: Input) => 2 * n });
  const stepped = defineJob("stepped", {
    retry: { attempts: 2, backoff: 10 },
    async run({ n }: Input, job) {
      job.log.info("Begun");
      await work(job, "first");
      if (n % 7 === 0 && job.attempt === 1) throw new Error("The first attempt fails.");
      await pay(job);
      job.progress.set(1, 2);
      await work(job, "last");
      return 2 * n;
    },
  });
  // It is often caught inside a step, and is still unfinished when a frozen worker wakes.
  const slow = defineJob("slow", {
    async run({ n }: Input, job) {
      await work(job, "first", () => sleep(300));
      await pay(job);
      await job.sleep("rest", 2500);
      return 2 * n;
    },
  });
  // Not part of the mix. Its first attempt stays inside a step until its worker has been frozen and thawed.
  const dozing = defineJob("dozing", {
    async run(_, job) {
      await work(job, "first", () => job.attempt === 1 && once(process, "SIGCONT"));
      await pay(job);
      await job.sleep("rest", "1h");
    },
  });
  const asking = defineJob("asking", {
    questions: { copy: { prompt: z.number(), answer: z.number() } },
    async run({ n }: Input, job) {
      await work(job, "first");
      const copy = await job.ask("copy", n);
      job.log.info("Answered");
      await pay(job);
      return n + copy;
    },
  });
  const grouped = defineJob("grouped", {
    group: ({ group }: Input) => group,
    async run({ n }: Input, job) {
      await work(job, "first", () => sleep(3));
      if (n % 3 === 0) await job.sleep("rest", 5);
      await work(job, "last");
      return 2 * n;
    },
  });
  const child = defineJob("child", {
    concurrency: 30,
    async run({ n }: Input, job) {
      job.log.info("A child");
      await pay(job);
      return 2 * n;
    },
  });
  const parent = defineJob("parent", {
    async run({ n }: Input, job) {
      const halves = await job.map("halves", child, [{ n: n - 1 }, { n: 1 }]);
      await work(job, "last");
      return halves.reduce((sum, half) => sum + half);
    },
  });
  return [plain, stepped, slow, dozing, asking, grouped, child, parent];
}
