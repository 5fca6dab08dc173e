import { ConflictError } from "../model/errors.js";
import type { Program } from "../store/query.js";
import { hasMoreJobs } from "../store/sql/callers.js";
import type { Placed } from "./create.js";
import type { Draft } from "./draft.js";
import { startJobs } from "./starter.js";
import type { Unit } from "./unit.js";

/**
 * Starts a job unless that leaves its principal with more than `maxJobs` unfinished. The count comes last, and undoes
 * the transaction, so that a repeated key or a busy row is answered as such even at the cap.
 */
export function* startCapped(unit: Unit, draft: Draft, maxJobs = Number.POSITIVE_INFINITY): Program<Placed> {
  const { tenant, principal } = draft.template;
  const capped = principal !== undefined && Number.isFinite(maxJobs);
  if (capped) yield* unit.settings.moves.lock([JSON.stringify(["caller", tenant, principal])]);
  const [placed] = (yield* startJobs(unit, [draft])) as [Placed];
  if (capped && placed.created && (yield* hasMoreJobs(tenant, principal, maxJobs))) {
    throw new ConflictError("job-limit", `You may have ${maxJobs} unfinished jobs. Wait for one, or cancel one.`);
  }
  return placed;
}
