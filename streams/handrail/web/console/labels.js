// The handoffs that have been labelled in this browser.

import { download, fill, h } from "./dom.js";
import { labelOf, pairOf } from "./labelling.js";
import { badge, empty, errorNote, sessionLink } from "./parts.js";
import { storedLabels } from "./storage.js";
import { exact, opening, plain } from "./visible.js";
import { counted } from "./words.js";

const BADGES = {
  drift: ["danger", "Drift"],
  faithful: ["good", "Faithful"],
  null: ["neutral", "Unfinished"],
};

function row(record, remove) {
  const { session_id, event_id, agent_id, live } = record;
  const place = live
    ? h("a", { href: sessionLink(session_id, event_id) }, exact(session_id))
    : "Playground";
  return h(
    "li.row.labelled",
    h("span", badge(...BADGES[labelOf(record)])),
    h("span.what", h("strong", exact(agent_id)), h("span.muted", place)),
    h("span.detail", opening(record.handoff)),
    h(
      "button.quiet",
      { "aria-label": `Remove the label on ${plain(agent_id)}`, onclick: () => remove(record) },
      "Remove",
    ),
  );
}

export function labelsView(main) {
  const [actions, body] = [h("div.actions"), h("div")];
  const remove = ({ key }) =>
    storedLabels
      .remove(key)
      .then(draw)
      .then(() => main.focus());

  async function draw() {
    const records = (await storedLabels.all()).sort((a, b) => b.time - a.time);
    const lines = records.filter(labelOf).map((record) => `${JSON.stringify(pairOf(record))}\n`);
    const save = () => download("labels.jsonl", new Blob(lines, { type: "application/jsonl" }));
    fill(
      actions,
      lines.length > 0 &&
        h("button.primary", { onclick: save }, `Download ${counted(lines.length, "label")}`),
    );
    if (!records.length)
      return fill(
        body,
        h(
          "div.card",
          empty(
            "No labels yet",
            "Confirm or dismiss a finding, in a session or in the playground, and it is kept here.",
          ),
        ),
      );
    fill(
      body,
      h(
        "ul.card.rows",
        records.map((record) => row(record, remove)),
      ),
      h(
        "p.muted.more",
        "Labels stay in this browser and change no decision. ",
        h("code", "handrail eval labels.jsonl"),
        " scores a policy against them.",
        lines.length < records.length &&
          " An unfinished handoff is left out until one finding is confirmed or all are dismissed.",
      ),
    );
  }

  main.append(h("div.page", h("header.title", h("h1", "Labels"), actions), body));
  draw().catch((error) => fill(body, errorNote(error)));
}
