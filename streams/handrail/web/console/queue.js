// What is waiting for a reviewer.

import { get, poll } from "./api.js";
import { h, refill } from "./dom.js";
import { empty, errorNote, sessionLink, toast } from "./parts.js";
import { exact, opening } from "./visible.js";
import { ago, deadline } from "./words.js";

function row({ session_id, event_id }, ...cells) {
  const href = sessionLink(session_id, event_id);
  return h("li", h("a.row.queued", { href, "data-key": href }, cells));
}

const callName = (call) =>
  h(
    "span.what",
    h("strong", exact(call.tool)),
    h("span.muted", exact(call.agent_id), " in ", exact(call.session_id)),
  );

const heldCall = (call) =>
  row(
    call,
    h("span.pip.warning"),
    callName(call),
    h("code.detail", opening(call.preview)),
    deadline(call.expires_at),
  );

const callInDoubt = (call) =>
  row(
    call,
    h("span.pip.danger"),
    callName(call),
    h("span.detail", "No result came. See whether it ran, then use ", h("code", "handrail settle")),
    ago(call.since),
  );

const freeze = (frozen) =>
  row(
    frozen,
    h("span.pip.danger"),
    h(
      "span.what",
      h("strong", exact(frozen.session_id)),
      h("span.muted", frozen.reason === "drift" ? "A handoff drifted" : "Frozen by a reviewer"),
    ),
    h("span.detail", opening(frozen.message, 320)),
    ago(frozen.since),
  );

function group(title, rows, total) {
  if (!total) return null;
  const more =
    total > rows.length &&
    h("p.muted.more", `Showing ${rows.length} of ${total.toLocaleString("en")}.`);
  return h(
    "section",
    h("h2.group", title, h("span.count", String(total))),
    h("ul.card.rows", rows),
    more,
  );
}

export const waitingCount = (queue) =>
  queue.held_calls_total + queue.freezes_total + queue.in_doubt_total;

/** Opens what waits after the event in view, or else the most urgent. */
export async function openNext() {
  try {
    const { held_calls, freezes, in_doubt } = await get("queue");
    const links = [...held_calls, ...freezes, ...in_doubt].map(({ session_id, event_id }) =>
      sessionLink(session_id, event_id),
    );
    const next = links[(links.indexOf(location.hash) + 1) % links.length];
    if (next && next !== location.hash) location.hash = next;
    else toast("Nothing else is waiting.");
  } catch (error) {
    toast(`Cannot read the queue: ${error.message}.`);
  }
}

export function queueView(main, _query, signal) {
  const body = h("div.stack.wide");
  main.append(h("div.page", h("header.title", h("h1", "Queue")), body));
  const draw = (queue) =>
    refill(
      body,
      group("Calls waiting for approval", queue.held_calls.map(heldCall), queue.held_calls_total),
      group("Frozen sessions", queue.freezes.map(freeze), queue.freezes_total),
      group("Calls in doubt", queue.in_doubt.map(callInDoubt), queue.in_doubt_total),
      waitingCount(queue) === 0 &&
        h(
          "div.card",
          empty(
            "Nothing is waiting for you",
            "Held calls, frozen sessions and calls in doubt appear here as they happen.",
          ),
        ),
    );
  poll("queue", {}, signal, draw, (error) => body.firstChild || refill(body, errorNote(error)));
}
