// What an event is called, and how its standing is shown.

import { h } from "./dom.js";
import { badge } from "./parts.js";

const KINDS = { tool_call: "call", tool_result: "result", tool_start: "start" };

export const kindOf = (event) => KINDS[event.type] ?? event.type;

export function nameOf(event) {
  if (event.type === "source") return event.label || "Source";
  if (event.type === "close") return "Close";
  return event.label || event.tool || event.agent_id || event.reviewers?.join(", ") || event.id;
}

/** Nothing where the name says it already. */
export const kindTag = (event, kind = kindOf(event)) =>
  nameOf(event).toLowerCase() !== kind && h("span.kind", kind);

/** Nothing for an event that is simply in order, so that the others stand out. */
export function standingBadge({ standing, decision, quorum, reviewers, type, is_error }) {
  if (standing === "first_break") return badge("danger", "First break");
  if (standing === "break") return badge("danger", "Break");
  if (standing === "contaminated") return badge("tainted", "Contaminated");
  if (standing === "unchecked") return badge("warning", "Unchecked");
  if (standing === "held") return badge("warning", quorum ? "Needs approval" : "Held");
  if (decision.verdict === "freeze") return badge("danger", "Froze");
  if (decision.reason === "dry_run") return badge("neutral", "Dry run");
  if (standing === "refused")
    return badge("neutral", decision.would_be ? "Would block" : "Blocked");
  if (decision.verdict === "reuse") return badge("accent", "Reused");
  if (type === "tool_call" && reviewers) return badge("good", "Approved");
  if (is_error) return badge("neutral", "Error");
  return decision.findings.length ? badge("warning", "Note") : null;
}
