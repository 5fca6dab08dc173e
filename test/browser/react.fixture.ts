import { createClient, useJob } from "jobwire/react";
import { createElement as h, StrictMode, useState } from "react";
import type { testJobs } from "../http/jobs.js";

const client = createClient<Pick<ReturnType<typeof testJobs>, "jobs">>({ basePath: "/jobs" });

const button = (label: string, onClick: () => unknown) => h("button", { type: "button", onClick }, label);

function Restock() {
  const job = useJob(client, "restock", { row: { table: "pets", id: "DOG" } });
  const lines = job.log.map(({ message }) => message).join(",");
  return h(
    "div",
    null,
    button("Restock", () => job.start({ count: 2 })),
    button("Restock none", () => job.start({ count: 0 })),
    button("Cancel", job.cancel),
    button("Retry", job.retry),
    h("p", { id: "restock" }, `${job.state} ${job.busy} ${job.progress.fraction} [${lines}]`),
    h("p", { id: "error" }, job.error?.message),
  );
}

function Approve() {
  const job = useJob(client, "approve");
  return h(
    "div",
    null,
    button("Ask", () => job.start({})),
    job.question && button(String(job.question.prompt), () => job.answer({ ok: true })),
    h("p", { id: "approve" }, job.result?.by ?? job.state),
  );
}

export function Page() {
  const [shown, setShown] = useState(true);
  return h(
    StrictMode,
    null,
    button("Hide", () => setShown(false)),
    shown && h(Restock),
    shown && h(Approve),
  );
}
