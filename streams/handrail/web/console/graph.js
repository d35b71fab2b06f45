// The lineage graph: a list box whose rows are joined by the edges drawn beside them.

import { h, svg } from "./dom.js";
import { layOut } from "./lanes.js";
import { dotOf, kindTag, nameOf, standingBadge, wordsOf } from "./naming.js";
import { exact, opening } from "./visible.js";

const ROW = 48;
const MARGIN = 20;
const LANE = 16;
const WIDEST = 130;
const TAINTED = new Set(["first_break", "break", "contaminated"]);
const STEPS = {
  ArrowDown: 1,
  j: 1,
  ArrowUp: -1,
  k: -1,
  PageDown: 10,
  PageUp: -10,
  End: Infinity,
  Home: -Infinity,
};

function drawing(rows, lanes) {
  const gap = Math.min(LANE, WIDEST / lanes);
  const x = (lane) => MARGIN + lane * gap;
  const y = (row) => (row.index + 0.5) * ROW;
  const bend = (from, to, top) =>
    `C${x(from)} ${top + 16} ${x(to)} ${top + 8} ${x(to)} ${top + ROW / 2}`;
  const edges = rows.flatMap((row) =>
    row.parents.map((parent) => {
      const top = y(row) - ROW / 2;
      const d = `M${x(parent.lane)} ${y(parent)}${bend(parent.lane, parent.trunk, y(parent))}V${top}${bend(parent.trunk, row.lane, top)}`;
      const { standing } = row.event;
      // A clean parent of a contaminated merge passed nothing bad on.
      const clean = standing === "contaminated" && !TAINTED.has(parent.event.standing);
      return svg("path", { d, class: `edge ${clean ? "verified" : standing}` });
    }),
  );
  const tainted = (edge) => Number(TAINTED.has(edge.classList[1]));
  edges.sort((a, b) => tainted(a) - tainted(b));
  const dots = rows.map((row) => {
    const shape = {
      class: `dot ${dotOf(row.event)}`,
      x: x(row.lane) - 5,
      y: y(row) - 5,
      width: 10,
      height: 10,
    };
    return svg("rect", { ...shape, rx: row.event.type.startsWith("tool") ? 2 : 5 });
  });
  const width = x(lanes - 1) + MARGIN;
  return {
    width,
    picture: svg("svg", { width, height: rows.length * ROW, "aria-hidden": "true" }, edges, dots),
  };
}

function option(event, choose) {
  return h(
    `div.event.${event.standing}${event.discarded ? ".discarded" : ""}`,
    {
      role: "option",
      "aria-selected": "false",
      onclick: () => choose(event.id, true),
    },
    h(
      "div.line",
      h("strong", exact(nameOf(event))),
      kindTag(event),
      event.discarded && h("span.kind", "set aside"),
      standingBadge(event),
    ),
    h("div.preview", opening(wordsOf(event))),
  );
}

/** `choose(id, opened)` hears of each choice; `opened` is true for a click or Enter. */
export function graph(choose) {
  let rows = [];
  let current = null;
  const options = new WeakMap();
  const element = h(
    "div.graph",
    {
      role: "listbox",
      tabindex: 0,
      "aria-label": "Lineage",
      onkeydown,
    },
    svg("svg", {}),
  );

  function onkeydown(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    let next;
    if (event.key in STEPS)
      next = rows[Math.max(0, Math.min(rows.length - 1, current.index + STEPS[event.key]))];
    else if (event.key === "ArrowLeft") next = current.parents.at(-1) ?? current;
    else if (event.key === "ArrowRight") next = current.children[0] ?? current;
    else if (event.key === "Enter") next = current;
    else return;
    event.preventDefault();
    choose(next.event.id, event.key === "Enter");
  }

  return {
    element,
    draw(events) {
      const layout = layOut(events);
      const { width, picture } = drawing((rows = layout.rows), layout.lanes);
      element.style.setProperty("--gutter", `${width}px`);
      element.firstChild.replaceWith(picture);
      // An event that has not changed keeps its row, so an update costs only its new rows.
      const kept = new Set(rows.map(({ event }) => options.get(event)));
      for (const old of [...element.children].slice(1)) if (!kept.has(old)) old.remove();
      let last = picture;
      for (const { event, index } of rows) {
        if (!options.has(event)) options.set(event, option(event, choose));
        const row = options.get(event);
        if (row.id !== `event-${index}`) row.id = `event-${index}`;
        if (last.nextSibling !== row) last.after(row);
        last = row;
      }
    },
    /** `chain` is the set of the event and its ancestors. */
    select(id, chain, reveal) {
      element.querySelectorAll("[aria-selected=true]").forEach((row) => (row.ariaSelected = false));
      for (const { event } of rows)
        options.get(event).classList.toggle("in-chain", chain.has(event));
      current = rows.find((row) => row.event.id === id);
      element.children[current.index + 1].setAttribute("aria-selected", "true");
      element.setAttribute("aria-activedescendant", `event-${current.index}`);
      const top = current.index * ROW;
      const margin = Math.min(2 * ROW, (element.clientHeight - ROW) / 2);
      const [lowest, highest] = [top + ROW + margin - element.clientHeight, top - margin];
      if (reveal) element.scrollTop = Math.min(Math.max(element.scrollTop, lowest), highest);
    },
  };
}
