// Small pieces that several views share.

import { fill, h } from "./dom.js";
import { prose } from "./visible.js";

export const badge = (tone, ...text) => h(`span.badge.${tone}`, text);
export const empty = (title, ...text) => h("div.empty", h("h2", title), h("p", text));
export const sentence = (text) =>
  prose(text.charAt(0).toUpperCase() + text.slice(1) + (/[.!?]$/.test(text) ? "" : "."));
export const errorNote = (error) => h("p.note.danger", { role: "alert" }, sentence(error.message));
export const sessionLink = (id, event) =>
  `#/session?${new URLSearchParams(event ? { id, event } : { id })}`;

/** A fault in the ledger, with its place. */
export function faultText({ seq, place, problem }) {
  const where = [seq !== undefined && `entry ${seq}`, place].filter(Boolean).join(", at ");
  return where ? `${where}: ${problem}` : problem;
}

const STATES = {
  open: ["good", "Open"],
  frozen: ["danger", "Frozen"],
  closed: ["neutral", "Closed"],
};
export const stateBadge = (state) => badge(...STATES[state]);

/** A list of names and values. Rows with no value are left out. */
export const facts = (rows) =>
  h(
    "dl.facts",
    Object.entries(rows).map(([name, value]) => (value ? [h("dt", name), h("dd", value)] : null)),
  );

let toastTimer;
export function toast(...text) {
  const element = fill(document.getElementById("toast"), text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(element), 6000);
}

/** A failure that has no dialog to show it. It stays until it is dismissed. */
export function notice(...text) {
  const dismiss = h("button", { onclick: () => element.remove() }, "Dismiss");
  const element = h("div.callout.danger", { role: "alert" }, h("p", text), dismiss);
  document.getElementById("notices").append(element);
}

/** Opens a modal dialog. Focus starts on its title, so that a stray Enter confirms nothing. */
export function openDialog(title, ...content) {
  const key = document.activeElement?.dataset.key;
  const heading = h("h2", { id: "dialog-title", tabindex: -1, autofocus: true }, title);
  const dialog = h("dialog", { "aria-labelledby": "dialog-title" }, heading, content);
  dialog.addEventListener("close", () => {
    dialog.remove();
    // The button that opened it may have been drawn again, or be gone.
    if (document.activeElement !== document.body) return;
    const opener = key && document.querySelector(`[data-key="${CSS.escape(key)}"]`);
    (opener || document.querySelector("[role=listbox]") || document.querySelector("main")).focus({
      preventScroll: true,
    });
  });
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export const closeButton = (text) =>
  h("button", { type: "button", onclick: ({ target }) => target.closest("dialog").close() }, text);
