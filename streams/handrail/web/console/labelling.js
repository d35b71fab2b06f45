// A reviewer's word on a handoff and on each of its findings. The server keeps it.

import { get, request } from "./api.js";
import { fill, h } from "./dom.js";
import { errorNote } from "./parts.js";
import { exact } from "./visible.js";

const ON_A_FINDING = { drift: "Confirm", faithful: "Dismiss" };
const ON_THE_WHOLE = { drift: "Drift", faithful: "Faithful" };

/** A pair of buttons for each finding, and one for the `whole`. Pressing again takes a mark back. */
export function labelButtons(session, handoff, live) {
  const place = {
    session_id: session.session_id,
    event_id: handoff.id,
    trace: live ? "" : session.head,
  };
  const outcome = h("div");
  const findings = handoff.decision.findings.map((_, finding) =>
    pair(ON_A_FINDING, "Is this finding right?", { finding }),
  );
  const whole = pair(ON_THE_WHOLE, "Is this handoff faithful to its evidence?", {});
  let [label, latest] = [null, Promise.resolve()];

  function pair(texts, question, subject) {
    const button = ([mark, text]) =>
      h(
        "button",
        {
          value: mark,
          "data-key": `${mark}-${subject.finding}`,
          // The second click of a double click would take the mark back.
          onclick: ({ detail }) => detail < 2 && inTurn(() => toggle(subject, mark)),
        },
        text,
      );
    const attributes = { role: "group", "aria-label": question, hidden: true };
    return h("div.actions.marks", attributes, Object.entries(texts).map(button));
  }

  const markOn = ({ finding }) =>
    finding === undefined ? label.label : label.marks[label.findings[finding]];

  async function toggle(subject, mark) {
    const own = "finding" in subject ? markOn(subject) : label.marks.handoff;
    const query = { ...place, ...subject, ...(own === mark ? {} : { mark }) };
    return (await request("label", { method: "PUT", query })).json();
  }

  function draw(next) {
    label = next;
    [...findings, whole].forEach((group, index) => {
      const subject = group === whole ? {} : { finding: index };
      // An outage of the judge says nothing of the text, so it is neither right nor wrong.
      group.hidden = group !== whole && !label.findings[index];
      for (const each of group.children) each.ariaPressed = markOn(subject) === each.value;
    });
    const names = Object.keys(label.marks).length > 0 && label.marked_by.join(", ");
    fill(outcome, names && h("span.muted.small", "Marked by ", exact(names)));
  }

  function inTurn(ask) {
    latest = latest.then(ask).then(draw, (error) => fill(outcome, errorNote(error)));
  }

  if (session.damage) return { findings: [], whole: null };
  inTurn(() => get("label", place));
  return { findings, whole: h("div.actions", h("h3", "Label"), whole, outcome) };
}
