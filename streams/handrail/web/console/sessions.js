// The live list of sessions.

import { get, poll } from "./api.js";
import { h } from "./dom.js";
import { badge, empty, errorNote, faultText, sessionLink, stateBadge } from "./parts.js";
import { steadyList } from "./steady_list.js";
import { exact, opening } from "./visible.js";
import { ago, counted } from "./words.js";

const FILTERS = {
  "": ["All sessions", {}],
  open: ["Open", { state: "open" }],
  frozen: ["Frozen", { state: "frozen" }],
  closed: ["Closed", { state: "closed" }],
  would_stop: ["Shadow mode would have stopped", { only: "would_stop" }],
  damaged: ["Damaged", { only: "damaged" }],
};

const VERDICTS = ["allow", "reuse", "hold", "block", "freeze"];

/** The fields of a search of the whole ledger, each named as its query parameter. */
function conditionFields() {
  const field = (label, name, attributes) =>
    h("label", label, h("input", { name, type: "text", maxlength: 200, ...attributes }));
  const verdicts = VERDICTS.map((value) => h("option", { value }, value));
  return [
    field("Text anywhere", "text", { placeholder: "A name or an order number" }),
    field("Agent", "agent"),
    field("Tool", "tool"),
    field("Reviewer", "reviewer"),
    h("label", "Verdict", h("select", { name: "verdict" }, h("option", { value: "" }, "Any"), verdicts)),
    field("On or after (UTC)", "after", { type: "date" }),
    field("Before (UTC)", "before", { type: "date" }),
  ];
}

function standing({ damage, erased, held_calls, would_stop, state }) {
  if (damage) return badge("danger", "Damaged");
  if (erased) return badge("neutral", "Erased");
  if (held_calls) return badge("warning", `${held_calls} held`);
  return would_stop && state !== "frozen" ? badge("accent", "Would stop") : stateBadge(state);
}

function item(session) {
  const key = sessionLink(session.session_id);
  const draw = () =>
    h(
      "a.row.listed",
      { href: key, "data-key": key },
      h("span.state", standing(session)),
      h("strong.what", exact(session.session_id)),
      h("span.detail", opening(session.damage ? faultText(session.damage) : session.title)),
      h("span.muted.size", counted(session.entries, "entry", "entries")),
      session.entries > 0 && ago(session.updated_at),
    );
  return { key, draw };
}

function nothing(search, state) {
  if (search)
    return empty(
      "No recent session matches",
      "“Find in the whole ledger” reaches older ones. This opens one by its exact ID: ",
      h("a", { href: sessionLink(search) }, exact(search)),
    );
  if (state) return empty("No session is of this kind", "Choose “All sessions” to see the others.");
  return empty(
    "No sessions yet",
    "Publish an event to Kafka or to ",
    h("a", { href: "docs" }, "POST /api/events"),
    ", or try the ",
    h("a", { href: "#/playground" }, "playground"),
    ".",
  );
}

export function sessionsView(main, query, signal) {
  const search = h("input", {
    type: "search",
    placeholder: "Search by ID or source",
    "aria-label": "Search",
    maxlength: 200,
    oninput: follow,
  });
  const state = h(
    "select",
    { "aria-label": "State", onchange: follow },
    Object.entries(FILTERS).map(([value, [text]]) => h("option", { value }, text)),
  );
  const form = h(
    "form.conditions",
    { onsubmit: (event) => (event.preventDefault(), apply()), onreset: () => setTimeout(apply) },
    conditionFields(),
    h("div.actions", h("button", { type: "submit" }, "Find"), h("button", { type: "reset" }, "Clear")),
  );
  const finder = h("details.finder", h("summary", "Find in the whole ledger"), form);
  const body = h("div");
  let conditions, following;

  function apply() {
    const typed = [...new FormData(form)].map(([name, value]) => [name, value.trim()]);
    conditions = Object.fromEntries(typed.filter(([, value]) => value));
    finder.open ||= Object.keys(conditions).length > 0;
    follow();
  }

  function follow() {
    following?.abort();
    following = new AbortController();
    const stop = AbortSignal.any([signal, following.signal]);
    const finding = Object.keys(conditions).length > 0;
    const [text, list] = [finding ? "" : search.value.trim(), steadyList()];
    const filter = { ...(text && { search: text }), ...FILTERS[state.value]?.[1], ...conditions };
    history.replaceState(null, "", `#/sessions?${new URLSearchParams(filter)}`.replace(/\?$/, ""));
    const show = ({ sessions, total }) => {
      const more =
        total > sessions.length &&
        `Showing the latest ${sessions.length} of ${total.toLocaleString("en")}. Search to find the others.`;
      const none = finding
        ? empty("No session matches", "Archived sessions are not searched here.")
        : nothing(text, state.value);
      list.show([{ items: sessions.map(item), more }], none);
      if (!list.element.isConnected) body.replaceChildren(list.element);
    };
    // Each keystroke in the box above must not start a search that reads the whole ledger.
    search.disabled = finding;
    if (!finding) return poll("sessions", filter, stop, show);
    body.replaceChildren(h("p.muted", { role: "status" }, "Looking through the ledger…"));
    get("sessions", filter, stop).then(
      show,
      (error) => stop.aborted || body.replaceChildren(errorNote(error)),
    );
  }

  for (const field of form.querySelectorAll("[name]")) field.value = query.get(field.name) ?? "";
  search.value = query.get("search") ?? "";
  state.value = query.get("state") ?? query.get("only") ?? "";
  main.append(
    h("div.page", h("header.title", h("h1", "Sessions"), h("div.actions", search, state)), finder, body),
  );
  apply();
}
