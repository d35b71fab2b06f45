// The reviewer's Ed25519 key. It signs here, in the browser, and is never sent to the server.

import { serverNow } from "./api.js";
import { storedKeys } from "./storage.js";

const LINKED = "handrail.linked-key";
const LIFETIME_SECONDS = 900;
const utf8 = (text) => new TextEncoder().encode(text);
const hex = (bytes) =>
  Array.from(new Uint8Array(bytes), (byte) => byte.toString(16).padStart(2, "0")).join("");
const fromBase64 = (text) =>
  Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (c) => c.charCodeAt(0));
const toBase64Url = (bytes) =>
  btoa(String.fromCharCode(...new Uint8Array(bytes)))
    .replaceAll("+", "-")
    .replaceAll("/", "_")
    .replaceAll("=", "");

let signer = null;

export const publicKey = () => signer?.publicKey;
export const signerChanges = new EventTarget();
export const canSign = Boolean(crypto.subtle);

function use(next) {
  signer = next;
  signerChanges.dispatchEvent(new Event("change"));
}

async function imported(base64) {
  const read = (extractable) =>
    crypto.subtle.importKey("pkcs8", fromBase64(base64), "Ed25519", extractable, ["sign"]);
  // WebCrypto gives the public half only by exporting. The copy that is kept cannot be exported.
  const { x } = await crypto.subtle.exportKey("jwk", await read(true));
  return { privateKey: await read(false), publicKey: hex(fromBase64(x)) };
}

export async function loadKeyFile(file, remember) {
  const pem = /-----BEGIN PRIVATE KEY-----([^-]+)-----END/.exec(await file.slice(0, 10_000).text());
  const loaded = await imported(pem?.[1].replace(/\s/g, "") ?? "").catch((error) => {
    if (error.name === "NotSupportedError")
      throw new Error("this browser cannot sign with Ed25519; use a newer one");
    throw new Error("this is not a private key file from “handrail keygen”");
  });
  if (remember) await storedKeys.put("reviewer", loaded);
  use(loaded);
}

export async function createKey() {
  const pair = await crypto.subtle.generateKey("Ed25519", false, ["sign", "verify"]);
  const created = {
    privateKey: pair.privateKey,
    publicKey: hex(await crypto.subtle.exportKey("raw", pair.publicKey)),
  };
  await storedKeys.put("reviewer", created);
  use(created);
}

/** `linked` is the throwaway key in the link that `handrail dev` prints. It lasts for this tab. */
export async function restoreKey(linked) {
  if (linked) sessionStorage.setItem(LINKED, linked);
  const inTab = sessionStorage.getItem(LINKED);
  use(await (inTab ? imported(inTab) : storedKeys.get("reviewer")).catch(() => null));
}

export async function forgetKey() {
  if ((await storedKeys.get("reviewer"))?.publicKey === signer.publicKey)
    await storedKeys.remove("reviewer");
  sessionStorage.removeItem(LINKED);
  use(null);
}

/** Random, so that no agent can use it up first, and in the form by which clients know an order. */
export const orderId = () => `order-${hex(crypto.getRandomValues(new Uint8Array(12)))}`;

export const digestOf = async (text) => hex(await crypto.subtle.digest("SHA-256", utf8(text)));

/** A token for one order. It lasts 15 minutes, or until `notBefore` if that is later. */
export async function sign(session, claims, notBefore = 0) {
  const now = Math.floor(serverNow() / 1000);
  const token = {
    v: 1,
    iss: signer.publicKey,
    aud: session.deployment,
    sub: session.session_id,
    jti: crypto.randomUUID(),
    iat: now,
    exp: Math.max(now + LIFETIME_SECONDS, Math.ceil(notBefore / 1000)),
    ...claims,
  };
  const signed = [{ alg: "EdDSA", typ: "JWT" }, token]
    .map((part) => toBase64Url(utf8(JSON.stringify(part))))
    .join(".");
  return `${signed}.${toBase64Url(await crypto.subtle.sign("Ed25519", signer.privateKey, utf8(signed)))}`;
}
