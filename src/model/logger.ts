/** console, pino and winston all fit. */
export interface Logger {
  debug(message: string): unknown;
  info(message: string): unknown;
  warn(message: string): unknown;
  error(message: string): unknown;
  isLevelEnabled?(level: string): boolean;
}

/** Quiet on success, and never silent about a failure. */
export const defaultLogger: Logger = {
  debug() {},
  info() {},
  warn: (message) => console.warn(message),
  error: (message) => console.error(message),
  isLevelEnabled: (level) => level === "warn" || level === "error",
};

/** Users' text cannot steer the terminal or pass for a line of its own, and a logger that throws stops nothing. */
export function report(logger: Logger, level: "debug" | "info" | "warn" | "error", message: string): void {
  try {
    const safe = message.replace(/[^\P{Cc}\n\t]/gu, "\uFFFD").replaceAll("\n", "\n  ");
    logger[level](`jobwire: ${safe}`);
  } catch {
    // There is nowhere left to say so.
  }
}
