// Everything about the chosen event.

import { callPanel } from "./call_panels.js";
import { comparison } from "./comparison.js";
import { h } from "./dom.js";
import { exactInput } from "./exact_input.js";
import { grounds } from "./grounds.js";
import { kindTag, nameOf, standingBadge, titleOf } from "./naming.js";
import { badge, facts, toast } from "./parts.js";
import { exact, prose } from "./visible.js";
import { ago, span } from "./words.js";

const PARENTS_SHOWN = 12;
// The verdict on a rejection is "allow", which would read as if the call had been allowed.
const ORDER_FATES = { block: "Refused, and had no effect", hold: "Not decided yet" };

const section = (title, ...content) => h("section", h("h3", title), content);
const eventLink = (event, choose) =>
  h("button.link", { onclick: () => choose(event.id, true) }, titleOf(event));
const textBlock = (title, text) =>
  text != null &&
  section(
    title,
    h("div.text.quoted", { tabindex: 0, role: "region", "aria-label": title }, prose(text)),
  );

const charged = ({ budget, per, amount, limit, window_ms, approved }) =>
  h(
    "div",
    [h("code", exact(budget)), per && [" for ", exact(per)]],
    `: this call took ${amount}, of ${limit} in any ${span(window_ms)}`,
    approved && ", and reviewers let it pass the limit",
  );

function recoveryPlan(
  { steps = [], last_verified_id, last_verified_text, guardrail, retry_agent_id },
  byId,
  choose,
) {
  const text = [
    ...steps,
    last_verified_text && `\nLast verified text:\n${last_verified_text}`,
    guardrail && `\nGuardrail:\n${guardrail}`,
  ];
  // The steps are written for programs, which know an event by its ID.
  const isNamed = byId.has(last_verified_id) && last_verified_id !== retry_agent_id;
  const link = () => eventLink(byId.get(last_verified_id), choose);
  const worded = (step) =>
    (isNamed ? step.split(JSON.stringify(last_verified_id)) : [step]).map((part, index) => [
      index > 0 && ["“", link(), "”"],
      prose(part),
    ]);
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
      steps.map((step) => h("li", worded(step))),
    ),
    byId.has(last_verified_id) && facts({ "Last verified": link() }),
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
    byId.has(id)
      ? eventLink(byId.get(id), choose)
      : ["An event that never arrived: ", h("code", exact(id))];
  const more = event.parents.length - PARENTS_SHOWN;
  return [
    event.parents.slice(0, PARENTS_SHOWN).map((id) => h("div", link(id))),
    more > 0 && `and ${more} more`,
  ];
}

/** In `viewer`, `live` is false for a trace, which has no ledger. */
export function inspect(session, event, byId, viewer) {
  const { live, choose } = viewer;
  const repairs = session.events.filter(({ repaired_by }) => repaired_by === event.id);
  const { decision } = event;
  const isSentBack = decision.verdict === "block" && !event.repaired_by;
  const recovery = live
    ? (session.freezes.some(({ event_id }) => event_id === event.id) || isSentBack) &&
      decision.recovery
    : event.standing === "first_break" && session.recovery;
  const saidByFinding = decision.findings.some(({ message }) => decision.message.endsWith(message));
  return [
    h(
      "header.line",
      h("h2", exact(nameOf(event))),
      kindTag(event),
      standingBadge(event) ?? badge("good", "Allowed"),
    ),
    event.damaged &&
      h("p.note.danger", "This event’s stored entry does not verify. Do not rely on its content."),
    callPanel(session, event, viewer) ??
      (!saidByFinding && h("p.message", prose(decision.message))),
    facts({
      Rule: !event.quorum && decision.rule && h("code", exact(decision.rule)),
      Budgets: event.charges?.map(charged),
      "Repaired by": byId.has(event.repaired_by) && eventLink(byId.get(event.repaired_by), choose),
      Repairs: repairs.length > 0 && repairs.map((each) => h("div", eventLink(each, choose))),
      Trust: event.trusted === false && "Untrusted: it may be quoted, but grounds no argument.",
    }),
    textBlock("Reviewer’s note", event.order?.note),
    event.standing === "contaminated" &&
      h("p.note.tainted", "It follows a handoff that broke from its evidence."),
    content(session, event, byId, live),
    recovery && recoveryPlan(recovery, byId, choose),
    section(
      "Record",
      facts({
        Decision: live && !event.order && h("code", `${decision.verdict} · ${decision.reason}`),
        Order: event.order && (ORDER_FATES[decision.verdict] ?? "Obeyed"),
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
