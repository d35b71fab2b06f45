// The live list of sessions.

import { poll } from "./api.js";
import { h, refill } from "./dom.js";
import { badge, empty, errorNote, sessionLink, stateBadge } from "./parts.js";
import { exact, opening } from "./visible.js";
import { ago, counted } from "./words.js";

function row(session) {
  const href = sessionLink(session.session_id);
  return h(
    "li",
    h(
      "a.row.listed",
      { href, "data-key": href },
      h(
        "span.state",
        session.held_calls
          ? badge("warning", `${session.held_calls} held`)
          : stateBadge(session.state),
      ),
      h("strong.what", exact(session.session_id)),
      h("span.detail", opening(session.title)),
      h("span.muted.size", counted(session.entries, "entry", "entries")),
      ago(session.updated_at),
    ),
  );
}

function nothing(search, state) {
  if (search)
    return empty(
      "No recent session matches",
      "An older one still opens by its exact ID: ",
      h("a", { href: sessionLink(search) }, exact(search)),
    );
  if (state) return empty(`No ${state} sessions`, "Choose “All states” to see the others.");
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
  const states = { "": "All states", open: "Open", frozen: "Frozen", closed: "Closed" };
  const state = h(
    "select",
    { "aria-label": "State", onchange: follow },
    Object.entries(states).map(([value, text]) => h("option", { value }, text)),
  );
  const body = h("div");
  let following;

  function draw({ sessions, total }) {
    refill(
      body,
      total
        ? h("ul.card.rows", sessions.map(row))
        : h("div.card", nothing(search.value.trim(), state.value)),
      total > sessions.length &&
        h(
          "p.muted.more",
          `Showing the latest ${sessions.length} of ${total.toLocaleString("en")}. Search to find the others.`,
        ),
    );
  }

  function follow() {
    following?.abort();
    following = new AbortController();
    const filter = Object.fromEntries(
      [
        ["search", search.value.trim()],
        ["state", state.value],
      ].filter(([, value]) => value),
    );
    history.replaceState(null, "", `#/sessions?${new URLSearchParams(filter)}`.replace(/\?$/, ""));
    poll(
      "sessions",
      filter,
      AbortSignal.any([signal, following.signal]),
      draw,
      (error) => body.firstChild || refill(body, errorNote(error)),
    );
  }

  search.value = query.get("search") ?? "";
  state.value = query.get("state") ?? "";
  main.append(
    h("div.page", h("header.title", h("h1", "Sessions"), h("div.actions", search, state)), body),
  );
  follow();
}
