// What a reviewer can do about a call: approve or reject it while it is held, settle it in doubt.

import { h } from "./dom.js";
import { isAmong } from "./identity.js";
import { badge } from "./parts.js";
import { exact, prose } from "./visible.js";
import { deadline } from "./words.js";

const names = (list) => exact(list.join(", ") || "nobody");
const orderButton = (selector, text, call, action, decide) =>
  h(selector, { "data-key": action, onclick: () => decide(call, action) }, text);

function approval(call, { mayDecide, signer, decide }) {
  const { needed, approved_by, approvers } = call.quorum;
  const signed = approved_by.includes(signer);
  const progress =
    needed === 1 ? "Waiting for approval" : `${approved_by.length} of ${needed} approvals`;
  return h(
    "div.callout.warning",
    h(
      "p",
      h("strong", progress),
      approved_by.length > 0 && [" (", names(approved_by), ")"],
      [" · ", deadline(call.decision.expires_at)],
      h(
        "span.reason",
        ["Asked by ", exact(call.agent_id), "."],
        call.side_effect && " It has a side effect.",
        call.decision.rule && [" Held by ", h("code", exact(call.decision.rule)), "."],
        !isAmong(approvers) && [" Only ", names(approvers), " may decide it."],
      ),
      h("span.reason", prose(call.decision.message)),
    ),
    mayDecide &&
      isAmong(approvers) &&
      h(
        "div.actions",
        signed && badge("good", "You signed"),
        orderButton("button", "Reject…", call, "reject", decide),
        !signed && orderButton("button.primary", "Approve…", call, "approve", decide),
      ),
  );
}

function doubt(call, settlers, { mayDecide, decide }) {
  return h(
    "div.callout.danger",
    h(
      "p",
      h("strong", "Nobody knows whether this call ran"),
      h(
        "span.reason",
        "It was allowed, and no outcome was reported. A retry is refused until it is settled.",
        !isAmong(settlers) && [" Only ", names(settlers), " may settle it."],
      ),
    ),
    mayDecide &&
      isAmong(settlers) &&
      orderButton("button.primary", "Settle…", call, "settle", decide),
  );
}

/** Nothing unless the event is a call whose latest decision no longer tells the whole story. */
export function callPanel(session, event, viewer) {
  switch (event.status) {
    case "awaiting_approval":
      return approval(event, viewer);
    case "in_doubt":
      return doubt(event, session.orders.settle ?? [], viewer);
    case "given_up":
      return h(
        "p.message",
        "Its caller has given it up, so it will not run even if it is approved.",
      );
    case "expired":
      return h("p.message", "Its time for approval is over.");
    default:
      return null;
  }
}
