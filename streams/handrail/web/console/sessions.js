// The live list of sessions.

import { poll } from "./api.js";
import { h } from "./dom.js";
import { badge, empty, faultText, sessionLink, stateBadge } from "./parts.js";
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
      "An older one still opens by its exact ID: ",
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
  const body = h("div");
  let following;

  function follow() {
    following?.abort();
    following = new AbortController();
    const [text, list] = [search.value.trim(), steadyList()];
    const filter = { ...(text && { search: text }), ...FILTERS[state.value]?.[1] };
    history.replaceState(null, "", `#/sessions?${new URLSearchParams(filter)}`.replace(/\?$/, ""));
    poll("sessions", filter, AbortSignal.any([signal, following.signal]), ({ sessions, total }) => {
      const more =
        total > sessions.length &&
        `Showing the latest ${sessions.length} of ${total.toLocaleString("en")}. Search to find the others.`;
      list.show([{ items: sessions.map(item), more }], nothing(text, state.value));
      if (!list.element.isConnected) body.replaceChildren(list.element);
    });
  }

  search.value = query.get("search") ?? "";
  state.value = query.get("state") ?? query.get("only") ?? "";
  main.append(
    h("div.page", h("header.title", h("h1", "Sessions"), h("div.actions", search, state)), body),
  );
  follow();
}
