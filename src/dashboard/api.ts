import type { AttemptSummary, Caller, StepSummary } from "../model/job.js";
import type { ListedJob, ListPage, ListQuery } from "../model/listing.js";
import type { Schedule, WorkerInfo } from "../model/operations.js";
import type { JobType } from "../model/stats.js";
import type { JobRef, Plain, WireError, WireStatus } from "../model/wire.js";
import type { WireStats } from "./figures.js";
import { currentRoute } from "./route.js";

export type Row = Plain<ListedJob>;
export type History = Plain<{ steps: StepSummary[]; attempts: AttemptSummary[] }>;

const TIMEOUT_MS = 30_000;
/** The page is served at the handler's root, wherever that is mounted. */
const BASE = location.origin + location.pathname.replace(/\/$/, "");
const segment = encodeURIComponent;

/** Filled by `signIn`, before any page shows. */
export const caller: Required<Caller> & { csrfToken: string } = {
  principal: "",
  tenant: "",
  operator: false,
  csrfToken: "",
};

export class ApiError extends Error {
  /** 0 when the server gave no answer. */
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

let clockLead = 0;

/** The server's time, so that "5 s ago" is right on a machine whose clock is not. */
export function now(): number {
  return Date.now() + clockLead;
}

async function request<T>(path: string, signal?: AbortSignal, body?: object): Promise<T> {
  const response = await fetch(BASE + path, {
    signal: AbortSignal.any([AbortSignal.timeout(TIMEOUT_MS), ...(signal ? [signal] : [])]),
    ...(body && {
      method: "POST",
      headers: { "content-type": "application/json", "x-csrf-token": caller.csrfToken },
      body: JSON.stringify(body),
    }),
  }).catch(() => {
    throw new ApiError(0, "The server cannot be reached.");
  });
  // The header counts whole seconds, so a small difference says nothing.
  const lead = Date.parse(response.headers.get("date") ?? "") - Date.now();
  clockLead = Math.abs(lead) > 5000 ? lead : 0;
  const answer = await response.json().catch(() => undefined);
  if (response.ok && answer) return answer;
  const message = (answer as Partial<WireError> | undefined)?.error?.message;
  throw new ApiError(response.status, message ?? `The server gave an unexpected answer (${response.status}).`);
}

/** The tenant on show: the caller's own, or the one that an operator of all has chosen. */
export function shownTenant(): string {
  return (caller.tenant === "*" && currentRoute().params.tenant) || caller.tenant;
}

function figures<T>(path: string, signal: AbortSignal, params = {}): Promise<T> {
  return request(`/v1/${path}?${new URLSearchParams({ tenant: shownTenant(), ...params })}`, signal);
}

const jobPath = (id: string) => `/v1/jobs/${segment(id)}`;

export const api = {
  signIn: async (signal: AbortSignal) => Object.assign(caller, await request<typeof caller>("/v1/caller", signal)),
  stats: (since: string, signal: AbortSignal) => figures<WireStats>("stats", signal, { since }),
  workers: async (signal: AbortSignal) => (await figures<{ workers: Plain<WorkerInfo>[] }>("workers", signal)).workers,
  schedules: async (signal: AbortSignal) =>
    (await figures<{ schedules: Plain<Schedule>[] }>("schedules", signal)).schedules,
  paused: async (signal: AbortSignal) => (await figures<{ paused: string[] }>("queues", signal)).paused,
  types: async (signal: AbortSignal) => (await request<{ types: JobType[] }>("/v1/types", signal)).types,
  setPaused: (queue: string, paused: boolean) =>
    request(`/v1/queues/${segment(queue)}/${paused ? "pause" : "resume"}`, undefined, {}),

  list: (query: ListQuery, signal?: AbortSignal, tenant = shownTenant()) =>
    request<Plain<ListPage>>(`/v1/tenants/${segment(tenant)}/jobs/query`, signal, query),
  job: (id: string, signal: AbortSignal) => request<WireStatus>(jobPath(id), signal),
  history: (id: string, signal: AbortSignal) => request<History>(`${jobPath(id)}/history`, signal),
  streamUrl: (id: string, after: number) => `${BASE}${jobPath(id)}/stream?lastEventId=${after}`,
  change: (id: string, action: "cancel" | "retry") => request<WireStatus>(`${jobPath(id)}/${action}`, undefined, {}),
  answer: (id: string, body: { questionId: string; value: unknown; applyToRest: boolean }) =>
    request<WireStatus>(`${jobPath(id)}/answer`, undefined, body),
  start: (type: string, tenant: string, body: { input: unknown; idempotencyKey: string }) =>
    request<JobRef>(`/v1/start/${segment(type)}?tenant=${segment(tenant)}`, undefined, body),
};
