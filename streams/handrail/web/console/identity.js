// Who the reviewer is: the API key that opens the server, and the key that signs their orders.

import { get, setApiKey } from "./api.js";
import { fill, h } from "./dom.js";
import { closeButton, errorNote, facts, openDialog } from "./parts.js";
import {
  canSign,
  claimUnownedKey,
  createKey,
  forgetKey,
  forgetKeyFile,
  isOnlyCopy,
  loadKeyFile,
  publicKey,
  signerChanges,
  unlinkKey,
  unownedKey,
} from "./signing.js";
import { exact } from "./visible.js";

const SIGNED_IN_AT = "handrail.signed-in-at";
const signedOutAt = () => `handrail.signed-out-at:${me.name}`;

export let me = null;
export const mayReview = () => me.roles.includes("reviewer") && !me.read_only;
export const signerName = () => me?.reviewers[publicKey()];
/** True too while no listed key is loaded, since the dialog then asks for one. */
export const isAmong = (names) => !signerName() || names.includes(signerName());

export function setMe(next) {
  me = next;
  // The policy may now list the key, or list it under another name.
  signerChanges.dispatchEvent(new Event("change"));
}

export const identify = () => get("me").then(setMe);

/** Leaves if this sign-in was ended in any tab, even while this one slept. */
export function leaveIfSignedOut() {
  const endedAt = me?.name && localStorage.getItem(signedOutAt());
  if (!endedAt || Number(endedAt) < Number(sessionStorage.getItem(SIGNED_IN_AT))) return false;
  sessionStorage.clear();
  location.reload();
  return true;
}

async function signOut() {
  await forgetKeyFile();
  localStorage.setItem(signedOutAt(), Date.now());
  sessionStorage.clear();
  location.reload();
}

addEventListener("storage", leaveIfSignedOut);

export function signInView(refused, done) {
  const input = h("input", {
    type: "password",
    required: true,
    autocomplete: "current-password",
    pattern: " *[!-~]+ *",
  });
  const outcome = h("div", refused && errorNote(refused));
  const onsubmit = async (event) => {
    event.preventDefault();
    setApiKey(input.value.trim());
    sessionStorage.setItem(SIGNED_IN_AT, Date.now());
    unlinkKey();
    await identify().then(done, (error) => fill(outcome, errorNote(error)));
  };
  queueMicrotask(() => input.focus());
  return h(
    "form.card.sign-in",
    { onsubmit },
    h("h1", "Sign in"),
    h("p.muted", "Enter a reviewer’s or an auditor’s API key. It is kept until this tab closes."),
    h("label", "API key", input),
    outcome,
    h("button.primary", "Sign in"),
  );
}

function claimOffer() {
  const element = h("div");
  const claim = () => claimUnownedKey().catch((error) => fill(element, errorNote(error)));
  const offer = (key) =>
    h(
      "div.callout.neutral",
      h(
        "p",
        "This browser holds a key that belongs to no sign-in: ",
        exact(me.reviewers[key] ?? key),
      ),
      h("button", { onclick: claim }, "It is mine"),
    );
  unownedKey().then((key) => key && fill(element, offer(key)));
  return element;
}

export function keyLoader() {
  if (!canSign)
    return h("p.note.warning", "Browsers sign only on pages served over HTTPS or from localhost.");
  const outcome = h("div");
  const remember = h("input", { type: "checkbox" });
  const onchange = ({ target }) =>
    target.files[0] &&
    loadKeyFile(target.files[0], remember.checked).catch((error) =>
      fill(outcome, errorNote(error)),
    );
  return h(
    "div.stack",
    claimOffer(),
    h(
      "p.muted",
      "Choose the file that ",
      h("code", "handrail keygen"),
      " wrote. It signs in this browser and is never uploaded.",
    ),
    h("label.check", remember, "Remember it in this browser"),
    h("label", "Signing key file", h("input", { type: "file", onchange })),
    outcome,
  );
}

function keyInUse() {
  const name = signerName();
  const forget = () =>
    confirm(
      isOnlyCopy() ? "Forget this key for good? It has no other copy." : "Forget this key?",
    ) && forgetKey();
  return [
    facts({ Reviewer: name && exact(name), "Public key": h("code", publicKey()) }),
    !name &&
      h(
        "p.note.warning",
        "The policy does not list this key. Add it under [reviewers], or its orders will be refused.",
      ),
    me.name &&
      h(
        "p.muted",
        isOnlyCopy()
          ? [
              "It has no other copy, so after you sign out it waits here for ",
              exact(me.name),
              " alone.",
            ]
          : "Signing out forgets it, in every tab.",
      ),
    h("button", { onclick: forget }, "Forget this key"),
  ];
}

export function openIdentity() {
  const body = h("div.stack");
  const create = () => createKey().catch((error) => body.append(errorNote(error)));
  const noKey = () => [
    keyLoader(),
    canSign && h("button", { onclick: create }, "Or create a key in this browser"),
  ];
  const readOnly = () => h("p", "You can read, verify and export here, but not send orders.");
  const draw = () => fill(body, mayReview() ? (publicKey() ? keyInUse() : noKey()) : readOnly());
  draw();
  signerChanges.addEventListener("change", draw);
  openDialog(
    mayReview() ? "Signing key" : "Read only",
    body,
    h(
      "footer",
      me.name && h("button", { onclick: signOut }, "Sign out of ", exact(me.name)),
      closeButton("Done"),
    ),
  ).addEventListener("close", () => signerChanges.removeEventListener("change", draw));
}
