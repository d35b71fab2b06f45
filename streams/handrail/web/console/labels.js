// The handoffs that reviewers have labelled.

import { poll, refresh, request, saveFile } from "./api.js";
import { fill, h, refill } from "./dom.js";
import { earlierLabels } from "./earlier_labels.js";
import { badge, empty, errorNote, sessionLink } from "./parts.js";
import { steadyList } from "./steady_list.js";
import { exact, opening, plain } from "./visible.js";
import { counted } from "./words.js";

const BADGES = {
  drift: ["danger", "Drift"],
  faithful: ["good", "Faithful"],
  null: ["neutral", "Unfinished"],
};

function item(label, remove) {
  const { id, session_id, event_id, agent_id, marked_by } = label;
  const place = () =>
    session_id
      ? h("a", { href: sessionLink(session_id, event_id) }, exact(session_id))
      : "Playground";
  const draw = (gone) =>
    h(
      "div.row.labelled",
      h("span", gone ? badge("neutral", "Removed") : badge(...BADGES[label.label])),
      h(
        "span.what",
        h("strong", exact(agent_id)),
        h("span.muted", place(), marked_by.length > 0 && [" · ", exact(marked_by.join(", "))]),
      ),
      h("span.detail", opening(label.opening)),
      h(
        "button.quiet",
        {
          "data-key": id,
          "aria-label": `Remove the label on ${plain(agent_id)}`,
          "aria-disabled": gone && "true",
          onclick: ({ detail }) => !gone && detail < 2 && remove(id),
        },
        "Remove",
      ),
    );
  return { key: id, draw };
}

function explanation({ labels, total, finished, lasting }) {
  return [
    total > labels.length &&
      `Showing the latest ${labels.length} of ${total.toLocaleString("en")}. `,
    "Labels are shared by all reviewers and change no decision. ",
    [h("code", "handrail eval labels.jsonl"), " scores a policy against them."],
    finished < total &&
      " An unfinished handoff is left out until one finding is confirmed or all are dismissed.",
    !lasting && h("strong", " This server keeps them only until it stops, so download them first."),
  ];
}

export function labelsView(main, _query, signal) {
  const [actions, trouble, list] = [h("div.actions"), h("div"), steadyList()];
  const failed = (error) => fill(trouble, errorNote(error));
  const remove = (id) =>
    request("label", { method: "DELETE", query: { id } }).then(refresh, failed);
  const save = () => saveFile("labels/export").catch(failed);

  function draw(answer) {
    const text = `Download ${counted(answer.finished, "label")}`;
    fill(trouble);
    refill(
      actions,
      answer.finished > 0 && h("button.primary", { "data-key": "save", onclick: save }, text),
    );
    list.show(
      [{ items: answer.labels.map((label) => item(label, remove)), more: explanation(answer) }],
      empty(
        "No labels yet",
        "Label a handoff or its findings, in a session or in the playground, and it is kept here.",
      ),
    );
  }

  main.append(
    h(
      "div.page",
      h("header.title", h("h1", "Labels"), actions),
      trouble,
      list.element,
      earlierLabels(),
    ),
  );
  poll("labels", { limit: 1000 }, signal, draw);
}
