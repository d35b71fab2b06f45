/** One run of agents. It fills in each event's ID and parents, and waits for the decision. */

import { type Agent, MOST_TRIES, type Run, type Turn, feedbackFor, mayRetry } from "./agents.js";
import { type OnApproval, askWithCallback } from "./approvals.js";
import { Call } from "./call.js";
import { type GuardContext, type WaitOptions, checkedTimeout } from "./context.js";
import type { Decision, Recovery } from "./decisions.js";
import { HandrailError, Refused, Undecided } from "./errors.js";
import { type Handoff, type Source, type ToolCall, eventDigest, newId } from "./events.js";
import { type Arguments, type Input, argumentsOf, canonical } from "./json.js";
import type { SessionView } from "./session-view.js";
import { type CallOptions, type Tool, type Tools, checkTool, keyFrom } from "./tools.js";

/** An earlier event: its decision, or its ID. */
export type Parent = Decision | string;

export interface EventOptions extends WaitOptions {
  /** The same ID with the same content gives the same decision, even after a restart. */
  id?: string;
  parents?: Parent[];
}

export interface SourceOptions extends EventOptions {
  label?: string;
  /** It binds the whole session. */
  guardrail?: string;
  /** A source that is not trusted may be quoted, but grounds no argument. */
  trusted?: boolean;
}

export interface HandoffOptions extends EventOptions {
  /** For a parent's ID, the part of the text that comes from it. */
  claims?: Record<string, string>;
  /** It changes nothing, and gets `block` with its findings and `would_be`. */
  dryRun?: boolean;
}

export interface ProposeOptions extends EventOptions {
  server?: string;
  idempotencyKey?: string;
  dryRun?: boolean;
}

/** How many decisions may have come between a handoff's sending and its own. */
const MOST_OVERTAKING = 100;

/** `guard.session()` makes one. Keep it from the agents: it can declare a source. */
export class Session {
  readonly id: string;
  readonly #context: GuardContext;
  readonly #view: SessionView;
  readonly #tools: ReadonlyMap<string, Tool>;
  readonly #onApproval: OnApproval | undefined;

  /** @internal */
  constructor(
    id: string,
    context: GuardContext,
    tools: ReadonlyMap<string, Tool>,
    onApproval: OnApproval | undefined,
  ) {
    this.id = id;
    this.#context = context;
    this.#view = context.view(id);
    this.#tools = tools;
    this.#onApproval = onApproval;
  }

  /** As of the last decision that this guard has seen. */
  get frozen(): boolean {
    return this.#view.frozen;
  }

  /** The decision that froze the session, which `reviewer.reset` takes. */
  get freeze(): Decision | null {
    return this.#view.freeze;
  }

  get recovery(): Recovery | null {
    return this.freeze?.recovery ?? null;
  }

  /** The last verified source or handoff, if it was sent or repeated through this guard. */
  get text(): string | null {
    return this.#view.text;
  }

  /** Bring `frozen`, `freeze` and `recovery` up to date, as after a restart. */
  async refresh(): Promise<void> {
    if (await this.#context.historyEnds()) {
      await this.#context.catchUp(this.id, this.#view.firstUnseen, () => false);
      return;
    }
    // The HTTP API's stream never ends, so a dry run finds the present.
    await this.#context.decide({
      ...this.#common("refresh", {}),
      type: "handoff",
      agent_id: "refresh",
      text: "",
      dry_run: true,
    });
    await this.#fillGaps();
  }

  /** Declare a prompt or a document. */
  async source(text: string, options: SourceOptions = {}): Promise<Decision> {
    const { label, guardrail, trusted, parents = [] } = options;
    const common = this.#common("source", { ...options, parents });
    return this.#stage({ ...common, type: "source", text, label, guardrail, trusted }, options);
  }

  /** Check what an agent hands on. A refusal is a decision, and not an error. */
  handoff(agentId: string, text: string, options: HandoffOptions = {}): Promise<Decision> {
    const send = () => this.#handoff(agentId, text, options);
    return options.dryRun ? send() : this.#oneHandoff(send);
  }

  /** Give an agent the last verified text and its tools, and check what it returns. */
  runAgent(agentId: string, agent: Agent): Promise<Decision> {
    return this.#oneHandoff(async () => {
      let turn = await this.#firstTurn(agentId);
      for (;;) {
        const text: unknown = await agent(turn);
        if (typeof text !== "string") {
          throw new HandrailError(`"${agentId}" must return text, not ${typeof text}`);
        }
        const decision = await this.#handoff(agentId, text, {});
        if (!mayRetry(decision) || turn.attempt >= MOST_TRIES) return decision;
        turn = {
          ...turn,
          attempt: turn.attempt + 1,
          feedback: feedbackFor(decision),
          findings: decision.findings,
          rejectedText: text,
        };
      }
    });
  }

  /** Run agents in turn, until one's handoff is refused. */
  async runSequence(agents: Record<string, Agent> | Iterable<[string, Agent]>): Promise<Run> {
    const decisions: Decision[] = [];
    let stoppedBy = null;
    for (const [agentId, agent] of Symbol.iterator in agents ? agents : Object.entries(agents)) {
      const decision = await this.runAgent(agentId, agent);
      decisions.push(decision);
      if (!decision.accepted) {
        stoppedBy = agentId;
        break;
      }
    }
    return { completed: stoppedBy === null, text: this.text ?? "", decisions, stoppedBy };
  }

  /** The restricted client to give to one agent. */
  tools(agentId: string): Tools {
    const named = (name: string) => {
      const tool = this.#tools.get(name);
      if (!tool) throw new HandrailError(`no tool named "${name}" is registered`);
      return tool;
    };
    return {
      names: [...this.#tools.keys()],
      call: async (name, input = {}, options) =>
        this.callTool(agentId, named(name), input, options),
      check: async (name, input = {}) => {
        const { server, idempotencyKey: rule } = named(name);
        const idempotencyKey = rule && keyFrom(rule, argumentsOf(input));
        const options = { server, idempotencyKey, dryRun: true };
        return (await this.propose(agentId, name, input, options)).decision;
      },
    };
  }

  /** Ask, wait for any reviewer, run the tool on a copy of the input, and record its result. */
  async callTool<Args, Result>(
    agentId: string,
    tool: Tool<Args, Result>,
    input: Input,
    options: CallOptions = {},
  ): Promise<Awaited<Result>> {
    checkTool(tool.name, tool.execute);
    const { server, idempotencyKey: rule } = tool;
    const { signal, timeoutMs } = options;
    const copy = argumentsOf(input);
    const idempotencyKey = rule === undefined ? options.idempotencyKey : keyFrom(rule, copy);
    const event = this.#callEvent(agentId, tool.name, copy, { server, idempotencyKey });
    const call = new Call(this.#context, { ...event, run_by: "caller" }, copy, false);
    await this.#ask(call, { signal, timeoutMs }, false, true);
    return call.run(
      (given) => tool.execute(given as Args, { decision: call.decision, idempotencyKey, signal }),
      { signal },
    );
  }

  /** Ask to run a tool yourself. It returns when the decision is final or is up to a reviewer. */
  async propose<Args extends object = Arguments>(
    agentId: string,
    tool: string,
    input: Args | string = "{}",
    options: ProposeOptions = {},
  ): Promise<Call<Args>> {
    const copy = argumentsOf(input);
    const call = new Call(
      this.#context,
      this.#callEvent(agentId, tool, copy, options),
      copy,
      false,
    );
    // A host that named the call can come back for it.
    await this.#ask(call, options, true, options.id === undefined);
    return call as Call<Args>;
  }

  /** A call that this or another process proposed, from its stored `call.event`. */
  async pickUp<Args = Arguments>(event: ToolCall, options: WaitOptions = {}): Promise<Call<Args>> {
    if ((event.type as string) !== "tool_call" || event.session_id !== this.id) {
      throw new HandrailError(`pickUp needs the \`event\` of a call in session "${this.id}"`);
    }
    if (event.run_by) throw new HandrailError("only the code that asked for this call may run it");
    const copy = argumentsOf(event.input);
    const call = new Call<Args>(this.#context, { ...event, input: canonical(copy) }, copy, true);
    await call.ask({ ...options, untilReview: true });
    return call;
  }

  /** End the session for good. */
  close(options: WaitOptions = {}): Promise<Decision> {
    return this.#context.decide({ ...this.#common("close", {}), type: "close" }, options);
  }

  #common(kind: string, { id = newId(kind), parents }: EventOptions) {
    const ids = parents?.map((parent) => (typeof parent === "string" ? parent : parent.event_id));
    return { session_id: this.id, id, parents: ids };
  }

  #callEvent(agentId: string, tool: string, input: Arguments, options: ProposeOptions): ToolCall {
    return {
      ...this.#common("call", options),
      type: "tool_call",
      agent_id: agentId,
      tool,
      input: canonical(input),
      server: options.server,
      idempotency_key: options.idempotencyKey,
      dry_run: options.dryRun,
    };
  }

  async #ask(call: Call, wait: WaitOptions, untilReview: boolean, giveUp: boolean): Promise<void> {
    // These would fail before the call is sent, and then there is nothing to give up.
    wait.signal?.throwIfAborted();
    if (wait.timeoutMs !== undefined) checkedTimeout(wait.timeoutMs);
    try {
      // Whoever proposes a call is handed it while it is held, and needs no callback.
      const onApproval = untilReview ? undefined : this.#onApproval;
      await askWithCallback(this.#context, call, onApproval, { ...wait, untilReview });
    } catch (error) {
      if (giveUp) await call.giveUpAfter(error);
      throw error;
    }
  }

  async #stage(event: Source | Handoff, options: WaitOptions): Promise<Decision> {
    const decision = await this.#context.decide(event, options);
    if (decision.accepted) {
      const guardrail = event.type === "source" ? event.guardrail : undefined;
      const parents = event.parents?.length ? event.parents : undefined;
      this.#view.stages.set(event.id, { text: event.text, guardrail, parents });
    }
    return decision;
  }

  async #handoff(agentId: string, text: string, options: HandoffOptions): Promise<Decision> {
    const claims = options.claims && { ...options.claims };
    const event: Handoff = {
      ...this.#common("handoff", options),
      type: "handoff",
      agent_id: agentId,
      text,
      claims,
      dry_run: options.dryRun,
    };
    if (options.parents) return this.#stage(event, options);
    const claimed = Object.keys(claims ?? {});
    const following = (parents: string[] | undefined): Handoff => ({
      ...event,
      parents: parents && [...new Set([...parents, ...claimed])].filter((id) => id !== event.id),
    });
    await this.#fillGaps();
    const repeat = options.id === undefined ? undefined : this.#asFirstSent(event.id, following);
    try {
      return await this.#stage(repeat ?? following(this.#view.handoffParents()), options);
    } catch (error) {
      if (!(error instanceof Undecided && error.code === "id_conflict")) throw error;
      if (this.#view.firstDecisionOn(event.id) && !this.#view.hasGaps) throw error;
      await this.#context.catchUp(this.id, 0, (past) => past.event_id === event.id);
      const first = this.#asFirstSent(event.id, following);
      if (!first) throw error;
      return this.#stage(first, options);
    }
  }

  /** A repeat must name the parents that were filled in at first. Its digest tells which. */
  #asFirstSent(id: string, following: (parents: string[] | undefined) => Handoff) {
    const first = this.#view.firstDecisionOn(id);
    if (!first) return undefined;
    const matching = (event: Handoff) =>
      eventDigest(event) === first.event_digest ? event : undefined;
    let found = matching(following(undefined));
    for (let seq = first.seq; !found && seq > Math.max(0, first.seq - MOST_OVERTAKING); seq--) {
      found = matching(following(this.#view.handoffParentsBefore(seq)));
    }
    return found;
  }

  async #oneHandoff(work: () => Promise<Decision>): Promise<Decision> {
    if (this.#view.handingOff) {
      throw new HandrailError(
        `another handoff is under way in "${this.id}"; wait for its decision`,
      );
    }
    this.#view.handingOff = true;
    try {
      return await work();
    } finally {
      this.#view.handingOff = false;
    }
  }

  async #firstTurn(agentId: string): Promise<Turn> {
    // The reset may have gone through another guard, and over HTTP nothing tells this one.
    if (this.frozen) await this.refresh();
    else await this.#fillGaps();
    const { freeze, text, guardrail } = this.#view;
    if (freeze) {
      const message = `"${agentId}" may not run while the session is frozen: ${freeze.message}`;
      throw new Refused(message, freeze);
    }
    if (text === null) {
      throw new HandrailError(
        "an agent needs the last verified text: call session.source first, or, after a restart, " +
          "repeat the last source or handoff with its `id`",
      );
    }
    const tools = this.tools(agentId);
    const repair = { attempt: 1, feedback: null, findings: [], rejectedText: null };
    return { sessionId: this.id, agentId, text, guardrail, tools, ...repair };
  }

  async #fillGaps(): Promise<void> {
    const { hasGaps, firstUnseen, seq: latest } = this.#view;
    if (hasGaps) await this.#context.catchUp(this.id, firstUnseen, ({ seq }) => seq >= latest);
  }
}
