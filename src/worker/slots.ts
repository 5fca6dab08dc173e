import { AsyncResource } from "node:async_hooks";
import { Attempt } from "./attempt.js";
import { type Appetite, MAX_CLAIM, type Work } from "./claimer.js";
import type { Served } from "./lanes.js";
import type { Workshop } from "./workshop.js";

/** A worker claims ahead what it expects to start within this time. */
const HORIZON_MS = 10;
/** What it has not started after this time, it hands back. */
const STALE_MS = 100;
/** A first-time suspect that lives this long lets the next begin, so that long jobs do not queue behind it for hours. */
const PROBATION_MS = 2000;

/** A worker's running attempts, and the jobs that it has claimed ahead for them. */
export class Slots {
  readonly running = new Set<Attempt>();
  readonly #concurrency: number;
  readonly #shop: Workshop;
  readonly #laneOf: (name: string) => Served | undefined;
  readonly #onFree: () => void;
  readonly #suspects = new Set<Attempt>();
  /** Last first, so that taking the next is a pop. */
  #ahead: Work[] = [];
  #stale: NodeJS.Timeout | undefined;
  #reserved = 0;
  /** A moving average of how long an attempt takes. */
  #typicalMs: number | undefined;
  #lastClaim = 0;

  constructor(concurrency: number, shop: Workshop, laneOf: (name: string) => Served | undefined, onFree: () => void) {
    this.#concurrency = concurrency;
    this.#shop = shop;
    this.#laneOf = laneOf;
    this.#onFree = onFree;
  }

  get ahead(): readonly Work[] {
    return this.#ahead;
  }

  get free(): number {
    return this.#concurrency - this.running.size - this.#reserved;
  }

  /** Worth a claim: a slot is free, or the jobs ahead are running low. */
  get hungry(): boolean {
    return this.free > 0 || this.#ahead.length < this.#target / 2;
  }

  /** It at most quadruples from claim to claim, so a few quick jobs do not make it hoard slow ones. */
  get #target(): number {
    const expected = this.#typicalMs === undefined ? 0 : (this.#concurrency * HORIZON_MS) / this.#typicalMs;
    return Math.floor(Math.min(MAX_CLAIM, expected, 4 * this.#lastClaim));
  }

  readonly appetite = (): Appetite => ({
    free: this.free,
    eager: this.free + this.#target - this.#ahead.length,
    suspects: [...this.#suspects].every(
      ({ lane, began }) => lane.suspect === "once" && performance.now() - began > PROBATION_MS,
    ),
  });

  /** Holds a slot for a job that is being stored as claimed. Gives the function that frees it again. */
  reserve(): () => void {
    this.#reserved++;
    return () => this.#reserved--;
  }

  /** Bound to the worker's own context, so that a starter's AsyncLocalStorage never reaches a handler. */
  readonly add: (jobs: readonly Work[]) => void = AsyncResource.bind((jobs: readonly Work[]) => {
    this.#lastClaim = jobs.length;
    const urgent =
      (jobs[0]?.rank ?? 0) < (this.#ahead[0]?.rank ?? 0) || this.#laneOf(jobs[0]?.lane ?? "[]")?.mode !== "eager";
    this.#ahead = urgent ? [...this.#ahead, ...jobs.toReversed()] : [...jobs.toReversed(), ...this.#ahead];
    this.#fill();
    clearTimeout(this.#stale);
    if (this.#ahead.length > 0) this.#stale = setTimeout(() => this.#shed(), STALE_MS);
  });

  #fill(): void {
    while (this.free > 0 && this.#ahead.length > 0) {
      const job = this.#ahead.pop() as Work;
      const attempt = new Attempt(job, this.#laneOf(job.lane) as Served, this.#shop);
      this.running.add(attempt);
      if (attempt.lane.suspect) this.#suspects.add(attempt);
      attempt.run(this.#done);
    }
  }

  readonly #done = (attempt: Attempt, took: number): void => {
    this.running.delete(attempt);
    if (attempt.lane.suspect) this.#suspects.delete(attempt);
    this.#typicalMs = 0.9 * (this.#typicalMs ?? took) + 0.1 * took;
    this.#fill();
    this.#onFree();
  };

  #shed(): void {
    if (this.#ahead.length === 0) return;
    this.#lastClaim = 0;
    this.handBack(() => true);
  }

  /** Gives back jobs that were claimed ahead and have not begun. */
  handBack(chosen: (job: Work) => boolean): void {
    const back = this.#ahead.filter(chosen);
    if (back.length === 0) return;
    this.#ahead = this.#ahead.filter((job) => !chosen(job));
    if (this.#ahead.length === 0) clearTimeout(this.#stale);
    for (const { id, epoch } of back) this.#shop.writer.end({ id, epoch, verdict: { kind: "returned", begun: false } });
  }
}
