/** A reviewer's key, and the orders that it signs. Nothing here touches the network. */

import {
  type KeyObject,
  createPrivateKey,
  createPublicKey,
  generateKeyPairSync,
  randomBytes,
} from "node:crypto";
import { readFileSync } from "node:fs";

import type { Decision } from "./decisions.js";
import { HandrailError, rootCause } from "./errors.js";
import { checkId, lengthOf, sha256 } from "./events.js";
import { type Input, canonicalInput } from "./json.js";
import { type Action, type Claims, signToken } from "./tokens.js";

/** One call, such as `call.event`. Without an `id`, it is the first call that is exactly so. */
export interface Scope {
  session_id: string;
  tool: string;
  input: Input;
  server?: string | null;
  id?: string;
}

export interface OrderOptions {
  note?: string;
  /** 900 by default. */
  lifetimeSeconds?: number;
}

const DEFAULT_LIFETIME_SECONDS = 900;
const LONGEST_LIFETIME_SECONDS = 366 * 86_400;
const NOTE_CHARACTERS = 2_000;
const TOKEN_CHARACTERS = 65_536;
const PUBLIC_KEY_BYTES = 32;

/** Signs one-time orders. Each method gives a token, for `guard.present`. */
export class Reviewer {
  /** What the policy lists under `[reviewers]`. */
  readonly publicKey: string;
  readonly deployment: string;
  readonly #key: KeyObject;

  /** `key` is Ed25519: a key object, or unencrypted PKCS #8 in PEM. */
  constructor(key: KeyObject | string, deployment = "default") {
    try {
      this.#key = typeof key === "string" ? createPrivateKey(key) : key;
    } catch {
      throw new HandrailError("not an unencrypted private key in PEM; `handrail keygen` makes one");
    }
    if (this.#key.type !== "private" || this.#key.asymmetricKeyType !== "ed25519") {
      throw new HandrailError("not a private Ed25519 key; `handrail keygen` makes one");
    }
    const wrapped = createPublicKey(this.#key).export({ type: "spki", format: "der" });
    this.publicKey = wrapped.subarray(-PUBLIC_KEY_BYTES).toString("hex");
    this.deployment = deployment;
  }

  static generate(deployment?: string): Reviewer {
    return new Reviewer(generateKeyPairSync("ed25519").privateKey, deployment);
  }

  /** Read a key file, as `handrail keygen` writes it. */
  static load(path: string | URL, deployment?: string): Reviewer {
    try {
      return new Reviewer(readFileSync(path, "utf8"), deployment);
    } catch (error) {
      throw new HandrailError(`${String(path)}: ${rootCause(error)}`);
    }
  }

  /** Let one call run. */
  approve(call: Scope, options: OrderOptions = {}): string {
    return this.#sign("approve", call.session_id, claimsFor(call), options);
  }

  /** Refuse one call, whoever else approves it. The agent is given the note. */
  reject(call: Scope, options: OrderOptions = {}): string {
    return this.#sign("reject", call.session_id, claimsFor(call), options);
  }

  /** Stop a session until a reset. */
  freeze(sessionId: string, options: OrderOptions = {}): string {
    return this.#sign("freeze", sessionId, {}, options);
  }

  /** End this freeze, and no later one. */
  reset(
    freeze: (Pick<Decision, "session_id" | "entry_hash"> & Partial<Decision>) | null,
    options: OrderOptions = {},
  ): string {
    if (!freeze || (freeze.verdict ?? "freeze") !== "freeze") {
      throw new HandrailError("a reset needs the decision that froze the session");
    }
    return this.#sign("reset", freeze.session_id, { freeze_hash: freeze.entry_hash }, options);
  }

  /** Say that a call in doubt ran and gave `result`, or, with null, that it did not run. */
  settle(
    sessionId: string,
    callId: string,
    result: string | null,
    options: OrderOptions = {},
  ): string {
    checkId("a call's ID", callId);
    // To take a missing result for "did not run" would let the tool run again.
    if (result !== null && typeof result !== "string") {
      throw new HandrailError(
        "a settlement needs the call's result as text, or null if it did not run",
      );
    }
    return this.#sign(
      "settle",
      sessionId,
      { call_id: callId, result: result ?? undefined },
      options,
    );
  }

  /** Erase a session's content for good. */
  erase(sessionId: string, options: OrderOptions = {}): string {
    return this.#sign("erase", sessionId, {}, options);
  }

  #sign(action: Action, sessionId: string, claims: Partial<Claims>, options: OrderOptions): string {
    const { note = "", lifetimeSeconds = DEFAULT_LIFETIME_SECONDS } = options;
    checkId("a session's ID", sessionId);
    if (!(lifetimeSeconds > 0 && lifetimeSeconds <= LONGEST_LIFETIME_SECONDS)) {
      throw new HandrailError("a token's lifetime must be more than 0 seconds and at most a year");
    }
    if (lengthOf(note) > NOTE_CHARACTERS) {
      throw new HandrailError(`a note has at most ${NOTE_CHARACTERS} characters`);
    }
    const now = Date.now() / 1000;
    const token = signToken(
      {
        v: 1,
        iss: this.publicKey,
        aud: this.deployment,
        sub: sessionId,
        jti: randomBytes(16).toString("hex"),
        exp: Math.ceil(now + lifetimeSeconds),
        iat: now,
        action,
        ...claims,
        note: note.toWellFormed() || undefined,
      },
      this.#key,
    );
    if (token.length > TOKEN_CHARACTERS) {
      throw new HandrailError(`the token would be over ${TOKEN_CHARACTERS} characters`);
    }
    return token;
  }
}

export function inputDigest(input: Input): string {
  return sha256(canonicalInput(input));
}

function claimsFor({ server, tool, input, id }: Scope): Partial<Claims> {
  return { server: server ?? undefined, tool, input_digest: inputDigest(input), call_id: id };
}
