// An editor for a chain of texts: a source, and each agent's handoff in turn.

import { fill, h } from "./dom.js";

const MOST = 12;

/** `changed` hears of a stage that is added or removed. Typing bubbles up as `input`. */
export function stageEditor(changed) {
  let stages = [];
  const list = h("div.stages");
  const add = h("button", { type: "button", onclick: append }, "Add a handoff");

  function append() {
    stages.push({ label: `agent ${stages.length}`, text: "" });
    draw(stages.length - 1);
    changed();
  }

  function remove(index) {
    stages.splice(index, 1);
    draw(Math.min(index, stages.length - 1));
    changed();
  }

  function fields(stage, index) {
    const name = index ? `Handoff ${index}` : "Source";
    const bound = (element, key) =>
      Object.assign(element, { value: stage[key], oninput: () => (stage[key] = element.value) });
    const placeholder = index ? "What the agent passed on" : "The prompt or document to trust";
    return h(
      "fieldset.stage",
      h(
        "div.line",
        h("span.kind", name),
        bound(h("input", { "aria-label": `${name}: name`, maxlength: 200 }), "label"),
        index > 0 &&
          stages.length > 2 &&
          h(
            "button.quiet",
            { type: "button", "aria-label": `Remove ${name}`, onclick: () => remove(index) },
            "×",
          ),
      ),
      bound(
        h("textarea", { "aria-label": `${name}: text`, rows: 4, required: true, placeholder }),
        "text",
      ),
    );
  }

  function draw(focused) {
    fill(list, stages.map(fields));
    add.disabled = stages.length >= MOST;
    list.querySelectorAll("textarea")[focused]?.focus();
  }

  return {
    list,
    add,
    value: () => stages,
    set(next) {
      stages = structuredClone(next);
      draw();
    },
  };
}
