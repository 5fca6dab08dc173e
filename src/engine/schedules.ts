import type { AnyJob } from "../model/definition.js";
import { formatError, recordError } from "../model/error-record.js";
import { InvalidInputError } from "../model/errors.js";
import { DEFAULT_TENANT, isFinal } from "../model/job.js";
import { report } from "../model/logger.js";
import type { Cron, Schedule } from "../model/operations.js";
import { checkName } from "../model/text.js";
import { decode } from "../model/values.js";
import type { Program } from "../store/query.js";
import { peekJobs, readClock } from "../store/sql/jobs.js";
import {
  deleteDefinedSchedules,
  deleteSchedule,
  dueSchedules,
  listSchedules,
  lockSchedule,
  putSchedules,
  type ScheduleRow,
} from "../store/sql/schedules.js";
import type { Core } from "./core.js";
import type { Placed } from "./create.js";
import { checkCron, nextTick } from "./cron.js";
import { checkTenant, type Draft, drafter } from "./draft.js";
import { optionsOf, storeOptions } from "./options.js";
import { startJobs } from "./starter.js";
import type { Unit } from "./unit.js";

const BATCH = 200;
/** A tick that is this late counts as missed. */
const MISSED_MS = 60_000;

type Plan = Omit<ScheduleRow, "nextAt" | "lastJobId">;

/** Cron with no leader: whichever worker moves a schedule past a tick starts that tick's job, in one transaction. */
export class Scheduler {
  readonly #core: Core;

  constructor(core: Core) {
    this.#core = core;
  }

  async set(name: string, job: AnyJob | string, cron: Cron & { tenant?: string }): Promise<Schedule> {
    const plan = await planOf(checkName(name, "name"), this.#core.definitionOf(job), cron, "runtime");
    return scheduleOf(await this.#core.change((unit) => putPlan(unit, plan)));
  }

  async remove(name: string, { tenant = DEFAULT_TENANT }: { tenant?: string } = {}): Promise<boolean> {
    return this.#core.store.transact(function* () {
      const stored = yield* lockSchedule(checkName(tenant, "tenant"), checkName(name, "name"));
      if (stored?.source === "definition") throw definedByCode(name);
      yield* deleteSchedule(tenant, name);
      return stored !== undefined;
    });
  }

  async list({ tenant }: { tenant?: string } = {}): Promise<Schedule[]> {
    if (tenant !== undefined) checkName(tenant, "tenant");
    return (await this.#core.store.read(() => listSchedules(tenant))).map(scheduleOf);
  }

  /** Makes the stored schedules of the app's types match their definitions. The latest worker to start has its way. */
  async sync(): Promise<void> {
    const definitions = [...this.#core.definitions.values()];
    const plans = await Promise.all(
      definitions.flatMap((job) => (job.cron ? planOf(job.name, job, job.cron, "definition") : [])),
    );
    await this.#core.change(function* (unit) {
      yield* deleteDefinedSchedules(definitions.filter((job) => !job.cron).map((job) => job.name));
      for (const plan of plans) yield* putPlan(unit, plan);
    });
  }

  /** Starts the jobs of the ticks that are due, for the types that this app knows. */
  async tick(): Promise<void> {
    const { store, definitions, logger } = this.#core;
    const due = await store.read(function* () {
      return yield* dueSchedules(yield* readClock(), [...definitions.keys()], BATCH);
    });
    // Drafted outside the transaction, since a schema may be asynchronous.
    const drafts = await Promise.all(
      due.map(async ({ name, tenant, type, input, nextAt }) => {
        try {
          return await drafter(definitions.get(type) as AnyJob, {
            tenant,
            metadata: { schedule: name, tick: new Date(nextAt as number).toISOString() },
          })(decode(input));
        } catch (error) {
          report(logger, "error", `The schedule "${name}" skips a tick. ${formatError(recordError(error))}`);
          return undefined;
        }
      }),
    );
    await this.#core.change(function* (unit) {
      for (const [index, seen] of due.entries()) {
        const schedule = yield* lockSchedule(seen.tenant, seen.name);
        if (schedule?.nextAt === seen.nextAt && schedule.input === seen.input && schedule.type === seen.type) {
          yield* advance(unit, schedule, drafts[index]);
        }
      }
    });
  }
}

function* advance(unit: Unit, schedule: ScheduleRow, draft: Draft | undefined): Program {
  const { missed, overlap } = schedule;
  const tick = schedule.nextAt as number;
  const late = unit.now - tick > MISSED_MS;
  const [last] = schedule.lastJobId === null ? [] : yield* peekJobs([schedule.lastJobId]);
  const running = last && !isFinal(last.state) && overlap !== "allow" ? last : undefined;
  // Catching up on every tick would start one job and drop the rest, if they did not queue.
  const queues = overlap === "queue" || (missed === "all" && last !== undefined && last.createdAt > tick);
  if (draft && !(late && missed === "skip") && (!running || queues)) {
    const [placed] = yield* startJobs(unit, [running ? behind(draft, running.id) : draft]);
    schedule.lastJobId = (placed as Placed).id;
  }
  schedule.nextAt = nextTick(
    schedule,
    missed === "all" ? tick : late && missed === "skip" ? unit.now - MISSED_MS : unit.now,
  );
  yield* putSchedules([schedule]);
}

function behind({ template, input }: Draft, id: number): Draft {
  const options = storeOptions({ ...optionsOf(template), after: [id], lenient: true });
  return { template: { ...template, state: "scheduled", wake: "now", linked: 1, options }, input, after: [id] };
}

async function planOf(
  name: string,
  job: AnyJob,
  cron: Cron & { tenant?: string },
  source: Plan["source"],
): Promise<Plan> {
  const timing = checkCron(cron, "cron", ["tenant"]);
  const tenant = checkTenant(cron.tenant ?? DEFAULT_TENANT, "cron.tenant");
  const { input } = await drafter(job, { tenant })(cron.input, "cron.input");
  return { name, tenant, type: job.name, source, input, ...timing };
}

/** A schedule whose timing is unchanged keeps its next tick, so that a restart misses none. */
function* putPlan(unit: Unit, plan: Plan): Program<ScheduleRow> {
  yield* unit.settings.moves.lock([JSON.stringify(["schedule", plan.tenant, plan.name])]);
  const stored = yield* lockSchedule(plan.tenant, plan.name);
  if (stored?.source === "definition" && plan.source === "runtime") throw definedByCode(plan.name);
  const kept = stored?.pattern === plan.pattern && stored.timezone === plan.timezone;
  const schedule = {
    ...plan,
    nextAt: kept ? stored.nextAt : nextTick(plan, unit.now),
    lastJobId: stored?.lastJobId ?? null,
  };
  yield* putSchedules([schedule]);
  unit.topics.add("timers");
  return schedule;
}

function definedByCode(name: string): InvalidInputError {
  return new InvalidInputError("name", `"${name}" comes from the \`cron\` of its job, and changes only there`);
}

function scheduleOf({ input, nextAt, lastJobId, ...rest }: ScheduleRow): Schedule {
  return {
    ...rest,
    input: decode(input),
    nextAt: nextAt === null ? undefined : new Date(nextAt),
    lastJobId: lastJobId?.toString(),
  };
}
