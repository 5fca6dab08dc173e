import { Logger, makeWorkerUtils, run } from "graphile-worker";
import { query } from "../../test/support/cluster.js";
import type { Input, Open, Spec } from "./system.js";

const logger = new Logger(() => () => {});

function graphile(settings: (spec: Spec) => GraphileConfig.WorkerOptions): Open {
  return async (connectionString, spec) => {
    const preset = { worker: { connectionString, logger, concurrentJobs: spec.concurrency, ...settings(spec) } };
    const utils = await makeWorkerUtils({ preset });
    const queueName = ({ n }: Input) => (spec.groups ? `${n % spec.groups}` : undefined);
    const taskList = { job: (input: unknown) => spec.handler(input as Input) as Promise<void> };
    return {
      start: (input) => utils.addJob("job", input),
      startMany: (inputs) =>
        utils.addJobs(inputs.map((payload) => ({ identifier: "job", payload, queueName: queueName(payload) }))),
      async work() {
        const runner = await run({ preset, taskList, noHandleSignals: true, parsedCronItems: [] });
        return () => runner.stop();
      },
      async stored() {
        const [row] = await query(connectionString, "SELECT count(*) FROM graphile_worker.jobs");
        return { open: Number(row?.count) };
      },
      close: async () => utils.release(),
    };
  };
}

export const defaults = graphile(() => ({}));

// Over serial groups its local queue is ten times slower than none.
export const tuned = graphile(({ groups }) => ({
  completeJobBatchDelay: 0,
  failJobBatchDelay: 0,
  ...(groups ? { concurrentJobs: 24 } : { localQueue: { size: 500 } }),
}));
