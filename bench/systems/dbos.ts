import { DBOS } from "@dbos-inc/dbos-sdk";
import { query } from "../../test/support/cluster.js";
import { callMany } from "../measure.js";
import { type Input, inputFor, type Open } from "./system.js";

/** Workflows are called directly, which is DBOS's fastest way: its queues poll. So nothing is loaded beforehand. */
export const open: Open = async (systemDatabaseUrl, { count, concurrency, handler, steps = 0 }) => {
  const workflow = DBOS.registerWorkflow(
    async (input: Input) => {
      for (let step = 0; step < steps; step++) await DBOS.runStep(async () => step, { name: `step ${step}` });
      return handler(input);
    },
    { name: "job" },
  );
  DBOS.setConfig({ name: "bench", systemDatabaseUrl, logLevel: "error" });
  await DBOS.launch();

  return {
    start: workflow,
    async startMany() {},
    async work() {
      const all = callMany(concurrency, count, (n) => workflow(inputFor(n)));
      return () => all;
    },
    async stored() {
      const [row] = await query<{ open: number; succeeded: number; steps: number }>(
        systemDatabaseUrl,
        `SELECT count(*) FILTER (WHERE status = 'PENDING')::int AS open,
                count(*) FILTER (WHERE status = 'SUCCESS')::int AS succeeded,
                (SELECT count(*)::int FROM dbos.operation_outputs) AS steps
         FROM dbos.workflow_status`,
      );
      return row as NonNullable<typeof row>;
    },
    close: () => DBOS.shutdown(),
  };
};
