import Database from "better-sqlite3";
import { better, defineQueue, defineWorker, JobStatus } from "plainjob";
import { range } from "../measure.js";
import { type Open, silent } from "./system.js";

export const open: Open = async (path, { concurrency, handler }) => {
  const queue = defineQueue({ connection: better(new Database(path)), logger: silent });
  const run = ({ data }: { data: string }) => handler(JSON.parse(data)) as Promise<void>;
  const count = (status: JobStatus) => queue.countJobs({ status });
  return {
    start: async (input) => queue.add("job", input),
    startMany: async (inputs) => queue.addMany("job", inputs),
    async work() {
      // Each of its workers runs one job at a time.
      const workers = range(concurrency).map(() =>
        defineWorker("job", run, { queue, logger: silent, pollIntervall: 10 }),
      );
      const loops = workers.map((worker) => worker.start());
      return () => Promise.all([...workers.map((worker) => worker.stop()), ...loops]);
    },
    stored: async () => ({
      open: count(JobStatus.Pending) + count(JobStatus.Processing),
      succeeded: count(JobStatus.Done),
    }),
    close: async () => queue.close(),
  };
};
