// Who the reviewer is: the API key that opens the server, and the key that signs their orders.

import { get, setApiKey } from "./api.js";
import { fill, h } from "./dom.js";
import { closeButton, errorNote, facts, openDialog } from "./parts.js";
import { canSign, createKey, forgetKey, loadKeyFile, publicKey, signerChanges } from "./signing.js";
import { exact } from "./visible.js";

export let me = null;
export const mayReview = () => me.roles.includes("reviewer");
export const signerName = (reviewers = {}) => reviewers[publicKey()] ?? me?.reviewers[publicKey()];

export const setMe = (next) => (me = next);
export const identify = () => get("me").then(setMe);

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
    confirm("Forget this key? One that was created in this browser is lost for good.") &&
    forgetKey();
  return [
    facts({ Reviewer: name && exact(name), "Public key": h("code", publicKey()) }),
    !name &&
      h(
        "p.note.warning",
        "The policy does not list this key. Add it under [reviewers], or its orders will be refused.",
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
  const readOnly = () => h("p", "This API key can read, verify and export. It cannot send orders.");
  const draw = () => fill(body, mayReview() ? (publicKey() ? keyInUse() : noKey()) : readOnly());
  const signOut = () => {
    setApiKey(null);
    location.reload();
  };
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
