import type { Decision } from "./decisions.js";
import type { HandrailEvent } from "./events.js";

/** The way to the workers. To send an event again is always safe: it repeats its decision. */
export interface Transport {
  /**
   * Send an event, and give `take` each decision on it until that returns true.
   * Rejects with `Undecided` if none can come, and when `signal` aborts.
   */
  send(
    event: HandrailEvent,
    take: (decision: Decision) => boolean,
    signal: AbortSignal,
  ): Promise<void>;

  /** A session's past decisions from `fromSeq` on, at least up to the one that `isLast` names. */
  history(
    sessionId: string,
    fromSeq: number,
    isLast: (decision: Decision) => boolean,
    signal: AbortSignal,
  ): Promise<Decision[]>;

  /** Whether `history` stops at the present by itself, if no decision is the last. */
  readonly historyEnds: boolean;

  close(): Promise<void>;
}

/** Told of the decisions that a transport sees without asking. */
export interface Observer {
  follows(sessionId: string): boolean;
  observe(decision: Decision): void;
}

export const RETRY_MS = 500;
