/** Decisions and dead letters as Kafka holds them: JSON, or Avro's single-object encoding. */

import { readFileSync, readdirSync } from "node:fs";

import avro from "avsc";

import { type Decision, decisionOf } from "../decisions.js";
import { HandrailError } from "../errors.js";

export interface DeadLetter {
  cause: string;
  message: string;
  session_id: string | null;
  event_id: string | null;
  event_digest: string | null;
}

/** The build copies every released schema here. */
const SCHEMAS = new URL("../schemas/", import.meta.url);
const MARKER = "c301";
const HEADER_BYTES = 10;
const CRC_64_AVRO = 0xc15d213aa4d7a795n;

const decisionTypes = typesOf("Decision");
const deadLetterTypes = typesOf("DeadLetter");

export function decodeDecision(data: Buffer): Decision {
  return decisionOf(decode(data, decisionTypes));
}

export function decodeDeadLetter(data: Buffer): DeadLetter {
  return decode(data, deadLetterTypes) as DeadLetter;
}

function decode(data: Buffer, types: Map<string, avro.Type>): unknown {
  const header = data.toString("hex", 0, HEADER_BYTES);
  if (!header.startsWith(MARKER)) return JSON.parse(data.toString());
  const type = types.get(header);
  if (!type) throw new HandrailError("its Avro schema is newer than this package; upgrade it");
  // avsc's records are instances of its own classes, and those from JSON are plain objects.
  return structuredClone<unknown>(type.fromBuffer(data.subarray(HEADER_BYTES)));
}

/** Every version of one record's schema, by the header that names it. */
function typesOf(record: string): Map<string, avro.Type> {
  const types = readdirSync(SCHEMAS)
    .filter((name) => name.startsWith(`handrail.${record}.`))
    .map((name) => JSON.parse(readFileSync(new URL(name, SCHEMAS), "utf8")) as avro.Schema)
    .map((schema) => avro.Type.forSchema(schema));
  return new Map(types.map((type) => [MARKER + fingerprint(JSON.stringify(type.schema())), type]));
}

/** Avro's 64-bit Rabin fingerprint, little-endian. avsc offers only MD5 and the SHAs. */
function fingerprint(canonicalForm: string): string {
  let value = CRC_64_AVRO;
  for (const byte of Buffer.from(canonicalForm)) {
    value ^= BigInt(byte);
    for (let bit = 0; bit < 8; bit++) value = (value >> 1n) ^ (value & 1n ? CRC_64_AVRO : 0n);
  }
  const bytes = Buffer.alloc(8);
  bytes.writeBigUInt64LE(value);
  return bytes.toString("hex");
}
