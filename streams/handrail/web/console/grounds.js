// What a held call rests on, with its values marked where they stand. A mark is an aid to the eye:
// only the policy's `grounded` checks an argument.

import { ancestorsOf, evidenceBehind, evidenceText } from "./ancestry.js";
import { pane } from "./comparison.js";
import { h } from "./dom.js";
import { valuesIn } from "./exact_input.js";
import { kindOf } from "./naming.js";

const SHOWN = 4;
const MARKS = 50;
const NUMBER = /(?<![\p{L}\d.,-])-?\d+(?:,\d{3})*(?:\.\d+)?(?![\p{L}\d]|[.,]\d)/gu;
const WORDLY = /[\p{L}\d]/u;
const canonical = (number) =>
  number
    .replaceAll(",", "")
    .replace(/(\.\d*?)0+$/, "$1")
    .replace(/\.$/, "");

function spansOf({ numbers, strings }, text) {
  const found = [];
  for (const { 0: number, index } of text.matchAll(NUMBER))
    if (numbers.has(canonical(number))) found.push([index, number]);
  for (const string of [...strings].slice(0, MARKS)) {
    const index = string.length > 2 ? text.indexOf(string) : -1;
    if (index >= 0 && !WORDLY.test((text[index - 1] ?? "") + (text[index + string.length] ?? "")))
      found.push([index, string]);
  }
  return found.slice(0, MARKS).map(([index, quote]) => {
    const start = Array.from(text.slice(0, index)).length;
    return { start, end: start + Array.from(quote).length, current: true };
  });
}

/** Such a text grounds nothing, so a value that is marked in it must not look confirmed. */
const doubtAbout = ({ trusted, is_error }) =>
  trusted === false ? "untrusted " : is_error ? "failed " : "";

export function grounds(session, call, byId) {
  const values = valuesIn(call.text);
  const evidence = evidenceBehind(call, session.events).filter(evidenceText);
  // The opening request and the latest results, and then what an agent made of them.
  const shown = evidence.length > SHOWN ? [evidence[0], ...evidence.slice(1 - SHOWN)] : evidence;
  const handoff = ancestorsOf(call, byId).find(({ type }) => type === "handoff");
  const drawn = (event, side) =>
    pane(
      side,
      { event, text: evidenceText(event), kind: `${doubtAbout(event)}${kindOf(event)}` },
      spansOf(values, evidenceText(event)),
    );
  if (!shown.length) return h("p.note.warning", "No source or tool result lies behind this call.");
  return h(
    "section",
    h(
      "h3",
      "What it rests on",
      evidence.length > SHOWN &&
        h("span.kind", `${SHOWN} of ${evidence.length}; the lineage has the rest`),
    ),
    h(
      "div.panes.brief",
      shown.map((event) => drawn(event, doubtAbout(event) ? "warning" : "evidence")),
      handoff && drawn(handoff, "neutral"),
    ),
  );
}
