// A reviewer's word on each finding, kept in this browser as pairs that `handrail eval` reads.

import { evidenceBehind, evidenceText } from "./ancestry.js";
import { h } from "./dom.js";
import { toast } from "./parts.js";
import { storedLabels } from "./storage.js";

const MARKS = { confirmed: "Confirm", dismissed: "Dismiss" };

/** One confirmed finding makes a handoff drift. It is faithful only once all are dismissed. */
export function labelOf({ marks }) {
  if (marks.includes("confirmed")) return "drift";
  return marks.every((mark) => mark === "dismissed") ? "faithful" : null;
}

export function pairOf(record) {
  const { session_id, event_id, source, handoff, guardrail, rules, marks } = record;
  const kind = rules[marks.indexOf("confirmed")];
  return {
    id: `${session_id}/${event_id}`,
    source,
    handoff,
    guardrail,
    label: labelOf(record),
    kind,
  };
}

function recordFor(session, handoff, live) {
  const { findings, entry_hash } = handoff.decision;
  const guardrails = session.events.filter(
    (event) => event.guardrail && event.is_evidence && event.decision.seq < handoff.decision.seq,
  );
  return {
    key: entry_hash,
    live,
    session_id: session.session_id,
    event_id: handoff.id,
    agent_id: handoff.agent_id,
    source: evidenceBehind(handoff, session.events).map(evidenceText).filter(Boolean).join("\n\n"),
    handoff: handoff.text,
    guardrail: [...new Set(guardrails.map((event) => event.guardrail))].join("\n") || undefined,
    rules: findings.map(({ rule }) => rule),
    marks: findings.map(() => null),
  };
}

/** A pair of buttons for each of the handoff's findings. Pressing one again takes the mark back. */
export function labelButtons(session, handoff, live) {
  const { findings, entry_hash } = handoff.decision;
  let record = null;
  const button = (index, mark) =>
    h(
      "button",
      {
        value: mark,
        "data-key": `${mark}-${index}`,
        "aria-pressed": "false",
        onclick: () => toggle(index, mark),
      },
      MARKS[mark],
    );
  const groups = findings.map((_, index) =>
    h(
      "div.actions",
      { role: "group", "aria-label": "Is this finding right?" },
      Object.keys(MARKS).map((mark) => button(index, mark)),
    ),
  );

  function draw() {
    groups.forEach((group, index) =>
      [...group.children].forEach(
        (each) => (each.ariaPressed = record?.marks[index] === each.value),
      ),
    );
  }

  async function toggle(index, mark) {
    record ??= recordFor(session, handoff, live);
    record.marks[index] = record.marks[index] === mark ? null : mark;
    record.time = Date.now();
    try {
      await (record.marks.some(Boolean)
        ? storedLabels.put(entry_hash, record)
        : storedLabels.remove(entry_hash));
      draw();
    } catch {
      toast("This browser would not store the label.");
    }
  }

  const restore = (stored) => {
    record ??= stored;
    draw();
  };
  if (findings.length) storedLabels.get(entry_hash).then(restore, draw);
  return groups;
}
