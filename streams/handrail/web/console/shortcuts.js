// Keys that work on every page. None of them signs anything.

import { h } from "./dom.js";
import { closeButton, openDialog } from "./parts.js";
import { openNext } from "./queue.js";

const PLACES = { q: "#/", s: "#/sessions", p: "#/playground", l: "#/labels" };
const REVIEWS = { a: "approve", r: "reject" };
const STEPS = { j: 1, ArrowDown: 1, k: -1, ArrowUp: -1 };
const HELP = [
  [["q", "s", "p", "l"], "Queue, sessions, playground, labels"],
  [["j", "k", "↓", "↑"], "Next or previous row"],
  [["←", "→"], "An event’s parent or child"],
  [["Enter"], "Open the row"],
  [["n"], "The next call or freeze that is waiting"],
  [["a", "r"], "Ask to approve or reject the call in view"],
  [["Esc"], "Back to the lineage, or close a dialog"],
  [["/"], "Search sessions"],
  [["?"], "This list"],
];

export function openShortcuts() {
  const rows = HELP.map(([keys, meaning]) => [
    h(
      "dt",
      keys.map((key) => h("kbd", key)),
    ),
    h("dd", meaning),
  ]);
  openDialog("Keyboard shortcuts", h("dl.facts", rows), h("footer", closeButton("Done")));
}

function step(event) {
  const graph = document.querySelector("[role=listbox]");
  const rows = [...document.querySelectorAll("a.row")];
  if (rows.length)
    rows[Math.max(0, rows.indexOf(document.activeElement) + STEPS[event.key])]?.focus();
  else if (graph && event.key.length === 1) {
    graph.focus();
    graph.dispatchEvent(new KeyboardEvent("keydown", { key: event.key }));
  } else return;
  event.preventDefault();
}

export function onShortcut(event) {
  const typing = event.target.closest("input:not([type=checkbox]), textarea, select");
  if (
    typing ||
    event.defaultPrevented ||
    event.altKey ||
    event.ctrlKey ||
    event.metaKey ||
    document.querySelector("dialog[open]")
  )
    return;
  if (event.key in PLACES) location.hash = PLACES[event.key];
  else if (event.key in STEPS) step(event);
  else if (event.key in REVIEWS)
    document.querySelector(`[data-key=${REVIEWS[event.key]}]`)?.click();
  else if (event.key === "n") openNext();
  else if (event.key === "?") openShortcuts();
  else if (event.key === "Escape") document.querySelector("[role=listbox]")?.focus();
  else if (event.key === "/" && document.querySelector("[type=search]")) {
    event.preventDefault();
    document.querySelector("[type=search]").focus();
  }
}
