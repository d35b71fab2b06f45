// Judges pasted stages or a trace file, and shows the result as a session is shown.

import { post } from "./api.js";
import { download, fill, h } from "./dom.js";
import { EXAMPLES } from "./examples.js";
import { lineage } from "./lineage.js";
import { errorNote, sentence } from "./parts.js";
import { stageEditor } from "./stages.js";
import { exact } from "./visible.js";

const OUTCOMES = {
  clean: ["good", "Clean"],
  blocked: ["danger", "Blocked"],
  unchecked: ["warning", "Unchecked"],
};
const THRESHOLDS = { "": "As the policy says", low: "Low", medium: "Medium", high: "High" };
const jsonFile = (value) =>
  new Blob([JSON.stringify(value, null, 2)], { type: "application/json" });

// Made once, so that a look at the queue does not lose what was pasted.
let page = null;

export function playgroundView(main) {
  main.append((page ??= playground()));
}

function outcome({ view, ...report }, fileName) {
  const [tone, word] = OUTCOMES[report.status];
  const drawn = lineage({ live: false });
  const save = () => download(`${report.id}.json`, jsonFile(report));
  const element = [
    h(
      `div.callout.${tone}`,
      { tabindex: -1 },
      h(
        "p",
        h("strong", word),
        fileName && [" · ", exact(fileName)],
        " · ",
        sentence(report.message),
      ),
      h("button", { onclick: save }, "Download report"),
    ),
    report.notes.map((note) => h("p.note.warning", sentence(note))),
    view?.events.length > 0 && drawn.element,
  ];
  return {
    element,
    show: () => view?.events.length > 0 && drawn.show({ ...view, recovery: report.recovery }),
  };
}

function playground() {
  let latest = 0;
  let file = null;
  const result = h("div.result");
  const stale = h("span.badge.warning", { role: "status", hidden: true }, "Edited since the check");
  const editor = stageEditor(edited);
  const guardrail = h("input", { placeholder: "Such as: do not publish without approval" });
  const threshold = h(
    "select",
    { onchange: () => result.firstChild && check() },
    Object.entries(THRESHOLDS).map(([value, text]) => h("option", { value }, text)),
  );
  const chooser = h("input", {
    type: "file",
    accept: ".json,.jsonl,.ndjson",
    hidden: true,
    onchange: () => open(chooser.files[0]),
  });
  const trace = () => ({
    schemaVersion: "1.0",
    guardrail: guardrail.value || undefined,
    stages: editor.value(),
  });

  function edited() {
    file = null;
    stale.hidden = !result.querySelector(".callout");
    result.classList.toggle("stale", !stale.hidden);
  }

  async function check(reveal) {
    const turn = ++latest;
    const query = threshold.value ? { view: true, block_at: threshold.value } : { view: true };
    result.ariaBusy = true;
    const next = await post("evaluate", file ?? JSON.stringify(trace()), query).then(
      (report) => outcome(report, file?.name),
      (error) => ({
        element: errorNote(file ? new Error(`in ${file.name}: ${error.message}`) : error),
      }),
    );
    if (turn !== latest) return;
    fill(result, next.element).classList.remove("stale");
    result.ariaBusy = null;
    stale.hidden = true;
    next.show?.();
    if (!reveal) return;
    result.firstChild.focus({ preventScroll: true });
    result.scrollIntoView({ block: "nearest" });
  }

  async function open(chosen) {
    if (!chosen) return;
    // A copy, since a File stops being readable once it has changed on the disk.
    file = new File([await chosen.arrayBuffer()], chosen.name);
    chooser.value = "";
    check(true);
  }

  function load(example) {
    editor.set(example.stages);
    guardrail.value = example.guardrail;
    file = null;
    if (example.stages[0].text) return check();
    latest += 1;
    fill(result);
    stale.hidden = true;
    editor.list.querySelector("textarea").focus();
  }

  const onsubmit = (event) => {
    event.preventDefault();
    file = null;
    check(true);
  };
  const carriesFile = (event) => event.dataTransfer.types.includes("Files");
  const ondrop = (event) => {
    if (!carriesFile(event)) return;
    event.preventDefault();
    open(event.dataTransfer.files[0]);
  };
  const blank = {
    guardrail: "",
    stages: [
      { label: "Source", text: "" },
      { label: "agent 1", text: "" },
    ],
  };
  const form = h(
    "form.card.editor",
    {
      onsubmit,
      oninput: ({ target }) => target !== threshold && edited(),
      onkeydown: (event) =>
        event.key === "Enter" && (event.ctrlKey || event.metaKey) && form.requestSubmit(),
    },
    h(
      "div.actions",
      h("span.muted.small", "Start from"),
      Object.entries({ ...EXAMPLES, Blank: blank }).map(([name, example]) =>
        h("button.chip", { type: "button", onclick: () => load(example) }, name),
      ),
    ),
    editor.list,
    h(
      "div.settings",
      h("label", "Guardrail (optional)", guardrail),
      h("label", "Block at", threshold),
      editor.add,
      h("button.primary", "Check"),
    ),
  );
  load(Object.values(EXAMPLES)[0]);
  return h(
    "div.page.broad",
    { ondrop, ondragover: (event) => carriesFile(event) && event.preventDefault() },
    h(
      "header.title",
      h("h1", "Playground"),
      h("span.muted", "Rules only. Nothing is stored."),
      stale,
      h(
        "div.actions",
        h(
          "button",
          { onclick: () => download("trace.json", jsonFile(trace())) },
          "Save as a trace",
        ),
        h("button", { onclick: () => chooser.click() }, "Open a trace file…"),
        chooser,
      ),
    ),
    form,
    result,
  );
}
