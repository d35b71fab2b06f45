/** All that one guard's sessions share: the transport, the bound on each wait, and the views. */

import { type Decision, awaitsApproval } from "./decisions.js";
import { HandrailError, Undecided, rootCause } from "./errors.js";
import { type HandrailEvent, type ToolResult, checkId, newId } from "./events.js";
import { shortenings } from "./outputs.js";
import { SessionView } from "./session-view.js";
import type { Observer, Transport } from "./transport.js";

export interface WaitOptions {
  /** The whole wait. Without it, the guard's time-out counts from a hold's deadline. */
  timeoutMs?: number;
  signal?: AbortSignal;
}

export interface DecideOptions extends WaitOptions {
  /** Told of each newer decision. */
  onDecision?: (decision: Decision) => void;
  /** Return a hold for approval, and do not wait for the reviewer. */
  untilReview?: boolean;
}

/** How long a result is sent again and again, after its caller has stopped waiting. */
const RESULT_PATIENCE_MS = 3_600_000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export class GuardContext implements Observer {
  readonly #connect: (observer: Observer) => Promise<Transport>;
  readonly #timeoutMs: number;
  readonly #views = new Map<string, WeakRef<SessionView>>();
  readonly #forgetting = new FinalizationRegistry<string>((sessionId) => {
    if (!this.follows(sessionId)) this.#views.delete(sessionId);
  });
  readonly #waits = new Set<AbortController>();
  readonly #results = new Set<Promise<unknown>>();
  #transport: Promise<Transport> | undefined;
  #closed = false;

  constructor(connect: (observer: Observer) => Promise<Transport>, timeoutMs: number) {
    this.#connect = connect;
    this.#timeoutMs = checkedTimeout(timeoutMs);
  }

  /** One view for each session that somebody still holds. */
  view(sessionId: string): SessionView {
    let view = this.#views.get(sessionId)?.deref();
    if (!view) {
      view = new SessionView();
      this.#views.set(sessionId, new WeakRef(view));
      this.#forgetting.register(view, sessionId);
    }
    return view;
  }

  follows(sessionId: string): boolean {
    return this.#views.get(sessionId)?.deref() !== undefined;
  }

  observe(decision: Decision): void {
    this.#views.get(decision.session_id)?.deref()?.observe(decision);
  }

  /** Send an event and wait for its final decision. Throws `Undecided`, or the signal's reason. */
  async decide(event: HandrailEvent, options: DecideOptions = {}): Promise<Decision> {
    checkId("a session's ID", event.session_id);
    checkId("an event's ID", event.id);
    let latest = null as Decision | null;
    const timedOut = () =>
      latest
        ? new Undecided(`"${event.id}" is still held: ${latest.message}`, "timeout", latest)
        : new Undecided(
            `no decision on "${event.id}" came in time; is a worker running?`,
            "timeout",
          );
    await this.#bounded(options, timedOut, (transport, signal, extendFrom) => {
      const take = (decision: Decision) => {
        this.observe(decision);
        if (latest && decision.seq <= latest.seq) return false;
        latest = decision;
        options.onDecision?.(decision);
        if (decision.verdict !== "hold") return true;
        extendFrom(decision.expires_at ?? 0);
        return Boolean(options.untilReview) && awaitsApproval(decision);
      };
      return transport.send(event, take, signal);
    });
    if (!latest) throw timedOut();
    return latest;
  }

  /** Record how a call ended. If the wait times out, the result is still sent in the background. */
  report(result: ToolResult): Promise<Decision> {
    const delivery = this.#deliver(result);
    const ended = delivery
      .catch((error: unknown) => {
        const message = `the result of "${result.call_id}" is not recorded: ${rootCause(error)}`;
        process.emitWarning(message, "HandrailWarning");
      })
      .finally(() => this.#results.delete(ended));
    this.#results.add(ended);
    const message = `the result of "${result.call_id}" is not recorded yet`;
    return this.#bounded(
      {},
      () => new Undecided(message, "timeout"),
      () => delivery,
    );
  }

  /** Read a session's past decisions, up to the one that `isLast` names or further. */
  async catchUp(
    sessionId: string,
    fromSeq: number,
    isLast: (decision: Decision) => boolean,
  ): Promise<void> {
    const decisions = await this.#bounded(
      {},
      () => new Undecided(`the past decisions of "${sessionId}" did not come in time`, "timeout"),
      (transport, signal) => transport.history(sessionId, fromSeq, isLast, signal),
    );
    for (const decision of decisions) this.observe(decision);
  }

  async historyEnds(): Promise<boolean> {
    return (await (this.#transport ??= this.#connect(this))).historyEnds;
  }

  async close(): Promise<void> {
    const flush = () => Promise.all(this.#results);
    const late = () => new HandrailError("results are still unsent");
    if (this.#results.size) await Promise.allSettled([this.#bounded({}, late, flush)]);
    this.#closed = true;
    for (const wait of this.#waits) {
      wait.abort(new Undecided("the guard was closed before the decision came", "closed"));
    }
    await (await this.#transport)?.close();
  }

  /** Send the result, and while it is refused for its size, ever less of its output. */
  async #deliver(result: ToolResult): Promise<Decision> {
    const shorter = shortenings(result.output);
    for (let event = result; ;) {
      const output = shorter.shift();
      try {
        const decision = await this.decide(event, { timeoutMs: RESULT_PATIENCE_MS });
        if (decision.reason !== "over_limit" || output === undefined) return decision;
      } catch (error) {
        // A full session has no room for the block, but takes a result that it can accept.
        const code = error instanceof Undecided ? error.code : "";
        if (!["too_large", "session_full"].includes(code) || output === undefined) throw error;
      }
      event = { ...result, id: newId("result"), output };
    }
  }

  /** Do work that ends at the time-out, the caller's signal or the guard's closing. */
  async #bounded<Value>(
    { timeoutMs, signal }: WaitOptions,
    timedOut: () => Error,
    work: (
      transport: Transport,
      signal: AbortSignal,
      extendFrom: (time: number) => void,
    ) => Promise<Value>,
  ): Promise<Value> {
    if (this.#closed) throw new Undecided("this guard is closed", "closed");
    signal?.throwIfAborted();
    const wait = new AbortController();
    let timer: NodeJS.Timeout | undefined;
    const expireIn = (milliseconds: number) => {
      clearTimeout(timer);
      timer = setTimeout(
        () => {
          if (milliseconds > LONGEST_TIMER_MS) expireIn(milliseconds - LONGEST_TIMER_MS);
          else wait.abort(timedOut());
        },
        Math.min(milliseconds, LONGEST_TIMER_MS),
      );
    };
    const extendFrom = (time: number) => {
      if (timeoutMs === undefined) expireIn(Math.max(0, time - Date.now()) + this.#timeoutMs);
    };
    const cancel = () => {
      wait.abort(signal?.reason);
    };
    expireIn(checkedTimeout(timeoutMs ?? this.#timeoutMs));
    signal?.addEventListener("abort", cancel);
    this.#waits.add(wait);
    try {
      return await new Promise<Value>((resolve, reject) => {
        wait.signal.addEventListener("abort", () => {
          reject(wait.signal.reason as Error);
        });
        (this.#transport ??= this.#connect(this))
          .then((transport) => work(transport, wait.signal, extendFrom))
          .then(resolve, reject);
      });
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener("abort", cancel);
      this.#waits.delete(wait);
    }
  }
}

export function checkedTimeout(timeoutMs: number): number {
  if (!(timeoutMs > 0))
    throw new HandrailError(`timeoutMs must be more than 0 (found ${timeoutMs})`);
  return timeoutMs;
}
