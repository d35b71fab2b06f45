// What each of a reviewer's orders shows, signs, and depends on.

import { h } from "./dom.js";
import { exactInput } from "./exact_input.js";
import { signerName } from "./identity.js";
import { titleOf } from "./naming.js";
import { openOrder } from "./order_dialog.js";
import { facts, sentence } from "./parts.js";
import { canSign, digestOf } from "./signing.js";
import { exact, prose } from "./visible.js";
import { deadline } from "./words.js";

const NO_LONGER_HELD = {
  given_up: "Its caller has given this call up.",
  expired: "This call’s time for approval is over.",
};

const eventIn = (session, id) => session.events.find((event) => event.id === id);

/** Every freeze that the next reset ends, the oldest first. */
export const freezeEvents = (session) =>
  session.freezes.map(({ event_id }) => eventIn(session, event_id));

const callFacts = (session, call) => ({
  Tool: h("strong", exact(call.tool)),
  Server: call.server && exact(call.server),
  "Asked by": exact(call.agent_id),
  Session: exact(session.session_id),
  Deployment: exact(session.deployment),
});

/** `action` is "approve" or "reject". */
export async function reviewCall(live, call, action) {
  const digest = canSign ? await digestOf(call.text) : null;
  if (document.querySelector("dialog[open]")) return;
  const approving = action === "approve";
  openOrder(live, {
    title: approving ? "Approve this call?" : "Reject this call?",
    content: [
      facts({ ...callFacts(live.session, call), Deadline: deadline(call.decision.expires_at) }),
      exactInput(call),
      digest &&
        h(
          "p.muted.small",
          "Your signature covers this one call, with exactly this input: SHA-256 ",
          h("code", digest),
        ),
    ],
    button: approving
      ? { tone: "primary", text: "Sign and approve" }
      : { tone: "danger", text: "Sign and reject" },
    type: "approval",
    claims: () => ({
      action,
      tool: call.tool,
      server: call.server,
      input_digest: digest,
      call_id: call.id,
    }),
    until: call.decision.expires_at,
    overtaken(session) {
      const { quorum, status, decision } = eventIn(session, call.id) ?? {};
      if (!decision) return "The ledger no longer has this call.";
      if (!quorum)
        return (
          NO_LONGER_HELD[status] ?? ["This call no longer waits. ", sentence(decision.message)]
        );
      return (
        approving && quorum.approved_by.includes(signerName()) && "You have approved it already."
      );
    },
  });
}

export function settleCall(live, call) {
  const choice = () => h("input", { type: "radio", name: "ran", onchange: drawResult });
  const [ran, didNotRun] = [choice(), choice()];
  const result = h("textarea", { rows: 2 });
  const resultLabel = h("label", { hidden: true }, "What it returned", result);

  function drawResult() {
    resultLabel.hidden = !ran.checked;
  }

  openOrder(live, {
    title: "Did this call run?",
    content: [
      facts({
        ...callFacts(live.session, call),
        "Idempotency key": call.idempotency_key && exact(call.idempotency_key),
      }),
      exactInput(call),
      h("p", "Look in the system that the tool acts on. A wrong answer runs it twice, or never."),
      h("label.check", ran, "It ran. A retry gets the result that you give."),
      h("label.check", didNotRun, "It did not run. A retry may run it."),
      resultLabel,
    ],
    button: { tone: "primary", text: "Sign and settle" },
    type: "settle",
    claims: () =>
      (ran.checked || didNotRun.checked) && {
        action: "settle",
        call_id: call.id,
        result: ran.checked ? result.value : undefined,
      },
    overtaken: (session) =>
      eventIn(session, call.id)?.status !== "in_doubt" &&
      "This call is no longer in doubt: it has reported, or has been settled.",
  });
}

export function resetSession(live) {
  const { session_id, freeze } = live.session;
  const causes = freezeEvents(live.session);
  const { last_verified_text } = causes[0].decision.recovery ?? {};
  openOrder(live, {
    title: "Reset this session?",
    content: [
      facts({ Session: exact(session_id) }),
      causes.length > 1 && h("p.note.warning", `This one reset ends ${causes.length} freezes.`),
      causes.map((cause) =>
        facts({
          "Frozen because": prose(cause.decision.message),
          At: cause.type === "handoff" && titleOf(cause),
        }),
      ),
      h(
        "p",
        "The refused events stay in the ledger but are set aside, and agents may go on from the last verified text.",
      ),
      last_verified_text && h("div.text.quoted", { tabindex: 0 }, prose(last_verified_text)),
    ],
    button: { tone: "primary", text: "Sign and reset" },
    type: "reset",
    claims: () => ({ action: "reset", freeze_hash: freeze.hash }),
    overtaken(session) {
      if (!session.freeze) return "The session is no longer frozen.";
      return session.freeze.hash !== freeze.hash && "It has been frozen again. Read why first.";
    },
  });
}

export function freezeSession(live) {
  openOrder(live, {
    title: "Freeze this session?",
    content: [
      facts({ Session: exact(live.session.session_id) }),
      h(
        "p",
        "Held calls are refused now, and so is every handoff and call until a reviewer resets it. Tools already running are not stopped.",
      ),
    ],
    button: { tone: "danger", text: "Sign and freeze" },
    type: "freeze",
    claims: () => ({ action: "freeze" }),
    overtaken: ({ state }) => state !== "open" && `The session is ${state} already.`,
  });
}
