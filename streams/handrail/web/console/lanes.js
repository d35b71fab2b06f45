// Lays a lineage out as a commit graph is drawn: one row for each event, in lanes.
// An event's children branch off one trunk and a merge's parents join one, so that wide fans stay narrow.

/** Parents before children, and otherwise in the ledger's order. Held events can form a cycle. */
function inCausalOrder(events) {
  const byId = new Map(events.map((event) => [event.id, event]));
  const entered = new Set();
  const ordered = [];
  const stack = events.map((event) => [event, false]).reverse();
  while (stack.length) {
    const [event, ready] = stack.pop();
    if (ready) ordered.push(event);
    else if (!entered.has(event.id)) {
      entered.add(event.id);
      stack.push([event, true]);
      for (const id of event.parents.toReversed())
        if (byId.has(id)) stack.push([byId.get(id), false]);
    }
  }
  return ordered;
}

/** Rows of `{ event, index, lane, parents }`. The edges to a row's children run down its `trunk`. */
export function layOut(events) {
  const rows = inCausalOrder(events).map((event, index) => ({ event, index, children: [] }));
  const byId = new Map(rows.map((row) => [row.event.id, row]));
  for (const row of rows) {
    row.parents = row.event.parents
      .map((id) => byId.get(id))
      .filter((parent) => parent?.index < row.index);
    row.parents.forEach((parent) => parent.children.push(row));
  }
  const busyUntil = [];
  for (const row of rows) {
    const ending = busyUntil.indexOf(row.index);
    const free = busyUntil.findIndex((until) => until < row.index);
    row.lane = row.trunk = ending >= 0 ? ending : free >= 0 ? free : busyUntil.length;
    busyUntil[row.lane] = row.index;
    const only = row.children.length === 1 ? row.children[0] : null;
    if (only?.collector !== undefined) row.trunk = only.collector;
    else if (row.children.length) {
      busyUntil[row.lane] = row.children.at(-1).index;
      if (only) only.collector = row.lane;
    }
  }
  return { rows, lanes: busyUntil.length };
}
