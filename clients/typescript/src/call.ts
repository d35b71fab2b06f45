/**
 * One tool call, from its proposal to its result. The rules that this module keeps:
 *
 * 1. A tool runs only after `start`, which succeeds once, on an unexpired `allow`.
 * 2. Where another process could also start the call, a `tool_start` event settles which one does.
 * 3. A key is freed only when the tool is known not to have acted.
 * 4. A call that was allowed gets a result even if its caller has gone.
 */

import type { DecideOptions, GuardContext, WaitOptions } from "./context.js";
import type { Decision } from "./decisions.js";
import { HandrailError, Refused, Undecided } from "./errors.js";
import { type ToolCall, newId } from "./events.js";
import { type Arguments, argumentsOf } from "./json.js";
import { described, isWhole, outputOf, valueOf } from "./outputs.js";
import type { SessionView } from "./session-view.js";
import { isOutcomeUnknown } from "./unknown-outcomes.js";

export interface Ending {
  /** It failed and did not act, so its key is freed. */
  isError?: boolean;
  /** It may have acted, so its key stays taken, in doubt. */
  outcomeUnknown?: boolean;
  /** The request never reached the tool. */
  notRun?: boolean;
}

const GIVEN_UP = "its caller gave it up";

/** A tool call that has been proposed. `session.propose` and `session.pickUp` make one. */
export class Call<Args = Arguments> {
  /** Plain JSON. Store it, and give it to `session.pickUp` after a restart. */
  readonly event: Readonly<ToolCall>;
  readonly #context: GuardContext;
  readonly #view: SessionView;
  readonly #arguments: Arguments;
  readonly #pickedUp: boolean;
  #decision: Decision | undefined;
  #taken = false;
  #startId: string | undefined;
  #startedAt: number | undefined;

  /** @internal */
  constructor(context: GuardContext, event: ToolCall, input: Arguments, pickedUp: boolean) {
    this.event = Object.freeze(event);
    this.#context = context;
    this.#view = context.view(event.session_id);
    this.#arguments = input;
    this.#pickedUp = pickedUp;
  }

  get id(): string {
    return this.event.id;
  }

  /** The latest decision that `propose`, `pickUp` or `wait` has brought. */
  get decision(): Decision {
    if (!this.#decision) throw new HandrailError(`"${this.id}" has no decision yet`);
    return this.#decision;
  }

  get held(): boolean {
    return this.decision.verdict === "hold";
  }

  /** A copy of the arguments that were asked about. Run the tool on this. */
  get input(): Args {
    return argumentsOf(this.#arguments) as Args;
  }

  /** The final decision. After a time-out the call is still open: wait on, or abandon it. */
  async wait(options: WaitOptions = {}): Promise<Decision> {
    return this.#decision && !this.held ? this.#decision : this.ask(options);
  }

  /** Wait for the decision, and take the one right to run the tool. Throws `Refused`. */
  async start(options: WaitOptions = {}): Promise<void> {
    const allow = await this.wait(options);
    if (allow.verdict !== "allow") throw this.#refused(allow.message);
    if (this.#taken) throw this.#refused("it has already been started or given up");
    this.#taken = true;
    let start: Decision | undefined;
    try {
      if (!this.event.run_by) start = await this.#sendStart(options);
      const latest = this.#view.seq;
      if ((start?.accepted ?? true) && !this.#view.seenSince(allow.seq)) {
        // A freeze, and even its reset, may lie between the allow and now.
        await this.#context.catchUp(allow.session_id, allow.seq + 1, ({ seq }) => seq >= latest);
      }
      options.signal?.throwIfAborted();
      if (start?.accepted === false) throw this.#refused(start.message, start);
      this.#checkStillAllowed(allow, latest);
    } catch (error) {
      const takenByAnother = ["already_started", "result_recorded"].includes(start?.reason ?? "");
      if (!takenByAnother) await this.#sendNotRun(error);
      throw error;
    }
    this.#startedAt = performance.now();
  }

  /** Record how the tool ended. An error frees its key, unless the outcome is unknown. */
  async report(output: string, ending: Ending = {}): Promise<Decision> {
    if (typeof output !== "string") throw new HandrailError("an output must be text");
    if (ending.outcomeUnknown && ending.notRun) {
      throw new HandrailError("a call that did not run has a known outcome");
    }
    if (this.decision.verdict !== "allow") {
      throw this.#refused("it was not allowed, so it can have no result");
    }
    if (this.#startedAt === undefined && !this.#pickedUp) {
      throw new HandrailError("call start() before the tool runs, and report() after it");
    }
    return this.#sendResult(output, ending);
  }

  /** Promise never to run the tool. It leaves the reviewers' queue, and frees its key. */
  async abandon(): Promise<void> {
    if (this.#mayGiveUp) await this.#sendResult(`not run: ${GIVEN_UP}`, { notRun: true });
  }

  /**
   * Wait, run the tool if that is allowed, record its result and return it. A `reuse` gives the
   * stored result instead. If the wait fails, the call is given up.
   */
  async run<Result>(
    tool: (input: Args) => Result,
    options: WaitOptions = {},
  ): Promise<Awaited<Result>> {
    try {
      const decision = await this.wait(options);
      if (decision.verdict === "reuse") return valueOf(decision.result ?? "") as Awaited<Result>;
      await this.start(options);
    } catch (error) {
      await this.giveUpAfter(error);
      throw error;
    }
    let value: Awaited<Result>;
    try {
      value = await tool(this.input);
    } catch (error) {
      // A tool that is cancelled throws the signal's reason, which may be anything.
      const outcomeUnknown = isOutcomeUnknown(error) || options.signal?.aborted;
      await quietly(this.#sendResult(described(error), { isError: true, outcomeUnknown }));
      throw error;
    }
    const output = outputOf(value);
    await quietly(this.#sendResult(output, {}));
    // Under a key the first caller gets what later ones will, so a retry changes nothing.
    const keyed = this.event.idempotency_key !== undefined;
    return keyed && isWhole(output) ? (valueOf(output) as Awaited<Result>) : value;
  }

  /** @internal */
  async ask(options: DecideOptions): Promise<Decision> {
    await this.#context.decide(this.event, {
      ...options,
      onDecision: (decision) => {
        if (decision.seq > (this.#decision?.seq ?? -1)) this.#decision = decision;
        options.onDecision?.(decision);
      },
    });
    return this.decision;
  }

  /** @internal */
  async giveUpAfter(error: unknown): Promise<void> {
    // With any other code, the call was never taken in, or its ID is another call's.
    const refused = error instanceof Undecided && error.code !== "timeout";
    if (this.#mayGiveUp && (this.#decision ?? !refused)) await this.#sendNotRun(error);
  }

  get #mayGiveUp(): boolean {
    return !this.#taken && ["allow", "hold", undefined].includes(this.#decision?.verdict);
  }

  #checkStillAllowed(allow: Decision, latestSeq: number): void {
    if (this.#view.stoppedSince(allow.seq)) {
      throw this.#refused("the session was frozen or closed after it was allowed");
    }
    if (!this.#view.seenSince(allow.seq, latestSeq)) {
      throw this.#refused("the decisions since its allow cannot be read; propose it again");
    }
    if ((allow.expires_at ?? 0) <= Date.now()) {
      throw this.#refused("its allow has expired; propose it again");
    }
  }

  #sendStart(options: WaitOptions): Promise<Decision> {
    const id = (this.#startId = newId("start"));
    const { session_id } = this.event;
    return this.#context.decide({ type: "tool_start", session_id, id, call_id: this.id }, options);
  }

  async #sendNotRun(cause: unknown): Promise<void> {
    const why = cause instanceof Refused ? cause.message : GIVEN_UP;
    const sent = quietly(this.#sendResult(`not run: ${why}`, { notRun: true }));
    // A caller that has timed out or been cancelled must not be made to wait again.
    if (cause instanceof Refused) await sent;
  }

  #sendResult(output: string, { isError, outcomeUnknown, notRun }: Ending): Promise<Decision> {
    this.#taken = true;
    const startedAt = this.#startedAt;
    return this.#context.report({
      type: "tool_result",
      session_id: this.event.session_id,
      id: newId("result"),
      call_id: this.id,
      // The workers take `not_run` only if nobody has started the call, or this very start has.
      parents: notRun && this.#startId ? [this.#startId] : undefined,
      output: output.toWellFormed(),
      is_error: [isError, outcomeUnknown, notRun].some(Boolean),
      outcome_unknown: Boolean(outcomeUnknown),
      not_run: Boolean(notRun),
      duration_ms: startedAt === undefined ? undefined : Math.round(performance.now() - startedAt),
    });
  }

  #refused(cause: string, decision = this.decision): Refused {
    return new Refused(`"${this.event.tool}" may not run: ${cause}`, decision);
  }
}

/** To throw after a tool has run would invite a second run. The context warns of a lost result. */
async function quietly(recording: Promise<Decision>): Promise<void> {
  await Promise.allSettled([recording]);
}
