// A live list in which no row moves under the pointer, or vanishes from under the keyboard.

import { h, refill } from "./dom.js";

const ARRIVED = "Just arrived";

/** The shown rows where they are, those that have gone marked so, and new ones at the very end. */
function keptInPlace(shown, latest) {
  const unplaced = new Map(latest.flatMap(({ items }) => items).map((item) => [item.key, item]));
  const groups = shown.map((group) => ({
    ...group,
    total: latest.find(({ title }) => title === group.title)?.total,
    items: group.items.map((item) => {
      const current = unplaced.get(item.key);
      unplaced.delete(item.key);
      return current ?? { ...item, gone: true };
    }),
  }));
  if (unplaced.size && groups.at(-1).title !== ARRIVED) groups.push({ title: ARRIVED, items: [] });
  groups.at(-1).items.push(...unplaced.values());
  return groups;
}

function section({ title, total, more, items }) {
  const row = (item) => h(item.gone ? "li.gone" : "li", item.draw(item.gone));
  return h(
    "section",
    title && h("h2.group", title, total > 0 && h("span.count", total.toLocaleString("en"))),
    h("ul.card.rows", items.map(row)),
    more && h("p.muted.more", more),
  );
}

/**
 * `show` takes groups of `{ title, total, more, items }`, and what to show when they are empty.
 * An item is `{ key, draw(gone) }`, and draws an element whose `data-key` is that key.
 */
export function steadyList() {
  let [shown, latest, nothing] = [[], [], null];
  let [pointing, pressing] = [false, false];
  const isCurrent = (key) => latest.some(({ items }) => items.some((item) => item.key === key));
  const release = () => setTimeout(() => ((pressing = false), draw()));
  const element = h("div.stack.wide", {
    onpointermove: ({ pointerType }) => (pointing = pointerType !== "touch"),
    onpointerleave: () => ((pointing = false), release()),
    // A row that is drawn again between press and release would lose the click.
    onpointerdown: () => (pressing = true),
    onclick: release,
    onfocusin: ({ target }) =>
      shown !== latest && !pointing && isCurrent(target.dataset.key) && setTimeout(draw),
    onpointerup: ({ pointerType }) => pointerType !== "touch" && release(),
  });

  function draw() {
    if (pressing || !nothing) return;
    const focused = element.contains(document.activeElement) && document.activeElement.dataset.key;
    const inUse = pointing || (focused && !isCurrent(focused));
    shown = inUse && shown.length ? keptInPlace(shown, latest) : latest;
    refill(element, shown.length ? shown.map(section) : h("div.card", nothing));
  }

  return {
    element,
    show(groups, whenEmpty) {
      [latest, nothing] = [groups.filter(({ items }) => items.length), whenEmpty];
      draw();
    },
  };
}
