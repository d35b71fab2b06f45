/**
 * Where a session stands, from its decisions alone. They may come twice, out of order, or with
 * gaps where another process or an earlier run added to the session.
 */

import type { Decision } from "./decisions.js";

const MOST_PARENTS = 1_000;
const STAGES: unknown[] = ["source", "handoff"];
const RESULTS: unknown[] = ["tool_result", "settle"];

type Brief = Pick<
  Decision,
  "seq" | "event_id" | "event_type" | "event_digest" | "verdict" | "accepted" | "frozen"
>;

export class SessionView {
  /** The highest `seq` seen. */
  seq = -1;
  frozen = false;
  handingOff = false;
  /** What this process knows of the allowed sources and handoffs, by their IDs. */
  readonly stages = new Map<string, { text: string; guardrail?: string; parents?: string[] }>();
  readonly #seen = new Map<number, Brief>();
  #firstUnseen = 0;
  #freeze: Decision | null = null;
  #unfrozenAt = -1;

  observe(decision: Decision): void {
    const { seq, event_id, event_type, event_digest, verdict, accepted, frozen } = decision;
    this.#seen.set(seq, { seq, event_id, event_type, event_digest, verdict, accepted, frozen });
    while (this.#seen.has(this.#firstUnseen)) this.#firstUnseen += 1;
    if (seq > this.seq) [this.seq, this.frozen] = [seq, frozen];
    if (!frozen) this.#unfrozenAt = Math.max(this.#unfrozenAt, seq);
    if (verdict === "freeze" && seq > (this.#freeze?.seq ?? -1)) this.#freeze = decision;
  }

  get firstUnseen(): number {
    return this.#firstUnseen;
  }

  get hasGaps(): boolean {
    return this.#firstUnseen <= this.seq;
  }

  get freeze(): Decision | null {
    return this.#freeze && this.#freeze.seq > this.#unfrozenAt ? this.#freeze : null;
  }

  /** The last verified text, or null if this process has not been given it. */
  get text(): string | null {
    const last = this.#inOrder().findLast((it) => it.accepted && STAGES.includes(it.event_type));
    return (last && this.stages.get(last.event_id)?.text) ?? null;
  }

  get guardrail(): string | null {
    const guardrails = [...this.stages.values()].map((stage) => stage.guardrail);
    return [...new Set(guardrails.filter((each) => each?.trim()))].join("\n") || null;
  }

  /** Whether every decision after this `seq`, up to `last`, has been seen. */
  seenSince(seq: number, last = this.seq): boolean {
    for (let each = seq + 1; each <= last; each++) if (!this.#seen.has(each)) return false;
    return true;
  }

  /** Whether the session was frozen or closed after this `seq`. No reset undoes that. */
  stoppedSince(seq: number): boolean {
    for (let each = seq + 1; each <= this.seq; each++) {
      const later = this.#seen.get(each);
      if (later?.frozen || (later?.accepted && later.event_type === "close")) return true;
    }
    return false;
  }

  firstDecisionOn(eventId: string): Brief | undefined {
    return this.#inOrder().find((each) => each.event_id === eventId);
  }

  /** The parents for a new handoff. With none, the workers link it to all that nothing follows. */
  handoffParents(): string[] | undefined {
    const last = this.#inOrder().findLast((it) => it.accepted && it.event_type === "handoff");
    // A decision does not say what its event follows, so another's handoff may be on a branch.
    if (this.hasGaps || (last && !this.stages.has(last.event_id))) return undefined;
    return this.handoffParentsBefore(this.seq + 1);
  }

  /** The texts and results that no handoff followed. A result does not replace the agent's text. */
  handoffParentsBefore(seq: number): string[] | undefined {
    const open = new Set<string>();
    for (const { event_id: id, event_type: type, ...decision } of this.#inOrder()) {
      if (decision.seq >= seq || !decision.accepted) continue;
      if (type === "handoff") {
        for (const parent of this.stages.get(id)?.parents ?? [...open]) open.delete(parent);
      }
      if (STAGES.includes(type) || RESULTS.includes(type) || decision.verdict === "reuse") {
        open.add(id);
      }
    }
    return open.size && open.size <= MOST_PARENTS ? [...open] : undefined;
  }

  #inOrder(): Brief[] {
    return [...this.#seen.values()].sort((a, b) => a.seq - b.seq);
  }
}
