// A handoff beside its evidence, with each finding's spans marked on both sides.

import { ancestorsOf, evidenceBehind, evidenceText } from "./ancestry.js";
import { h, refill } from "./dom.js";
import { labelButtons } from "./labelling.js";
import { kindOf, kindTag, nameOf, plainTitleOf } from "./naming.js";
import { badge } from "./parts.js";
import { exact, marked, plain, prose, quotes } from "./visible.js";

const CHOICES = 50;
const TONES = { high: "danger", medium: "warning", low: "neutral" };

// A span names an event, and may quote either its text or its guardrail.
function documentQuoted(span, byId) {
  const event = byId.get(span.event_id);
  const text =
    event &&
    [evidenceText(event), event.guardrail, event.text].find(
      (text) => text != null && quotes(text, span),
    );
  return (
    event &&
    text != null && { event, text, kind: text === event.guardrail ? "guardrail" : kindOf(event) }
  );
}

function documentsBehind(handoff, session, byId) {
  const behind = new Set([
    ...ancestorsOf(handoff, byId),
    ...evidenceBehind(handoff, session.events),
  ]);
  const worded = [...behind].filter(evidenceText).slice(0, CHOICES);
  return worded.map((event) => ({ event, text: evidenceText(event), kind: kindOf(event) }));
}

export function pane(side, { event, text, kind }, spans, control) {
  const body = h(
    "div.text",
    { tabindex: 0, role: "region", "aria-label": `${plain(nameOf(event))}, ${kind}` },
    marked(text, spans),
  );
  requestAnimationFrame(() => {
    const mark = body.querySelector("mark.current");
    if (mark) body.scrollTop = mark.offsetTop - body.clientHeight / 3;
  });
  return h(
    `div.pane.${side}`,
    h("div.heading", h("h3", exact(nameOf(event))), kindTag(event, kind), control),
    body,
  );
}

export function comparison(session, handoff, byId, live) {
  const { findings } = handoff.decision;
  const documents = documentsBehind(handoff, session, byId);
  const panes = h("div.panes");
  const buttons = findings.map((finding, index) =>
    h(
      "button.finding",
      { "data-key": `finding-${index}`, onclick: () => show(index) },
      h(
        "span.line",
        badge(TONES[finding.severity], finding.severity),
        h("code", exact(finding.rule)),
      ),
      h("span", prose(finding.message)),
    ),
  );

  function chooser(chosen, shown) {
    const onchange = ({ target }) => show(chosen, others[target.value]);
    const others = documents.filter(
      ({ event, text }) => event !== shown.event || text !== shown.text,
    );
    const options = others.map(({ event, kind }, value) =>
      h("option", { value }, `${event.decision.seq} · ${kind} · ${plainTitleOf(event)}`),
    );
    return (
      others.length > 0 &&
      h(
        "select",
        { "aria-label": "Compare with another text", "data-key": "compare", onchange },
        h("option", { hidden: true }, "Compare with…"),
        options,
      )
    );
  }

  function show(chosen, picked) {
    buttons.forEach((button, index) =>
      button.setAttribute("aria-pressed", String(index === chosen)),
    );
    const spans = (side, { event, text }) =>
      findings
        .map((finding, index) => finding[side] && { ...finding[side], current: index === chosen })
        .filter((span) => span?.event_id === event.id && quotes(text, span));
    const quoted = findings[chosen]?.evidence;
    const evidence = picked ?? ((quoted && documentQuoted(quoted, byId)) || documents[0]);
    const claim = { event: handoff, text: handoff.text, kind: "handoff" };
    refill(
      panes,
      evidence &&
        pane("evidence", evidence, spans("evidence", evidence), chooser(chosen, evidence)),
      pane("claim", claim, spans("claim", claim)),
    );
  }

  show(0);
  const labels = labelButtons(session, handoff, live);
  return [
    panes,
    findings.length > 0 &&
      h(
        "section",
        h("h3", "Findings"),
        h(
          "ul.findings",
          buttons.map((button, index) => h("li", button, labels.findings[index])),
        ),
      ),
    labels.whole,
  ];
}
