// The dialog in which a reviewer signs. Its content is drawn once, from the very values that it
// signs, so nothing that arrives while it is open can change what the signature covers.
//
// It has four phases. In `ready`, nothing has been sent, and Cancel cancels. In `sending`, it cannot
// be closed. In `unknown`, no answer came, so the order may or may not have arrived. In `over`,
// what the order was about has changed, and nothing more can be signed.

import { post, refresh } from "./api.js";
import { fill, h } from "./dom.js";
import { keyLoader, me, signerName } from "./identity.js";
import { closeButton, errorNote, notice, openDialog, sentence, toast } from "./parts.js";
import { orderId, publicKey, sign, signerChanges } from "./signing.js";
import { exact, prose } from "./visible.js";
import { counted } from "./words.js";

const NOTE_CHARACTERS = 600;
const WAIT_SECONDS = 20;
const PATIENCE_MILLISECONDS = (WAIT_SECONDS + 10) * 1000;

function signerNote() {
  if (!publicKey()) return keyLoader();
  const name = signerName();
  if (!name) return h("p.note.warning", "The policy does not list your key.");
  const isAnother = name !== me.name && Object.values(me.reviewers).includes(me.name);
  return h(
    isAnother ? "p.note.warning" : "p.muted",
    ["Signing as ", h("strong", exact(name))],
    isAnother && [", though you signed in as ", exact(me.name)],
    ".",
  );
}

/**
 * `claims()` gives what to sign, or null while the form is incomplete. `overtaken(session)` says
 * why the order no longer makes sense, if it does not.
 */
export function openOrder(live, { title, content, button, type, claims, until, overtaken }) {
  const { session } = live;
  const note = h("input", { autocomplete: "off" });
  const [signer, outcome, tooLong] = [h("div"), h("div"), h("div")];
  const confirm = h(`button.${button.tone}`, { onclick: send }, button.text);
  const cancel = closeButton("Cancel");
  const form = h(
    "fieldset.stack",
    { oninput: drawControls },
    content,
    h("label", "Note (optional). The ledger keeps it, and the agent may read it.", note),
    tooLong,
    signer,
  );
  let [phase, event] = ["ready", null];

  function drawControls() {
    const excess = Array.from(note.value.trim()).length - NOTE_CHARACTERS;
    const complaint = `The note is ${counted(excess, "character")} over the limit of ${NOTE_CHARACTERS}.`;
    fill(tooLong, excess > 0 && h("p.note.warning", { role: "status" }, complaint));
    form.disabled = phase !== "ready";
    confirm.disabled =
      phase === "ready" ? !publicKey() || excess > 0 || !claims() : phase !== "unknown";
    confirm.textContent = phase === "unknown" ? "Send again" : button.text;
    cancel.disabled = phase === "sending";
    cancel.textContent = phase === "ready" || phase === "sending" ? "Cancel" : "Close";
    dialog.setAttribute("closedby", phase === "sending" ? "none" : "closerequest");
  }

  function enter(next, said) {
    phase = next;
    fill(outcome, said);
    drawControls();
    if (!dialog.contains(document.activeElement) || document.activeElement.disabled)
      dialog.querySelector("h2").focus({ preventScroll: true });
  }

  function fail(next, message) {
    if (next === "ready") event = null;
    if (dialog.open) enter(next, errorNote({ message }));
    else
      notice(
        h("strong", `${button.text}, in `, exact(session.session_id), ": "),
        sentence(message),
      );
    if (dialog.open && next === "unknown") follow();
  }

  function decided(decision) {
    if (decision.verdict === "hold")
      return fail("unknown", "the order was sent, but is not decided yet");
    if (decision.verdict === "block") return fail("ready", `refused: ${decision.message}`);
    dialog.close();
    toast(prose(decision.message));
  }

  async function signed() {
    const claimed = { ...claims(), note: note.value.trim() || undefined };
    const parents = type === "approval" ? [claimed.call_id] : undefined;
    const token = await sign(session, claimed, until);
    return { type, session_id: session.session_id, id: orderId(), parents, token };
  }

  async function send() {
    const isFirstTry = phase === "ready";
    enter(
      "sending",
      h("p.note.accent", { role: "status" }, "Sending. It can no longer be cancelled."),
    );
    try {
      // Trying again sends the same event, so an order that was only slow is not given twice.
      event ??= await signed();
      const patience = AbortSignal.timeout(PATIENCE_MILLISECONDS);
      decided(await post("events", JSON.stringify(event), { wait: WAIT_SECONDS }, patience));
    } catch ({ status, message, problem }) {
      const wasRefused = (status >= 400 && status < 500) || problem?.error === "read_only";
      if (!event || (isFirstTry && wasRefused)) fail("ready", `not sent: ${message}`);
      else
        fail(
          "unknown",
          `${message}. The order may still have arrived, and sending it again is safe`,
        );
    }
    refresh();
  }

  function follow() {
    if (phase === "sending" || phase === "over") return;
    const own = event && live.session.events.find(({ id }) => id === event.id)?.decision;
    if (own && own.verdict !== "hold") return decided(own);
    const why = overtaken(live.session);
    if (why && phase === "ready")
      enter("over", h("p.note.warning", { role: "alert" }, why, " Nothing was signed."));
  }

  function drawSigner() {
    fill(signer, signerNote());
    drawControls();
  }

  const dialog = openDialog(title, form, outcome, h("footer", cancel, confirm));
  const closing = new AbortController();
  dialog.addEventListener("close", () => closing.abort());
  dialog.addEventListener("cancel", (escape) => phase === "sending" && escape.preventDefault());
  live.addEventListener("change", follow, { signal: closing.signal });
  signerChanges.addEventListener("change", () => (drawSigner(), follow()), {
    signal: closing.signal,
  });
  drawSigner();
  follow();
}
