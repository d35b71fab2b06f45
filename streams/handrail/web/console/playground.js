// Judges pasted stages or a file, and shows the result as a session is shown.

import { post } from "./api.js";
import { download, fill, h } from "./dom.js";
import { BLANK, EXAMPLES } from "./examples.js";
import { lineage } from "./lineage.js";
import { errorNote, sentence } from "./parts.js";
import { keepFile, keepForm, keptDraft } from "./playground_draft.js";
import { stageEditor } from "./stages.js";
import { exact, plain } from "./visible.js";

const OUTCOMES = {
  clean: ["good", "Clean"],
  blocked: ["danger", "Blocked"],
  unchecked: ["warning", "Unchecked"],
};
const THRESHOLDS = { "": "As the policy says", low: "Low", medium: "Medium", high: "High" };
const GUARDRAIL_HINT = "Such as: do not publish without approval";
// A file's settings travel in the address, and servers bound its length.
const QUERY_CHARACTERS = 60_000;
const jsonFile = (value) =>
  new Blob([JSON.stringify(value, null, 2)], { type: "application/json" });

// Made once, so that a look at the queue does not lose the result.
let page = null;

export function playgroundView(main) {
  main.append((page ??= playground()));
}

function drawReport(element, { view, guardrail, threshold_from, ...report }, fileName) {
  const [tone, word] = OUTCOMES[report.status];
  const save = () => download(`${report.id}.json`, jsonFile(report));
  const drawn = view?.events.length > 0 && lineage({ live: false });
  const name = fileName && [" · ", exact(fileName)];
  fill(
    element,
    h(
      `div.callout.${tone}`,
      { tabindex: -1 },
      h("p", h("strong", word), name, " · ", sentence(report.message)),
      h("button", { onclick: save }, "Download report"),
    ),
    threshold_from === "trace" &&
      h(
        "p.note.warning",
        `The file sets its own threshold, “${report.threshold}”. Choose another under “Block at”.`,
      ),
    report.notes.map((note) => h("p.note.warning", sentence(note))),
    drawn?.element,
  );
  if (drawn) drawn.show({ ...view, recovery: report.recovery });
}

/** What stands in place of the stages while a file is open. */
function filePanel(onclose, onchoice) {
  const name = h("strong");
  const traces = h("select", { onchange: onchoice });
  const source = h("textarea", { rows: 3, placeholder: "The prompt or document to trust" });
  const tracesLabel = h("label", "The file holds several traces", traces);
  const sourceLabel = h("label", "The run’s input, which the file does not record", source);
  const close = h("button", { type: "button", onclick: onclose }, "Close the file");
  return {
    element: h("div.stack", h("div.actions", name, close), tracesLabel, sourceLabel),
    settings: () => ({ trace_id: traces.value, source: source.value }),
    reset(file, { trace_id = "", source: text = "" } = {}) {
      fill(name, file && exact(file.name));
      fill(traces, trace_id && h("option", { value: trace_id }, plain(trace_id)));
      source.value = text;
      [tracesLabel.hidden, sourceLabel.hidden] = [!trace_id, !text];
    },
    offerTraces(ids) {
      fill(
        traces,
        ids.map((id) => h("option", { value: id }, plain(id))),
      );
      tracesLabel.hidden = false;
    },
    offerSource: () => (sourceLabel.hidden = false),
  };
}

function playground() {
  let [file, checks, edits, guardrailIsTyped] = [null, 0, 0, false];
  const result = h("div.result");
  const status = (text) => h("span.badge.warning", { role: "status", hidden: true }, text);
  const [stale, unkept] = [
    status("Edited since the check"),
    status("Too large to outlast a reload"),
  ];
  const editor = stageEditor(edited);
  const panel = filePanel(
    () => setFile(null).then(checkIfComplete),
    () => check(),
  );
  const guardrail = h("input", { oninput: () => (guardrailIsTyped = true) });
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
  const saveTrace = h(
    "button",
    { onclick: () => download("trace.json", jsonFile(trace())) },
    "Save as a trace",
  );
  const stages = h("fieldset", editor.list);

  function keep() {
    const typed = { guardrail: guardrail.value, threshold: threshold.value, guardrailIsTyped };
    if (!keepForm({ stages: editor.value(), ...typed, ...panel.settings() })) unkept.hidden = false;
  }

  function setStale(isStale) {
    stale.hidden = !isStale;
    result.classList.toggle("stale", isStale);
  }

  function edited() {
    edits += 1;
    setStale(Boolean(result.querySelector(".callout")));
    keep();
  }

  function showOwnSettings(report) {
    const own = report?.threshold_from === "trace";
    threshold.options[0].text = own ? `As the file says: ${report.threshold}` : THRESHOLDS[""];
    const inFile = file && !guardrail.value && report?.guardrail;
    guardrail.placeholder = inFile ? `The file’s: ${plain(inFile)}` : GUARDRAIL_HINT;
  }

  async function evaluated() {
    const query = { view: true, ...(threshold.value && { block_at: threshold.value }) };
    if (!file) return post("evaluate", JSON.stringify(trace()), query);
    Object.assign(query, panel.settings(), { guardrail: guardrail.value });
    if (`${new URLSearchParams(query)}`.length > QUERY_CHARACTERS)
      throw new Error("the input and the guardrail are too long to send; put them in the file");
    return post("evaluate", file, query);
  }

  async function check(reveal) {
    const [turn, editsBefore] = [++checks, edits];
    keep();
    result.ariaBusy = true;
    const answer = await evaluated().catch((error) => error);
    if (turn !== checks) return;
    if (answer.problem?.trace_ids?.length) {
      panel.offerTraces(answer.problem.trace_ids);
      return check(reveal);
    }
    const failed = answer instanceof Error;
    if (failed)
      fill(result, errorNote(file ? { message: `in ${file.name}: ${answer.message}` } : answer));
    else drawReport(result, answer, file?.name);
    if (file && answer.nodes?.some(({ reason }) => reason === "no_source")) panel.offerSource();
    showOwnSettings(failed ? null : answer);
    result.ariaBusy = null;
    setStale(edits !== editsBefore);
    if (!reveal) return;
    result.firstChild.focus({ preventScroll: true });
    result.scrollIntoView({ block: "nearest" });
  }

  function checkIfComplete() {
    keep();
    if (file || editor.value().every(({ text }) => text)) check();
    else editor.list.querySelector("textarea").focus();
  }

  async function setFile(next, settings) {
    [file, checks] = [next, checks + 1];
    panel.reset(file, settings);
    panel.element.hidden = !file;
    stages.hidden = stages.disabled = editor.add.hidden = saveTrace.hidden = Boolean(file);
    fill(result).ariaBusy = null;
    setStale(false);
    showOwnSettings(null);
    unkept.hidden = await keepFile(file);
  }

  async function open(chosen) {
    if (!chosen) return;
    // A copy, since a File stops being readable once it has changed on the disk.
    await setFile(new File([await chosen.arrayBuffer()], chosen.name));
    chooser.value = "";
    if (!guardrailIsTyped) guardrail.value = "";
    check(true);
  }

  function load(draft, opened = null) {
    editor.set(draft.stages);
    guardrail.value = draft.guardrail;
    guardrailIsTyped = draft.guardrailIsTyped ?? false;
    threshold.value = draft.threshold ?? threshold.value;
    setFile(opened, opened ? draft : {});
    checkIfComplete();
  }

  const carriesFile = (event) => event.dataTransfer.types.includes("Files");
  const ondrop = (event) => {
    if (!carriesFile(event)) return;
    event.preventDefault();
    open(event.dataTransfer.files[0]);
  };
  const form = h(
    "form.card.editor",
    {
      onsubmit: (event) => (event.preventDefault(), check(true)),
      oninput: ({ target }) => target.tagName !== "SELECT" && edited(),
      onkeydown: (event) =>
        event.key === "Enter" && (event.ctrlKey || event.metaKey) && form.requestSubmit(),
    },
    h(
      "div.actions",
      h("span.muted.small", "Start from"),
      Object.entries({ ...EXAMPLES, Blank: BLANK }).map(([name, example]) =>
        h("button.chip", { type: "button", onclick: () => load(example) }, name),
      ),
    ),
    stages,
    panel.element,
    h(
      "div.settings",
      h("label", "Guardrail (optional)", guardrail),
      h("label", "Block at", threshold),
      editor.add,
      h("button.primary", "Check"),
    ),
  );
  const kept = keptDraft();
  load(kept.form ?? Object.values(EXAMPLES)[0], kept.file);
  return h(
    "div.page.broad",
    { ondrop, ondragover: (event) => carriesFile(event) && event.preventDefault() },
    h(
      "header.title",
      h("h1", "Playground"),
      h("span.muted", "Rules only. The server stores nothing but your labels."),
      stale,
      unkept,
      h(
        "div.actions",
        saveTrace,
        h("button", { onclick: () => chooser.click() }, "Open a trace or transcript…"),
        chooser,
      ),
    ),
    form,
    result,
  );
}
