// The graph and the inspector together, for a live session or for a trace.

import { ancestorsOf } from "./ancestry.js";
import { h, refill } from "./dom.js";
import { graph } from "./graph.js";
import { inspect } from "./inspector.js";
import { counted } from "./words.js";

function mostUrgent({ events, freezes }) {
  const first = (test) => events.find(test)?.id;
  return (
    first(({ damaged }) => damaged) ??
    freezes[0]?.event_id ??
    first(({ quorum, status }) => quorum || status === "in_doubt") ??
    first(({ standing, discarded }) => standing === "first_break" && !discarded) ??
    events.at(-1).id
  );
}

function withDamageMarked(session) {
  const mark = (event) =>
    event.id === session.damaged_event_id ? { ...event, damaged: true } : event;
  return session.damage ? { ...session, events: session.events.map(mark) } : session;
}

export function lineage({ live, chosen, onchoose, onexport, decide }) {
  let [session, byId, viewer, inspected] = [null, null, {}, null];
  /** The event whose chain alone is shown, if the filter is on. */
  let chainEnd = null;
  const list = graph(choose);
  const [summary, behind] = [h("span.muted"), h("span")];
  const jump = h("button.quiet", { onclick: nextBreak }, "Go to break");
  const onlyChain = h("input", { type: "checkbox", onchange: filter });
  const inspector = h("section.card.inspector", { tabindex: -1, "aria-label": "Chosen event" });
  const breaks = () => session.events.filter(({ standing }) => standing.endsWith("break"));
  const chainOf = (id) => new Set([byId.get(id), ...ancestorsOf(byId.get(id), byId)]);

  function drawList() {
    if (!byId.has(chainEnd)) chainEnd = null;
    onlyChain.checked = chainEnd !== null;
    const chain = chainEnd !== null && chainOf(chainEnd);
    list.draw(chain ? session.events.filter((event) => chain.has(event)) : session.events);
  }

  function drawChoice(reveal) {
    const [event, chain] = [byId.get(chosen), chainOf(chosen)];
    list.select(chosen, chain, reveal);
    const size = chainEnd === null ? chain.size : chainOf(chainEnd).size;
    behind.textContent = `Only this chain (${counted(size, "event")})`;
    // Drawing it again for another event's sake would lose the reader's place.
    const next = JSON.stringify([event, session.freezes, session.damage, viewer]);
    if (next !== inspected)
      refill(inspector, inspect(session, event, byId, { live, choose, decide, ...viewer }));
    inspected = next;
  }

  function filter() {
    chainEnd = onlyChain.checked ? chosen : null;
    drawList();
    drawChoice(true);
  }

  function choose(id, opened) {
    chosen = id;
    if (chainEnd !== null && !chainOf(chainEnd).has(byId.get(id))) {
      chainEnd = null;
      drawList();
    }
    drawChoice(true);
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

  const exportChain = () => onexport(byId.get(chainEnd ?? chosen));
  return {
    element: h(
      "div.lineage",
      h(
        "section.card.events",
        h("header", h("h2", "Lineage"), summary, jump),
        list.element,
        h(
          "footer",
          h("label.check", onlyChain, behind),
          onexport && h("button.quiet", { onclick: exportChain }, "Export chain…"),
        ),
      ),
      inspector,
    ),
    focus: () => list.element.focus({ preventScroll: true }),
    /** `nextViewer` is `{ mayDecide, signer }`. */
    show(next, nextViewer = {}) {
      const first = session === null;
      [session, viewer] = [withDamageMarked(next), nextViewer];
      byId = new Map(session.events.map((event) => [event.id, event]));
      if (!byId.has(chosen)) [chosen, chainEnd] = [mostUrgent(session), null];
      const tainted = session.events.filter(({ standing }) => standing === "contaminated").length;
      summary.textContent =
        counted(session.events.length, "event") + (tainted ? ` · ${tainted} downstream` : "");
      jump.hidden = !breaks().length;
      drawList();
      drawChoice(first);
      if (first) onchoose?.(chosen);
    },
  };
}
