// What lies behind an event.

/** An event's ancestors, the nearest first. In a trace, what it may quote counts too. */
export function ancestorsOf(event, byId) {
  const found = new Set([event]);
  for (const next of found) {
    for (const id of [...next.parents, ...(next.context ?? [])])
      if (byId.has(id)) found.add(byId.get(id));
  }
  return [...found].slice(1);
}

/** What a handoff may draw on: an event's text, or the stored result that a call reused. */
export const evidenceText = (event) =>
  event.type === "tool_call" ? event.decision.result : event.text;

/** The sources and results behind a handoff, in the session's order. To follow a call is to follow its result. */
export function evidenceBehind(handoff, events) {
  const behind = new Set(
    ancestorsOf(handoff, new Map(events.map((event) => [event.id, event]))).map(({ id }) => id),
  );
  const answersCall = (event) =>
    event.type === "tool_result" &&
    behind.has(event.parents[0]) &&
    event.decision.seq < handoff.decision.seq;
  return events.filter(
    (event) => event.is_evidence && (behind.has(event.id) || answersCall(event)),
  );
}
