/** All that an agent is given, and how it gets to correct a handoff that drifted. */

import type { Decision, Finding } from "./decisions.js";
import type { Tools } from "./tools.js";

export interface Turn {
  sessionId: string;
  agentId: string;
  /** The last verified source or handoff. */
  text: string;
  guardrail: string | null;
  tools: Tools;
  attempt: number;
  /** From the second attempt on: what was wrong with `rejectedText`, written for the model. */
  feedback: string | null;
  findings: Finding[];
  rejectedText: string | null;
}

/** Takes a turn, and returns the text that it hands on. */
export type Agent = (turn: Turn) => string | Promise<string>;

/** How a sequence of agents ended. */
export interface Run {
  completed: boolean;
  /** The last verified text. */
  text: string;
  decisions: Decision[];
  /** The agent whose handoff was refused. */
  stoppedBy: string | null;
}

/**
 * The policy normally ends the tries with a freeze. But an allowed handoff by the same agent, in a
 * parallel branch, clears its count, and a model must not be asked for ever.
 */
export const MOST_TRIES = 25;

export function mayRetry(decision: Decision): boolean {
  return decision.verdict === "block" && decision.reason === "drift";
}

export function feedbackFor({ findings, message, recovery }: Decision): string {
  const messages = findings.length ? findings.map((finding) => finding.message) : [message];
  return [
    "Handrail did not pass on your last message, because it departs from the evidence:",
    ...[...new Set(messages)].map((each) => `- ${each}`),
    "Write it again, corrected. State only what the sources and the tools' results show. Do not " +
      "repeat a tool call that has already returned a result.",
    ...(recovery?.guardrail ? [`This still holds: ${recovery.guardrail}`] : []),
  ].join("\n");
}
