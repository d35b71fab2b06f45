// The dialog that exports a session, or one event's chain.

import { saveFile } from "./api.js";
import { fill, h } from "./dom.js";
import { titleOf } from "./naming.js";
import { closeButton, errorNote, facts, openDialog, toast } from "./parts.js";
import { exact } from "./visible.js";

export function openExport(session_id, event) {
  const redact = h("input", { type: "checkbox" });
  const outcome = h("div");
  const closing = new AbortController();
  const buttons = [
    h("button", { onclick: () => save("pdf") }, "Download PDF"),
    h("button.primary", { onclick: () => save("json") }, "Download JSON"),
  ];
  const setBusy = (busy) => [redact, ...buttons].forEach((control) => (control.disabled = busy));

  async function save(format) {
    const query = { session_id, event_id: event?.id ?? "", format, redact: redact.checked };
    const doing = format === "pdf" ? "Making the PDF. A long session takes a while…" : "Exporting…";
    setBusy(true);
    fill(outcome, h("p.note.accent", { role: "status" }, doing));
    try {
      const name = await saveFile("export", query, closing.signal);
      dialog.close();
      toast("Saved ", exact(name));
    } catch (error) {
      fill(outcome, errorNote(error));
      setBusy(false);
    }
  }

  const dialog = openDialog(
    event ? "Export this chain" : "Export this session",
    event && facts({ "Leading to": titleOf(event) }),
    h(
      "p",
      event
        ? "The JSON file shows this event and all that it follows"
        : "The JSON file holds every entry",
      ", and ",
      h("code", "handrail verify"),
      " checks it anywhere. The PDF is for reading.",
    ),
    h("label.check", redact, "Redact texts, inputs and outputs (it still verifies)"),
    outcome,
    h("footer", closeButton("Cancel"), buttons),
  );
  dialog.addEventListener("close", () => closing.abort());
}
