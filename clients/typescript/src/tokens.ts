/** Reviewers' signed orders: Ed25519 JWTs (RFC 7519, RFC 8037). Only the workers verify them. */

import { type KeyObject, sign } from "node:crypto";

import { HandrailError } from "./errors.js";

const ACTIONS = ["approve", "reject", "freeze", "reset", "settle", "erase"] as const;
const HEADER = { alg: "EdDSA", typ: "JWT" };

export type Action = (typeof ACTIONS)[number];

export interface Claims {
  v: 1;
  iss: string;
  aud: string;
  sub: string;
  jti: string;
  exp: number;
  iat: number;
  action: Action;
  server?: string;
  tool?: string;
  input_digest?: string;
  call_id?: string;
  freeze_hash?: string;
  result?: string;
  note?: string;
}

export function signToken(claims: Claims, key: KeyObject): string {
  const parts = [HEADER, claims].map((part) => Buffer.from(JSON.stringify(part)));
  const signed = parts.map((part) => part.toString("base64url")).join(".");
  return `${signed}.${sign(null, Buffer.from(signed), key).toString("base64url")}`;
}

export function readUnverified(token: string): Claims {
  try {
    const payload = Buffer.from(token.split(".")[1] ?? "", "base64url");
    const claims = JSON.parse(payload.toString()) as Claims;
    if (ACTIONS.includes(claims.action) && typeof claims.sub === "string") return claims;
  } catch {
    // It gets the same message as any other text that is no token.
  }
  throw new HandrailError("this is not a Handrail token");
}
