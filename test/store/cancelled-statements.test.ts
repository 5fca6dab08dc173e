import { defineJob } from "jobwire";
import { expect, it } from "vitest";
import { postgres, query } from "../support/index.js";

const job = defineJob("job", { run() {} });

/** PostgreSQL's own race cannot be staged, so a trigger raises its error, the first `times` times. */
async function cancelling(times: number) {
  const database = await postgres.database();
  const app = await postgres.open({ database, jobs: [job] });
  await query(
    database,
    `create sequence tries;
     create function cancel() returns trigger language plpgsql as $$ begin
       if nextval('tries') <= ${times} then raise query_canceled; end if;
       return null;
     end $$;
     create trigger cancel after insert on jobwire.jobs execute function cancel()`,
  );
  return app;
}

it("runs a write again when its lock timeout is reported as a cancel", async () => {
  const app = await cancelling(2);
  const { id } = await app.start(job, undefined, { key: "k" });
  expect((await app.list({})).jobs.map(({ jobId }) => jobId)).toEqual([id]);
});

it("gives up on a write that is cancelled every time, as by a statement timeout", async () => {
  const app = await cancelling(1000);
  await expect(app.start(job, undefined, { key: "k" })).rejects.toMatchObject({ code: "database-error" });
});
