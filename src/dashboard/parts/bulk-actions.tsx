import { useState } from "preact/hooks";
import { isFinal, type JobState } from "../../model/job.js";
import { api, type Row } from "../api.js";
import { count, plural } from "../format.js";
import { Confirm } from "./confirm.js";
import { Icon } from "./icon.js";
import { toast } from "./toasts.js";

/** Leaves the browser some connections for the page's own reads. */
const AT_ONCE = 4;

export const CANCEL_WARNING = "Unfinished children are cancelled too. What has been done already is not undone.";

export function isRetryable(state: JobState): boolean {
  return isFinal(state) && state !== "succeeded";
}

export function BulkActions({ jobs, onDone }: { jobs: Row[]; onDone(): void }) {
  const [busy, setBusy] = useState(false);
  const retryable = jobs.filter(({ state }) => isRetryable(state));
  const cancellable = jobs.filter(({ state }) => !isFinal(state));

  const apply = async (action: "retry" | "cancel", rows: Row[], done: string) => {
    setBusy(true);
    const problems: string[] = [];
    // Oldest first, so that retried jobs keep their order.
    const queue = rows.toSorted((a, b) => Date.parse(a.createdAt) - Date.parse(b.createdAt)).values();
    const drain = async () => {
      for (const { jobId } of queue) await api.change(jobId, action).catch(({ message }) => problems.push(message));
    };
    await Promise.all(Array.from({ length: AT_ONCE }, drain));
    const summary = `${done} ${plural(rows.length - problems.length, "job")}.`;
    if (problems.length === 0) toast(summary);
    else toast(`${summary} ${count(problems.length)} refused: ${problems[0]}`, "failed");
    onDone();
  };

  return (
    <section class="bulk" aria-label="Selection" aria-busy={busy}>
      <strong>{count(jobs.length)} selected</strong>
      <button
        type="button"
        disabled={busy || retryable.length === 0}
        onClick={() => apply("retry", retryable, "Retried")}
      >
        <Icon name="retry" /> Retry {retryable.length || ""}
      </button>
      <Confirm
        question={`Cancel ${plural(cancellable.length, "job")}?`}
        consequence={CANCEL_WARNING}
        yes={`Cancel ${plural(cancellable.length, "job")}`}
        disabled={busy || cancellable.length === 0}
        onConfirm={() => apply("cancel", cancellable, "Cancelled")}
      >
        <Icon name="cancelled" /> Cancel {cancellable.length || ""}
      </Confirm>
      <button type="button" class="quiet" aria-label="Clear the selection" onClick={onDone}>
        <Icon name="close" />
      </button>
    </section>
  );
}
