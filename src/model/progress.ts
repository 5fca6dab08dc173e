/** `done` steps are behind; a nested level fills the next one. `total` is absent when it is not known. */
export interface ProgressLevel {
  done: number;
  total?: number;
  label?: string;
}

export interface Progress {
  /** The whole job, from 0 to 1. */
  fraction: number;
  /** Outermost first, each with its own fraction. */
  levels: (ProgressLevel & { fraction: number })[];
}

export function progressOf(levels: readonly ProgressLevel[]): Progress {
  const measured: Progress["levels"] = [];
  let fraction = 0;
  for (const level of levels.toReversed()) {
    const parts = level.total ?? level.done + 1;
    fraction = parts === 0 ? 1 : Math.min(1, (level.done + fraction) / parts);
    measured.unshift({ ...level, fraction });
  }
  return { fraction, levels: measured };
}
