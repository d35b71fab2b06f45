/** The same bytes as Python: shared vectors, and the records of released versions. */

import assert from "node:assert/strict";
import { createPrivateKey } from "node:crypto";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { HandrailError, type HandrailEvent, type Scope } from "handrail";

import { decisionOf } from "../dist/decisions.js";
import { eventDigest } from "../dist/events.js";
import { argumentsOf, canonicalInput } from "../dist/json.js";
import { decodeDeadLetter, decodeDecision } from "../dist/kafka/records.js";
import { settingsFor } from "../dist/kafka/settings.js";
import { isWhole, outputOf, valueOf } from "../dist/outputs.js";
import { inputDigest } from "../dist/reviewer.js";
import { type Claims, readUnverified, signToken } from "../dist/tokens.js";
import { keyFrom } from "../dist/tools.js";
import { KEY_FILE, ROOT, ops } from "./stack.js";

const golden = (name: string) => readFileSync(new URL(`tests/golden/${name}`, ROOT), "utf8");
const vectors = JSON.parse(golden("vectors-1.json")) as {
  inputs: { json: string; canonical: string; digest: string }[];
  doubles: { double: number; canonical: string }[];
  refused_inputs: string[];
  events: { event: HandrailEvent; digest: string }[];
  keys: { template: string; json: string; key: string }[];
  outputs: { value: unknown; output: string }[];
  tokens: { call?: Scope; claims: Claims; token: string }[];
};

test("inputs have Python's canonical form and digest", () => {
  for (const { json, canonical, digest } of vectors.inputs) {
    assert.equal(canonicalInput(json), canonical);
    assert.equal(inputDigest(argumentsOf(json)), digest);
  }
  for (const { double, canonical } of vectors.doubles) {
    assert.equal(canonicalInput({ n: double }), `{"n":${canonical}}`);
  }
});

test("an input that JSON cannot carry exactly is refused", () => {
  const circular: Record<string, unknown> = {};
  circular.self = circular;
  const values = [NaN, Infinity, new Date(), new Map(), [undefined], () => 1, circular];
  for (const input of [...vectors.refused_inputs, ...values.map((value) => ({ value }))]) {
    assert.throws(() => canonicalInput(input), HandrailError);
  }
});

test("events, keys and stored results are Python's", () => {
  for (const { event, digest } of vectors.events) assert.equal(eventDigest(event), digest);
  for (const { template, json, key } of vectors.keys) {
    assert.equal(keyFrom(template, argumentsOf(json)), key);
  }
  for (const { value, output } of vectors.outputs) {
    assert.deepEqual([outputOf(value), valueOf(output)], [output, value]);
  }
  assert.equal(isWhole(outputOf({ rows: new Map([[1, 2]]) })), false);
});

test("a reviewer signs Python's tokens, byte for byte", (t) => {
  const key = createPrivateKey(readFileSync(KEY_FILE));
  let now = 0;
  t.mock.method(Date, "now", () => now);
  for (const { call, claims, token } of vectors.tokens) {
    now = claims.iat * 1000;
    const { sub, note, call_id = "", freeze_hash = "", result = null } = claims;
    const sign = {
      approve: () => ops.approve(call as Scope, { note }),
      reject: () => ops.reject(call as Scope, { note }),
      freeze: () => ops.freeze(sub, { note }),
      reset: () => ops.reset({ session_id: sub, entry_hash: freeze_hash }, { note }),
      settle: () => ops.settle(sub, call_id, result, { note }),
      erase: () => ops.erase(sub, { note }),
    }[claims.action];
    assert.equal(signToken({ ...readUnverified(sign()), jti: claims.jti }, key), token);
  }
});

test("the first release's decisions and dead letters read the same from Avro and JSON", () => {
  const records = golden("records-1.jsonl")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line) as { kind: string; bytes: string; value: object });
  const ofKind = (wanted: string) => {
    const found = records.filter(({ kind }) => kind === wanted);
    assert.ok(found.length >= 4);
    return found.map(({ bytes, value }) => ({ data: Buffer.from(bytes, "base64"), value }));
  };
  for (const { data, value } of ofKind("decision")) {
    assert.deepEqual(decodeDecision(data), decisionOf(value));
  }
  for (const { data, value } of ofKind("dead_letter")) {
    assert.deepEqual({ ...decodeDeadLetter(data), value: null }, { ...value, value: null });
  }
  const later = decisionOf({ ...ofKind("decision")[0]?.value, verdict: "defer", accepted: true });
  assert.deepEqual([later.verdict, later.accepted], ["block", false]);
});

test("a login for Kafka turns TLS on, unless it is turned off", () => {
  const options = {
    brokers: "kafka:9093",
    sasl: { mechanism: "PLAIN", username: "u", password: "p" },
  } as const;
  assert.ok(settingsFor(options).tls);
  assert.equal(settingsFor({ ...options, tls: false }).tls, undefined);
  assert.equal(settingsFor({ brokers: "kafka:9092" }).tls, undefined);
});
