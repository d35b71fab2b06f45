// What an event is called, and how its standing is shown.

import { h } from "./dom.js";
import { badge } from "./parts.js";
import { exact, opening, plain } from "./visible.js";

const TITLE_CHARACTERS = 48;
const KINDS = {
  tool_call: "call",
  tool_result: "result",
  tool_start: "start",
  settle: "settlement",
  erase: "erasure",
};
const STANDINGS = {
  first_break: ["danger", "First break"],
  break: ["danger", "Break"],
  contaminated: ["tainted", "Contaminated"],
  unchecked: ["warning", "Unchecked"],
};
const STATUSES = {
  awaiting_approval: ["warning", "Needs approval"],
  given_up: ["neutral", "Given up"],
  expired: ["neutral", "Expired"],
  in_doubt: ["danger", "In doubt"],
};
const ENDINGS = {
  failed: ["neutral", "Failed"],
  not_run: ["neutral", "Not run"],
  unknown: ["warning", "Outcome unknown"],
};
const REFUSALS = {
  rejected: ["danger", "Rejected"],
  approval_timeout: ["neutral", "Expired"],
  abandoned: ["neutral", "Given up"],
  dry_run: ["neutral", "Dry run"],
};
const ORDERS = {
  approve: ["good", "Approves"],
  reject: ["danger", "Rejects"],
  freeze: ["danger", "Froze"],
  reset: ["accent", "Reset"],
  settle: ["accent", "Settled"],
  erase: ["neutral", "Erased"],
};
const WOULD = { block: "Would block", freeze: "Would freeze", hold: "Would hold" };

export function kindOf({ type, order }) {
  if (type !== "approval") return KINDS[type] ?? type;
  return { approve: "approval", reject: "rejection" }[order?.action] ?? "order";
}

export function nameOf(event) {
  const kind = kindOf(event);
  const name = event.label || event.tool || event.agent_id || event.reviewers?.join(", ");
  return name || (event.order ? "Unknown signer" : kind[0].toUpperCase() + kind.slice(1));
}

export const wordsOf = (event) => event.text ?? event.decision.message;

function openingWords(event) {
  const words = Array.from(
    wordsOf(event)
      .slice(0, 4 * TITLE_CHARACTERS)
      .replace(/\s+/g, " "),
  );
  return words.slice(0, TITLE_CHARACTERS).join("") + (words.length > TITLE_CHARACTERS ? "…" : "");
}

/** Its name and opening words, to tell it from the same agent's other events. */
export const titleOf = (event) => [exact(nameOf(event)), ": ", opening(openingWords(event))];
export const plainTitleOf = (event) => plain(`${nameOf(event)}: ${openingWords(event)}`);

/** Nothing where the name says it already. */
export const kindTag = (event, kind = kindOf(event)) =>
  nameOf(event).toLowerCase() !== kind && h("span.kind", kind);

/** The first that applies. */
function standingOf({ standing, decision, status, ending, order, ...event }) {
  const { verdict, reason, would_be, findings } = decision;
  if (reason === "drift" && verdict === "block")
    return event.repaired_by ? ["accent", "Sent back, repaired"] : ["warning", "Sent back"];
  if (status in STATUSES) return STATUSES[status];
  if (standing in STANDINGS) return STANDINGS[standing];
  if (verdict === "hold") return ["warning", "Held"];
  if (verdict === "block") return REFUSALS[reason] ?? ["neutral", order ? "Refused" : "Blocked"];
  if (order) return ORDERS[order.action];
  // Only its erased token said whether it was an approval or a rejection.
  if (event.type === "approval") return ["neutral", "Signed"];
  if (would_be?.verdict in WOULD) return ["neutral", WOULD[would_be.verdict]];
  if (verdict === "reuse") return ["accent", "Reused"];
  if (ending in ENDINGS) return ENDINGS[ending];
  if (event.type === "tool_call" && event.reviewers) return ["good", "Approved"];
  if (event.is_error) return ["neutral", "Error"];
  if (event.trusted === false) return ["warning", "Untrusted"];
  return findings.length ? ["warning", "Note"] : null;
}

/** Nothing for an event that is simply in order, so that the others stand out. */
export function standingBadge(event) {
  const standing = event.damaged ? ["danger", "Damaged"] : standingOf(event);
  return standing && badge(...standing);
}

/** The class that colours an event's dot. */
export function dotOf({ damaged, status, order, standing }) {
  if (damaged || status === "in_doubt") return "break";
  return standing === "verified" && order?.action === "reject" ? "refused" : standing;
}
