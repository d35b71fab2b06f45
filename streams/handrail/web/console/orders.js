// The dialogs in which a reviewer signs. Each is drawn once, from the very values that it signs,
// so nothing that arrives while it is open can change what the signature covers.

import { post, refresh } from "./api.js";
import { fill, h } from "./dom.js";
import { exactInput } from "./exact_input.js";
import { keyLoader, signerName } from "./identity.js";
import { closeButton, errorNote, facts, openDialog, sentence, toast } from "./parts.js";
import { canSign, digestOf, orderId, publicKey, sign, signerChanges } from "./signing.js";
import { exact, prose } from "./visible.js";
import { deadline } from "./words.js";

function openOrder(session, { title, content, button, type, claims, until }) {
  const note = h("input", { maxlength: 600, autocomplete: "off" });
  const signer = h("div");
  const outcome = h("div");
  const confirm = h(`button.${button.tone}`, { onclick: send }, button.text);
  let event = null;

  function drawSigner() {
    const name = signerName(session.reviewers);
    confirm.disabled = !publicKey();
    if (!publicKey()) fill(signer, keyLoader());
    else if (name) fill(signer, h("p.muted", "Signing as ", h("strong", exact(name)), "."));
    else fill(signer, h("p.note.warning", "This session’s policy does not list your key."));
  }

  async function send() {
    confirm.disabled = note.disabled = true;
    fill(outcome);
    try {
      // Trying again sends the same event, so an order that was only slow is not given twice.
      event ??= {
        type,
        session_id: session.session_id,
        id: orderId(),
        parents: claims.call_id && [claims.call_id],
        token: await sign(session, { ...claims, note: note.value.trim() || undefined }, until),
      };
      const decision = await post("events", JSON.stringify(event), { wait: 20 });
      refresh();
      if (decision.verdict === "hold")
        throw new Error("the order was sent, but is not decided yet");
      event = null;
      if (decision.verdict === "block") throw new Error(`refused: ${decision.message}`);
      dialog.close();
      toast(prose(decision.message));
    } catch (error) {
      fill(outcome, errorNote(error));
      confirm.disabled = false;
      note.disabled = event !== null;
      confirm.focus();
    }
  }

  drawSigner();
  signerChanges.addEventListener("change", drawSigner);
  const dialog = openDialog(
    title,
    content,
    h("label", "Note for the ledger (optional)", note),
    signer,
    outcome,
    h("footer", closeButton("Cancel"), confirm),
  );
  dialog.addEventListener("close", () => signerChanges.removeEventListener("change", drawSigner));
}

/** `action` is "approve" or "reject". */
export async function reviewCall(session, call, action) {
  const digest = canSign ? await digestOf(call.text) : null;
  if (document.querySelector("dialog[open]")) return;
  const approving = action === "approve";
  openOrder(session, {
    title: approving ? "Approve this call?" : "Reject this call?",
    content: [
      facts({
        Tool: h("strong", exact(call.tool)),
        Server: call.server && exact(call.server),
        "Asked by": exact(call.agent_id),
        Session: exact(session.session_id),
        Deployment: exact(session.deployment),
        Deadline: deadline(call.decision.expires_at),
      }),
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
    claims: {
      action,
      tool: call.tool,
      server: call.server,
      input_digest: digest,
      call_id: call.id,
    },
    until: call.decision.expires_at,
  });
}

export function resetSession(session) {
  const { message, recovery } = session.events.find(
    ({ id }) => id === session.freeze.event_id,
  ).decision;
  openOrder(session, {
    title: "Reset this session?",
    content: [
      facts({ Session: exact(session.session_id), "Frozen because": prose(message) }),
      h(
        "p",
        sentence(
          "the refused events stay in the ledger but are set aside, and agents may go on from the last verified text",
        ),
      ),
      recovery?.last_verified_text &&
        h("div.text.quoted", { tabindex: 0 }, prose(recovery.last_verified_text)),
    ],
    button: { tone: "primary", text: "Sign and reset" },
    type: "reset",
    claims: { action: "reset", freeze_hash: session.freeze.hash },
  });
}

export function freezeSession(session) {
  openOrder(session, {
    title: "Freeze this session?",
    content: [
      facts({ Session: exact(session.session_id) }),
      h(
        "p",
        "Held calls are refused now, and so is every handoff and call until a reviewer resets it. Tools already running are not stopped.",
      ),
    ],
    button: { tone: "danger", text: "Sign and freeze" },
    type: "freeze",
    claims: { action: "freeze" },
  });
}
