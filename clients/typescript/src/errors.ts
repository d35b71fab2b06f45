import type { Decision } from "./decisions.js";

/** The root of this package's errors. None of them means `allow`. */
export class HandrailError extends Error {
  override name = "HandrailError";
}

/** A tool or an agent must not run. `decision` says why. */
export class Refused extends HandrailError {
  override name = "Refused";

  constructor(
    message: string,
    readonly decision: Decision,
  ) {
    super(message);
  }
}

/**
 * An event has no final decision. `code` is "timeout", "unreachable", "too_large", "closed", a
 * dead letter's cause such as "id_conflict", or the HTTP API's error, such as "forbidden".
 */
export class Undecided extends HandrailError {
  override name = "Undecided";

  constructor(
    message: string,
    readonly code: string,
    /** The event's last hold, if it had one. */
    readonly decision: Decision | null = null,
  ) {
    super(message);
  }
}

/** The call has run and must not run again, but its result was too large or not JSON. */
export class ResultNotKept extends HandrailError {
  override name = "ResultNotKept";
}

/** For a tool to throw when it may have acted. Its key then stays taken, in doubt. */
export class OutcomeUnknown extends HandrailError {
  override name = "OutcomeUnknown";
}

/** The innermost message, since network libraries wrap the one that names the fault. */
export function rootCause(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  const inner: unknown = error instanceof AggregateError ? error.errors[0] : error.cause;
  return inner instanceof Error ? rootCause(inner) : error.message;
}
