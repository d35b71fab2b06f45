// The reviewer's Ed25519 key. It signs here, in the browser, and is never sent to the server.
// A remembered key belongs to the sign-in that stored it, and every tab hears when it changes.

import { serverNow } from "./api.js";
import { storedKeys } from "./storage.js";

const LINKED = "handrail.linked-key";
// A server with no API keys has one user. Earlier releases kept every key here.
const UNOWNED = "reviewer";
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
let slot = UNOWNED;
const otherTabs = new BroadcastChannel("handrail.signing-key");

export const publicKey = () => signer?.publicKey;
/** Whether the key exists only in this browser, with no file to load it from again. */
export const isOnlyCopy = () => Boolean(signer && !signer.fromFile);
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
  return { privateKey: await read(false), publicKey: hex(fromBase64(x)), fromFile: true };
}

const remembered = (name = slot) => storedKeys.get(name).catch(() => null);

/** Gives the key that is remembered afterwards. Another tab's is never replaced. */
async function remember(key) {
  await storedKeys.add(slot, key).catch((error) => {
    if (error.name !== "ConstraintError") throw error;
  });
  otherTabs.postMessage({});
  return remembered();
}

export async function loadKeyFile(file, keep) {
  const pem = /-----BEGIN PRIVATE KEY-----([^-]+)-----END/.exec(await file.slice(0, 10_000).text());
  const loaded = await imported(pem?.[1].replace(/\s/g, "") ?? "").catch((error) => {
    if (error.name === "NotSupportedError")
      throw new Error("this browser cannot sign with Ed25519; use a newer one");
    throw new Error("this is not a private key file from “handrail keygen”");
  });
  if (keep && (await remember(loaded)).publicKey !== loaded.publicKey)
    throw new Error("this browser already remembers another key of yours; forget that one first");
  use(loaded);
}

export async function createKey() {
  const pair = await crypto.subtle.generateKey("Ed25519", false, ["sign", "verify"]);
  const created = {
    privateKey: pair.privateKey,
    publicKey: hex(await crypto.subtle.exportKey("raw", pair.publicKey)),
  };
  use(await remember(created));
}

/** Takes up the key of the API key with this name, which is null on a server that has none. */
export async function restoreKey(owner) {
  slot = owner === null ? UNOWNED : `key of ${owner}`;
  const inTab = sessionStorage.getItem(LINKED);
  use(await (inTab ? imported(inTab).catch(() => null) : remembered()));
}

/** The throwaway key in the link that `handrail dev` prints. It lasts for this tab. */
export const linkKey = (base64) => sessionStorage.setItem(LINKED, base64);
export const unlinkKey = () => sessionStorage.removeItem(LINKED);

/** The public half of a key that was remembered with no sign-in. It signs nothing until claimed. */
export const unownedKey = async () => slot !== UNOWNED && (await remembered(UNOWNED))?.publicKey;

export async function claimUnownedKey() {
  const key = await storedKeys.get(UNOWNED);
  const kept = await remember(key);
  if (kept.publicKey === key.publicKey) await storedKeys.remove(UNOWNED);
  use(kept);
}

export async function forgetKey() {
  const forgotten = signer.publicKey;
  if ((await remembered())?.publicKey === forgotten) await storedKeys.remove(slot);
  otherTabs.postMessage({ forgotten });
  unlinkKey();
  use(null);
}

/** At sign-out. A key that was made here has no other copy, so it waits for its owner. */
export async function forgetKeyFile() {
  if ((await remembered())?.fromFile) await storedKeys.remove(slot);
}

otherTabs.onmessage = async ({ data: { forgotten } }) => {
  if (signer && signer.publicKey !== forgotten) return;
  unlinkKey();
  use(await remembered());
};

/** Random, so that no agent can use it up first. */
export const orderId = () => `order-${hex(crypto.getRandomValues(new Uint8Array(12)))}`;

export const digestOf = async (text) => hex(await crypto.subtle.digest("SHA-256", utf8(text)));

/** A token for one order. It lasts 15 minutes, or until `notBefore` if that is later. */
export async function sign(session, claims, notBefore = 0) {
  const { publicKey, privateKey } = signer;
  const now = Math.floor(serverNow() / 1000);
  const token = {
    v: 1,
    iss: publicKey,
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
  return `${signed}.${toBase64Url(await crypto.subtle.sign("Ed25519", privateKey, utf8(signed)))}`;
}
