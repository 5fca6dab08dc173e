import { createPostgresBackend, type Job, Queue, type QueueOptions, setDefaultBackendFactory, Worker } from "bullmq";
import type { Input, Open, Spec, System } from "./system.js";

async function bullmq(connection: QueueOptions["connection"], spec: Spec): Promise<System> {
  const { concurrency, handler, attempts, lines = 0 } = spec;
  const queue = new Queue<Input>("jobs", { connection, defaultJobOptions: { attempts } });
  await queue.waitUntilReady();

  async function run(job: Job<Input>) {
    for (let line = 1; line <= lines; line++) {
      await Promise.all([job.log(`Handled item ${line}`), job.updateProgress(line / lines)]);
    }
    return handler(job.data);
  }

  return {
    start: (input) => queue.add("job", input),
    startMany: (inputs) => queue.addBulk(inputs.map((data) => ({ name: "job", data }))),
    async work() {
      const worker = new Worker("jobs", run, { connection, concurrency });
      return () => worker.close();
    },
    async stored() {
      const open = await queue.getJobCountByTypes("waiting", "active", "delayed");
      const stored = { open, succeeded: await queue.getCompletedCount(), lines: 0 };
      for (const { id } of lines ? await queue.getCompleted() : []) {
        stored.lines += (await queue.getJobLogs(id as string, 0, 0)).count;
      }
      return stored;
    },
    close: () => queue.close(),
  };
}

export const onRedis: Open = (url, spec) => bullmq({ url }, spec);

export const onPostgres: Open = (connectionString, spec) => {
  setDefaultBackendFactory(createPostgresBackend);
  return bullmq({ connectionString, migrate: true } as QueueOptions["connection"], spec);
};
