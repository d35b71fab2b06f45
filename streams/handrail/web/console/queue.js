// What is waiting for this reviewer. One poll serves the view, the count in the bar and the key `n`.

import { get, poll } from "./api.js";
import { fill, h } from "./dom.js";
import { signerName } from "./identity.js";
import { badge, empty, faultText, sessionLink, toast } from "./parts.js";
import { steadyList } from "./steady_list.js";
import { exact, opening } from "./visible.js";
import { ago, counted, deadline } from "./words.js";

export const queueChanges = new EventTarget();
let queue = null;
let everyone = false;
let following = null;
/** The place in the queue of what was last in view. It outlasts that item's decision. */
let place = null;

const filter = () => ({ everyone, reviewer: signerName() ?? "" });
const linkOf = ({ session_id, event_id }) => sessionLink(session_id, event_id);
const signedByMe = (call) => call.approved_by?.includes(signerName());
export const waitingCount = () =>
  queue ? queue.held_calls_total + queue.freezes_total + queue.in_doubt_total : 0;

/** Starts again whenever the reviewer, or what they want to see, changes. */
export function followQueue() {
  const query = filter();
  if (following?.query === JSON.stringify(query)) return;
  following?.stop.abort();
  following = { query: JSON.stringify(query), stop: new AbortController() };
  poll("queue", query, following.stop.signal, (next) => {
    queue = next;
    notePlace();
    queueChanges.dispatchEvent(new Event("change"));
  });
}

/** Each item with a `rank` that sorts as the queue does. */
function ranked({ held_calls, freezes, in_doubt }) {
  const rank = (group, time) => (item) => ({ ...item, rank: [group, time(item), linkOf(item)] });
  return [
    ...held_calls.map(rank(0, (call) => call.expires_at)),
    ...freezes.map(rank(1, (freeze) => -freeze.since)),
    ...in_doubt.map(rank(2, (call) => -call.since)),
  ].sort((a, b) => compare(a.rank, b.rank));
}

const compare = (a, b) => a[0] - b[0] || a[1] - b[1] || (a[2] > b[2]) - (a[2] < b[2]);

export function notePlace() {
  const inView = queue && ranked(queue).find((item) => linkOf(item) === location.hash);
  if (inView) place = inView.rank;
}

/** Opens what waits after the last item in view, passing over calls that this reviewer has signed. */
export async function openNext() {
  try {
    queue = await get("queue", filter());
    notePlace();
    const open = ranked(queue).filter(
      (item) => !signedByMe(item) && linkOf(item) !== location.hash,
    );
    const next = open.find(({ rank }) => !place || compare(rank, place) > 0) ?? open[0];
    if (next) location.hash = linkOf(next);
    else toast("Nothing else is waiting for you.");
  } catch (error) {
    toast(`Cannot read the queue: ${error.message}.`);
  }
}

function item(key, tone, what, detail, when) {
  const draw = (gone) =>
    h(
      "a.row.queued",
      { href: key, "data-key": key },
      h(`span.pip.${gone ? "neutral" : tone}`),
      what,
      detail,
      h("span.when", gone ? badge("neutral", "No longer waiting") : when),
    );
  return { key, draw };
}

const named = (name, ...under) => h("span.what", h("strong", name), h("span.muted", under));
const callName = (call) =>
  named(exact(call.tool), exact(call.agent_id), " in ", exact(call.session_id));

const heldCall = (call) =>
  item(linkOf(call), "warning", callName(call), h("code.detail", opening(call.preview)), [
    signedByMe(call) && badge("good", "You signed"),
    call.needed > 1 && badge("neutral", `${call.approved_by.length} of ${call.needed}`),
    deadline(call.expires_at),
  ]);

const callInDoubt = (call) =>
  item(
    linkOf(call),
    "danger",
    callName(call),
    h("span.detail", "Nobody knows whether it ran. Find out, then settle it."),
    ago(call.since),
  );

const freeze = (frozen) =>
  item(
    linkOf(frozen),
    "danger",
    named(
      exact(frozen.session_id),
      frozen.reason === "drift" ? "A handoff drifted" : "Frozen by a reviewer",
      frozen.later_freezes > 0 && ", and it was frozen again",
    ),
    h("span.detail", opening(frozen.message, 320)),
    ago(frozen.since),
  );

const damaged = (fault) =>
  item(
    fault.session_id
      ? sessionLink(fault.session_id)
      : `#/sessions?${new URLSearchParams({ only: "damaged", at: fault.place })}`,
    "danger",
    named(fault.session_id ? exact(fault.session_id) : "No known session", "Does not verify"),
    h("span.detail", opening(faultText(fault), 320)),
  );

function group(title, items, total) {
  const more = total > items.length && `Showing ${items.length} of ${total.toLocaleString("en")}.`;
  return { title, items, total, more };
}

export function queueView(main, _query, signal) {
  const [list, others] = [steadyList(), h("div.actions")];
  const toggle = h("input", { type: "checkbox", checked: everyone });
  toggle.onchange = () => ((everyone = toggle.checked), followQueue());
  const [toggleText, toggleLabel] = [h("span"), h("label.check", { hidden: true })];
  fill(others, fill(toggleLabel, toggle, toggleText));

  function draw() {
    if (!queue) return;
    toggleLabel.hidden = !everyone && !queue.for_others;
    toggleText.textContent = everyone
      ? "Also show what only others may decide"
      : `Also show ${counted(queue.for_others, "item")} that only others may decide`;
    list.show(
      [
        group("Damage in the ledger", queue.damaged.map(damaged), queue.damaged_total),
        group("Calls waiting for approval", queue.held_calls.map(heldCall), queue.held_calls_total),
        group("Frozen sessions", queue.freezes.map(freeze), queue.freezes_total),
        group("Calls in doubt", queue.in_doubt.map(callInDoubt), queue.in_doubt_total),
      ],
      empty(
        "Nothing is waiting for you",
        "Held calls, frozen sessions and calls in doubt appear here as they happen.",
      ),
    );
  }

  place = null;
  main.append(h("div.page", h("header.title", h("h1", "Queue"), others), list.element));
  queueChanges.addEventListener("change", draw, { signal });
  draw();
}
