// The graph and the inspector together, for a live session or for a trace.

import { h, refill } from "./dom.js";
import { graph } from "./graph.js";
import { inspect } from "./inspector.js";
import { counted } from "./words.js";

function mostUrgent({ events, freeze }) {
  const first = (test) => events.find(test)?.id;
  const openBreak = ({ standing, discarded }) => standing === "first_break" && !discarded;
  return freeze?.event_id ?? first(({ quorum }) => quorum) ?? first(openBreak) ?? events.at(-1).id;
}

export function lineage({ live, chosen, onchoose, review }) {
  let session = null;
  let inspected = null;
  const list = graph(choose);
  const summary = h("span.muted");
  const jump = h("button.quiet", { onclick: nextBreak }, "Go to break");
  const inspector = h("section.card.inspector", { tabindex: -1, "aria-label": "Chosen event" });
  const breaks = () => session.events.filter(({ standing }) => standing.endsWith("break"));

  function drawInspector() {
    const event = session.events.find(({ id }) => id === chosen);
    // Drawing it again for another event's sake would lose the reader's place.
    const next = JSON.stringify([event, session.freeze]);
    if (next !== inspected) refill(inspector, inspect(session, event, { live, choose, review }));
    inspected = next;
  }

  function choose(id, opened) {
    list.select((chosen = id), true);
    drawInspector();
    inspector.scrollTop = 0;
    if (opened) {
      inspector.focus({ preventScroll: true });
      inspector.firstChild.scrollIntoView({ block: "nearest" });
    }
    onchoose?.(id);
  }

  function nextBreak() {
    const ids = breaks().map(({ id }) => id);
    choose(ids[(ids.indexOf(chosen) + 1) % ids.length], false);
  }

  return {
    element: h(
      "div.lineage",
      h("section.card.events", h("header", h("h2", "Lineage"), summary, jump), list.element),
      inspector,
    ),
    focus: () => list.element.focus({ preventScroll: true }),
    show(next) {
      const first = session === null;
      session = next;
      if (!session.events.some(({ id }) => id === chosen)) chosen = mostUrgent(session);
      const tainted = session.events.filter(({ standing }) => standing === "contaminated").length;
      summary.textContent =
        counted(session.events.length, "event") + (tainted ? ` · ${tainted} downstream` : "");
      jump.hidden = !breaks().length;
      list.draw(session.events);
      list.select(chosen, first);
      if (first) onchoose?.(chosen);
      drawInspector();
    },
  };
}
