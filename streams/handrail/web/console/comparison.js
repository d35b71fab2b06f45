// A handoff beside its evidence, with each finding's spans marked on both sides.

import { ancestorsOf, evidenceText } from "./ancestry.js";
import { h, refill } from "./dom.js";
import { labelButtons } from "./labelling.js";
import { kindOf, nameOf } from "./naming.js";
import { badge } from "./parts.js";
import { exact, marked, prose, quotes } from "./visible.js";

const TONES = { high: "danger", medium: "warning", low: "neutral" };

// A span names an event, and may quote either its text or its guardrail.
function documentQuoted(span, byId) {
  const event = byId.get(span.event_id);
  const text = event && [evidenceText(event), event.guardrail, event.text].find((text) => text != null && quotes(text, span));
  return event && text != null && { event, text, kind: text === event.guardrail ? "guardrail" : kindOf(event) };
}

function nearestDocument(handoff, byId) {
  const event = ancestorsOf(handoff, byId).find((ancestor) => evidenceText(ancestor) != null);
  return event && { event, text: evidenceText(event), kind: kindOf(event) };
}

function pane(side, { event, text, kind }, spans) {
  const own = spans.filter((span) => span.event_id === event.id && quotes(text, span));
  const body = h("div.text", { tabindex: 0, role: "region", "aria-label": side }, marked(text, own));
  requestAnimationFrame(() => {
    const mark = body.querySelector("mark.current");
    if (mark) body.scrollTop = mark.offsetTop - body.clientHeight / 3;
  });
  return h(`div.pane.${side}`, h("h4", exact(nameOf(event)), h("span.kind", kind)), body);
}

export function comparison(session, handoff, byId, live) {
  const { findings } = handoff.decision;
  const panes = h("div.panes");
  const buttons = findings.map((finding, index) =>
    h(
      "button.finding",
      { "data-key": `finding-${index}`, onclick: () => show(index) },
      h("span.line", badge(TONES[finding.severity], finding.severity), h("code", exact(finding.rule))),
      h("span", prose(finding.message)),
    ),
  );

  function show(chosen) {
    buttons.forEach((button, index) => button.setAttribute("aria-pressed", String(index === chosen)));
    const spans = (side) => findings.flatMap((finding, index) => (finding[side] ? { ...finding[side], current: index === chosen } : []));
    const quoted = findings[chosen]?.evidence;
    const evidence = (quoted && documentQuoted(quoted, byId)) || nearestDocument(handoff, byId);
    refill(
      panes,
      evidence && pane("evidence", evidence, spans("evidence")),
      pane("claim", { event: handoff, text: handoff.text, kind: "handoff" }, spans("claim")),
    );
  }

  show(0);
  const labels = labelButtons(session, handoff, live);
  return [
    panes,
    findings.length > 0 && h("section", h("h3", "Findings"), h("ul.findings", buttons.map((button, index) => h("li", button, labels[index])))),
  ];
}
