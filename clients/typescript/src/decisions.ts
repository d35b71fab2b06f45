/** The workers' answers. The fields have the names that they have on the wire. */

import { HandrailError } from "./errors.js";

const VERDICTS = ["allow", "block", "freeze", "reuse", "hold"] as const;

export type Verdict = (typeof VERDICTS)[number];

/** A quotation. `start` and `end` count code points, not UTF-16 units. */
export interface Span {
  event_id: string;
  start: number;
  end: number;
  quote: string;
}

export interface Finding {
  rule: string;
  severity: "low" | "medium" | "high";
  message: string;
  claim: Span | null;
  evidence: Span | null;
}

/** How to go on after drift: reset if it froze, then have the agent retry from the parents. */
export interface Recovery {
  last_verified_id: string | null;
  last_verified_text: string | null;
  rejected_id: string | null;
  rejected_text: string | null;
  guardrail: string | null;
  contaminated: string[];
  retry_agent_id: string | null;
  retry_parents: string[];
  steps: string[];
}

export interface Decision {
  session_id: string;
  event_id: string;
  event_type: string | null;
  /** Empty in a session that has been erased. */
  event_digest: string;
  seq: number;
  entry_hash: string;
  verdict: Verdict;
  /** Whether the run may go on: the verdict is `allow` or `reuse`. */
  accepted: boolean;
  reason: string;
  message: string;
  findings: Finding[];
  frozen: boolean;
  /** Unix milliseconds: a hold's deadline, or the last moment to start an allowed call. */
  expires_at: number | null;
  recovery: Recovery | null;
  result: string | null;
  fence: number | null;
  would_be: { verdict: Verdict; reason: string } | null;
  tool: string | null;
  rule: string | null;
}

const REQUIRED = {
  session_id: "string",
  event_id: "string",
  event_digest: "string",
  seq: "number",
  entry_hash: "string",
  verdict: "string",
  reason: "string",
  message: "string",
  frozen: "boolean",
};

/** A decoded record of any released form, with every field present. An unknown verdict blocks. */
export function decisionOf(record: unknown): Decision {
  const fields = (record ?? {}) as Record<string, unknown>;
  for (const [name, type] of Object.entries(REQUIRED)) {
    if (typeof fields[name] !== type) throw new HandrailError(`a decision needs "${name}"`);
  }
  const given = fields as Partial<Decision> & Pick<Decision, keyof typeof REQUIRED>;
  const verdict = VERDICTS.includes(given.verdict) ? given.verdict : "block";
  return {
    event_type: null,
    findings: [],
    expires_at: null,
    result: null,
    fence: null,
    would_be: null,
    tool: null,
    rule: null,
    ...given,
    verdict,
    accepted: verdict === "allow" || verdict === "reuse",
    recovery: given.recovery ? recoveryOf(given.recovery) : null,
  };
}

export function awaitsApproval(decision: Decision): boolean {
  return decision.verdict === "hold" && decision.reason === "awaiting_approval";
}

function recoveryOf(given: Partial<Recovery>): Recovery {
  return {
    last_verified_id: null,
    last_verified_text: null,
    rejected_id: null,
    rejected_text: null,
    guardrail: null,
    contaminated: [],
    retry_agent_id: null,
    retry_parents: [],
    steps: [],
    ...given,
  };
}
