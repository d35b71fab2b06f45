// One live session: its state, its verification, its exports and the reviewer's orders.

import { get, poll, request } from "./api.js";
import { download, fill, h, refill } from "./dom.js";
import { mayReview } from "./identity.js";
import { lineage } from "./lineage.js";
import { freezeSession, resetSession, reviewCall } from "./orders.js";
import {
  badge,
  closeButton,
  empty,
  errorNote,
  openDialog,
  sentence,
  sessionLink,
  stateBadge,
  toast,
} from "./parts.js";
import { openNext } from "./queue.js";
import { exact, plain, prose } from "./visible.js";
import { counted } from "./words.js";

const VERIFY_AT_MOST_EVERY = 5000;

const faultText = ({ seq, problem }) => (seq === undefined ? problem : `entry ${seq}: ${problem}`);

function openExport(session_id) {
  const redact = h("input", { type: "checkbox" });
  const outcome = h("div");
  const save = (format) => async () => {
    try {
      const response = await request("export", {
        query: { session_id, format, redact: redact.checked },
      });
      download(`${session_id.replace(/[^\w-]+/g, "_")}.${format}`, await response.blob());
      dialog.close();
      toast("Exported the session.");
    } catch (error) {
      fill(outcome, errorNote(error));
    }
  };
  const dialog = openDialog(
    "Export this session",
    h(
      "p",
      "The JSON file holds every entry, and ",
      h("code", "handrail verify"),
      " checks it anywhere. The PDF is for reading.",
    ),
    h("label.check", redact, "Redact texts, inputs and outputs (it still verifies)"),
    outcome,
    h(
      "footer",
      closeButton("Cancel"),
      h("button", { onclick: save("pdf") }, "Download PDF"),
      h("button.primary", { onclick: save("json") }, "Download JSON"),
    ),
  );
}

/** Verifying reads the whole session afresh, so a busy one is not verified after every entry. */
function verifier(session_id, signal, status, alarm) {
  let wanted = false;
  let running = false;
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    while (wanted && !signal.aborted) {
      wanted = false;
      try {
        const { ok, entries, faults } = await get("verification", { session_id }, signal);
        fill(
          status,
          ok
            ? h(
                "span.verified-mark",
                `Hash chain verified · ${counted(entries, "entry", "entries")}`,
              )
            : badge("danger", "Verification failed"),
        );
        fill(
          alarm,
          !ok &&
            h(
              "p.note.danger",
              { role: "alert" },
              "The ledger does not verify. ",
              sentence(faultText(faults[0])),
            ),
        );
      } catch (error) {
        fill(status, h("span.muted", `Not verified: ${error.message}`));
      }
      await new Promise((resolve) => setTimeout(resolve, VERIFY_AT_MOST_EVERY));
    }
    running = false;
  };
}

export function sessionView(main, query, signal) {
  const id = query.get("id") ?? "";
  let session = null;
  const [state, actions, banner, alarm] = [h("span.line"), h("div.actions"), h("div"), h("div")];
  const status = h("span.muted", "Verifying…");
  const verify = verifier(id, signal, status, alarm);
  const view = lineage({
    live: true,
    chosen: query.get("event"),
    onchoose: (event) => history.replaceState(null, "", sessionLink(id, event)),
    review: mayReview() ? (call, action) => reviewCall(session, call, action) : null,
  });
  const button = (selector, text, onclick) => h(selector, { "data-key": text, onclick }, text);

  function frozenBanner() {
    const cause = session.events.find((event) => event.id === session.freeze.event_id);
    return h(
      "div.callout.danger",
      h("p", h("strong", "Frozen: "), prose(cause.decision.message)),
      mayReview() && button("button.primary", "Reset…", () => resetSession(session)),
    );
  }

  function draw(next) {
    const first = session === null;
    session = next;
    if (first)
      fill(
        main,
        h(
          "div.page.full",
          h("header.title", h("h1", exact(id)), state, status, actions),
          alarm,
          banner,
          view.element,
        ),
      );
    fill(
      state,
      stateBadge(session.state),
      session.mode === "shadow" && badge("accent", "Shadow mode"),
    );
    refill(
      actions,
      button("button", "Export…", () => openExport(id)),
      mayReview() &&
        session.state === "open" &&
        button("button", "Freeze…", () => freezeSession(session)),
      mayReview() && button("button", "Next in queue", openNext),
    );
    refill(banner, session.freeze && frozenBanner());
    view.show(session);
    if (first) view.focus();
    verify();
  }

  function failed(error) {
    if (session) return;
    const missing = [400, 404].includes(error.status);
    const why = missing
      ? ["The ledger has no session “", exact(id), "”. It will open here if it begins."]
      : sentence(error.message);
    fill(
      main,
      h(
        "div.page",
        h("div.card", empty(missing ? "No such session" : "The session cannot be shown", why)),
      ),
    );
  }

  main.dataset.title = plain(id);
  fill(main, h("p.empty", "Reading the ledger…"));
  poll("session", { session_id: id }, signal, draw, failed);
}
