// Everything about the chosen event.

import { comparison } from "./comparison.js";
import { h } from "./dom.js";
import { exactInput } from "./exact_input.js";
import { grounds } from "./grounds.js";
import { kindTag, nameOf, standingBadge } from "./naming.js";
import { badge, facts, toast } from "./parts.js";
import { exact, prose } from "./visible.js";
import { ago, deadline } from "./words.js";

const PARENTS_SHOWN = 12;

const section = (title, ...content) => h("section", h("h3", title), content);
const eventLink = (event, choose) =>
  h("button.link", { onclick: () => choose(event.id, true) }, exact(nameOf(event)));
const textBlock = (title, text) =>
  text != null &&
  section(
    title,
    h("div.text.quoted", { tabindex: 0, role: "region", "aria-label": title }, prose(text)),
  );

function approval(call, review) {
  const { needed, approved_by } = call.quorum;
  const button = (selector, action, text) =>
    h(selector, { "data-key": action, onclick: () => review(call, action) }, text);
  return h(
    "div.callout.warning",
    h(
      "p",
      h(
        "strong",
        needed === 1 ? "Waiting for approval" : `${approved_by.length} of ${needed} approvals`,
      ),
      approved_by.length > 0 && [" (", exact(approved_by.join(", ")), ")"],
      " · ",
      deadline(call.decision.expires_at),
      h(
        "span.reason",
        "Asked by ",
        exact(call.agent_id),
        call.side_effect && ". It has a side effect.",
      ),
    ),
    review &&
      h(
        "div.actions",
        button("button", "reject", "Reject…"),
        button("button.primary", "approve", "Approve…"),
      ),
  );
}

function recoveryPlan(
  { steps = [], last_verified_id, last_verified_text, guardrail },
  byId,
  choose,
) {
  const text = [
    ...steps,
    last_verified_text && `\nLast verified text:\n${last_verified_text}`,
    guardrail && `\nGuardrail:\n${guardrail}`,
  ];
  const copy = () =>
    navigator.clipboard
      .writeText(text.filter(Boolean).join("\n"))
      .then(() => toast("Copied the recovery plan."));
  return h(
    "section",
    h(
      "h3",
      "Recovery",
      navigator.clipboard && h("button.quiet", { "data-key": "copy", onclick: copy }, "Copy"),
    ),
    h(
      "ol.steps",
      steps.map((step) => h("li", prose(step))),
    ),
    byId.has(last_verified_id) &&
      facts({ "Last verified": eventLink(byId.get(last_verified_id), choose) }),
  );
}

function content(session, event, byId, live) {
  if (event.text == null) return null;
  if (event.type === "handoff") return comparison(session, event, byId, live);
  if (event.type === "tool_call")
    return [
      section("Input", exactInput(event)),
      event.quorum && grounds(session, event, byId),
      textBlock("Reused result", event.decision.result),
    ];
  return [
    textBlock(event.type === "source" ? "Text" : "Output", event.text),
    textBlock("Guardrail", event.guardrail),
  ];
}

function parentLinks(event, byId, choose) {
  const link = (id) =>
    byId.has(id) ? eventLink(byId.get(id), choose) : [exact(id), " (never arrived)"];
  const more = event.parents.length - PARENTS_SHOWN;
  return [
    event.parents.slice(0, PARENTS_SHOWN).map((id, index) => [index > 0 && ", ", link(id)]),
    more > 0 && ` and ${more} more`,
  ];
}

/** `live` is false for a trace, which has no ledger. `review` is null unless the caller may sign. */
export function inspect(session, event, { live, choose, review }) {
  const byId = new Map(session.events.map((each) => [each.id, each]));
  const { decision } = event;
  const recovery = live
    ? session.freeze?.event_id === event.id && decision.recovery
    : event.standing === "first_break" && session.recovery;
  const saidByFinding = decision.findings.some(({ message }) => decision.message.endsWith(message));
  return [
    h(
      "header.line",
      h("h2", exact(nameOf(event))),
      kindTag(event),
      standingBadge(event) ?? badge("good", "Allowed"),
    ),
    event.quorum
      ? approval(event, review)
      : !saidByFinding && h("p.message", prose(decision.message)),
    event.standing === "contaminated" &&
      h("p.note.tainted", "It follows a handoff that broke from its evidence."),
    content(session, event, byId, live),
    recovery && recoveryPlan(recovery, byId, choose),
    section(
      "Record",
      facts({
        Decision: live && h("code", `${decision.verdict} · ${decision.reason}`),
        Event: h("code", exact(event.id)),
        Agent: event.type === "tool_call" && event.agent_id && exact(event.agent_id),
        Server: event.server && exact(event.server),
        "Side effect": event.side_effect && "Yes",
        "Idempotency key": event.idempotency_key && h("code", exact(event.idempotency_key)),
        "Signed by": event.reviewers && exact(event.reviewers.join(", ")),
        Follows: event.parents.length > 0 && parentLinks(event, byId, choose),
        Received: live && ago(event.time),
        "Entry hash": live && h("code", decision.entry_hash),
      }),
    ),
  ];
}
