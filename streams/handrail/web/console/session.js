// One live session: its state, its verification, its exports and the reviewer's orders.

import { fill, h, refill } from "./dom.js";
import { openExport } from "./exporting.js";
import { isAmong, mayReview, signerName } from "./identity.js";
import { lineage } from "./lineage.js";
import { LiveSession } from "./live_session.js";
import { freezeEvents, freezeSession, resetSession, reviewCall, settleCall } from "./orders.js";
import { badge, empty, sentence, sessionLink, stateBadge } from "./parts.js";
import { notePlace, openNext } from "./queue.js";
import { signerChanges } from "./signing.js";
import { verification } from "./verification.js";
import { exact, plain, prose } from "./visible.js";
import { ago } from "./words.js";

const button = (selector, text, onclick) => h(selector, { "data-key": text, onclick }, text);

function unavailable(id, { status, message }) {
  if (status === 409) return empty("This session is damaged", sentence(message));
  if (![400, 404].includes(status)) return empty("The session cannot be shown", sentence(message));
  return empty(
    "No such session",
    "The ledger has no session “",
    exact(id),
    "”. It will open here if it begins.",
  );
}

const erasedBanner = ({ erased_by, erased_at }) =>
  h(
    "div.callout.neutral",
    h(
      "p",
      h("strong", "Erased"),
      [" by ", exact(erased_by), ", ", ago(erased_at)],
      ". Its texts, inputs and outputs are gone. The chain of decisions remains.",
    ),
  );

export function sessionView(main, query, signal) {
  const id = query.get("id") ?? "";
  const live = new LiveSession(id, signal);
  const [state, actions, banner] = [h("span.line"), h("div.actions"), h("div")];
  const { mark, note } = verification(live, signal);
  const mayDecide = () => mayReview() && !live.session.damage && !live.lost;
  const view = lineage({
    live: true,
    chosen: query.get("event"),
    onchoose: (event) => {
      history.replaceState(null, "", sessionLink(id, event));
      notePlace();
    },
    onexport: (event) => openExport(id, event),
    decide: (call, action) =>
      action === "settle" ? settleCall(live, call) : reviewCall(live, call, action),
  });
  const page = h(
    "div.page.full",
    h("header.title", h("h1", exact(id)), state, mark, actions),
    note,
    banner,
    view.element,
  );

  function frozenBanner({ session }) {
    const causes = freezeEvents(session).map(({ decision }, index) =>
      h("span.cause", h("strong", index ? "Frozen again: " : "Frozen: "), prose(decision.message)),
    );
    const reset = isAmong(session.orders.reset)
      ? button("button.primary", "Reset…", () => resetSession(live))
      : h("span.muted", "The policy does not let you reset it.");
    return h("div.callout.danger", h("p", causes), mayDecide() && reset);
  }

  function draw() {
    const { session, error } = live;
    if (!session) return error && fill(main, h("div.page", h("div.card", unavailable(id, error))));
    const first = !page.isConnected;
    if (first) fill(main, page);
    fill(
      state,
      session.damage ? badge("danger", "Damaged") : stateBadge(session.state),
      session.mode === "shadow" && badge("accent", "Shadow mode"),
    );
    refill(
      actions,
      button("button", "Export…", () => openExport(id)),
      mayReview() &&
        session.state === "open" &&
        isAmong(session.orders.freeze) &&
        button("button", "Freeze…", () => freezeSession(live)),
      mayReview() && button("button", "Next in queue", openNext),
    );
    refill(
      banner,
      session.freeze && frozenBanner(live),
      session.erased_at && erasedBanner(session),
    );
    view.show(session, { mayDecide: mayDecide(), signer: signerName() });
    if (first) view.focus();
  }

  main.dataset.title = plain(id);
  fill(main, h("p.empty", "Reading the ledger…"));
  live.addEventListener("change", draw);
  signerChanges.addEventListener("change", draw, { signal });
}
