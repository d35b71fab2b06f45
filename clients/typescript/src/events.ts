/** What hosts and reviewers publish. The fields have the names that they have on the wire. */

import { createHash, randomBytes } from "node:crypto";

import { HandrailError } from "./errors.js";
import { canonical, canonicalInput } from "./json.js";

interface Common {
  session_id: string;
  id: string;
  parents?: string[];
  timestamp?: number;
}

export interface Source extends Common {
  type: "source";
  text: string;
  label?: string;
  guardrail?: string;
  trusted?: boolean;
}

export interface Handoff extends Common {
  type: "handoff";
  agent_id: string;
  text: string;
  claims?: Record<string, string>;
  dry_run?: boolean;
}

export interface Close extends Common {
  type: "close";
}

export interface ToolCall extends Common {
  type: "tool_call";
  agent_id: string;
  tool: string;
  /** The arguments as JSON text, which keeps every number exact wherever the event is stored. */
  input: string;
  server?: string;
  idempotency_key?: string;
  dry_run?: boolean;
  lock_scope?: string;
  run_by?: "caller" | "caller_unless_approved";
}

export interface ToolStart extends Common {
  type: "tool_start";
  call_id: string;
}

export interface ToolResult extends Common {
  type: "tool_result";
  call_id: string;
  output: string;
  is_error?: boolean;
  outcome_unknown?: boolean;
  not_run?: boolean;
  duration_ms?: number;
}

export interface SignedOrder extends Common {
  type: "approval" | "reset" | "freeze" | "settle" | "erase";
  token: string;
}

export type HandrailEvent =
  Source | Handoff | Close | ToolCall | ToolStart | ToolResult | SignedOrder;

const ID_CHARACTERS = 128;
const DEFAULTS: Record<string, unknown> = {
  trusted: true,
  dry_run: false,
  is_error: false,
  outcome_unknown: false,
  not_run: false,
};
const ORDER_FIELDS = ["token"];
const FIELDS: Record<string, string[] | undefined> = {
  source: ["text", "label", "guardrail", "trusted"],
  handoff: ["agent_id", "text", "claims", "dry_run"],
  tool_call: [
    ...["agent_id", "tool", "input", "server"],
    ...["idempotency_key", "dry_run", "lock_scope", "run_by"],
  ],
  tool_start: ["call_id"],
  tool_result: ["call_id", "output", "is_error", "outcome_unknown", "not_run", "duration_ms"],
  approval: ORDER_FIELDS,
  reset: ORDER_FIELDS,
  freeze: ORDER_FIELDS,
  settle: ORDER_FIELDS,
  erase: ORDER_FIELDS,
};

/** What makes two events the same: their own fields but the timestamp, with no defaults. */
export function eventDigest(event: HandrailEvent): string {
  const own = ["type", "session_id", "id", "parents", ...(FIELDS[event.type] ?? [])];
  const fields = Object.fromEntries<unknown>(
    Object.entries(event).filter(
      ([name, value]) => own.includes(name) && value !== null && value !== DEFAULTS[name],
    ),
  );
  if (event.type === "tool_call") fields.input = canonicalInput(event.input);
  return sha256(canonical(fields));
}

export function sha256(text: string): string {
  return createHash("sha256").update(text).digest("hex");
}

export function newId(kind: string): string {
  return `${kind}-${randomBytes(12).toString("hex")}`;
}

/** No decision can name an event without usable IDs, so it would only time out. */
export function checkId(name: string, id: unknown): void {
  if (typeof id !== "string" || !id || !id.isWellFormed() || lengthOf(id) > ID_CHARACTERS) {
    throw new HandrailError(`${name} must be a string of 1 to ${ID_CHARACTERS} characters`);
  }
}

/** In code points, as the workers count. */
export function lengthOf(text: string): number {
  return Array.from(text).length;
}
