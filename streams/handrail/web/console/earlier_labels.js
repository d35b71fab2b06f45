// Labels that an earlier release kept in this browser. They have no runs, so they stay pairs.

import { download, fill, h } from "./dom.js";
import { storedLabels } from "./storage.js";
import { counted } from "./words.js";

function pairOf({ session_id, event_id, source, handoff, guardrail, rules, marks }) {
  const faithful = marks.every((mark) => mark === "dismissed") && "faithful";
  const label = marks.includes("confirmed") ? "drift" : faithful;
  const kind = rules[marks.indexOf("confirmed")];
  return label && { id: `${session_id}/${event_id}`, source, handoff, guardrail, label, kind };
}

export function earlierLabels() {
  const element = h("div");

  function draw(records) {
    const lines = records.map(pairOf).flatMap((pair) => (pair ? `${JSON.stringify(pair)}\n` : []));
    const save = () => download("pairs.jsonl", new Blob(lines, { type: "application/jsonl" }));
    const remove = () =>
      confirm("Remove them from this browser?") && storedLabels.clear().then(() => fill(element));
    if (!records.length) return;
    fill(
      element,
      h(
        "div.callout.neutral",
        h(
          "p",
          `This browser holds ${counted(lines.length, "finished label")} from an earlier release.`,
        ),
        h("button", { onclick: save }, "Download them as pairs"),
        h("button", { onclick: remove }, "Remove them"),
      ),
    );
  }

  // A browser that refuses storage holds none.
  storedLabels.all().then(draw, () => {});
  return element;
}
