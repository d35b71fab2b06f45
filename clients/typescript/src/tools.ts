/** Tools as a host registers them, and as an agent is given them. */

import type { WaitOptions } from "./context.js";
import type { Decision } from "./decisions.js";
import { HandrailError } from "./errors.js";
import { lengthOf, sha256 } from "./events.js";
import {
  type Arguments,
  type Input,
  argumentsOf,
  canonical,
  isNumeric,
  isPlainObject,
} from "./json.js";

const NAME_CHARACTERS = 200;

/** A template such as "refund:{order_id}", or a function of the input. */
export type KeyRule<Args = Arguments> = string | ((input: Args) => string);

export interface ToolContext {
  /** The call's `allow`, with its `fence`. */
  decision: Decision;
  /** Pass it on to a service that can use it. */
  idempotencyKey: string | undefined;
  signal: AbortSignal | undefined;
}

export interface ToolOptions<Args = Arguments> {
  server?: string;
  /** It overrides the caller's key, so that an agent cannot run the tool again under a new one. */
  idempotencyKey?: KeyRule<Args>;
}

export interface Tool<Args = Arguments, Result = unknown> extends ToolOptions<Args> {
  name: string;
  execute: (input: Args, context: ToolContext) => Result;
}

export interface CallOptions extends WaitOptions {
  idempotencyKey?: string;
}

/** Asks for tools as one agent. It cannot add a source, approve or reset. */
export interface Tools {
  readonly names: readonly string[];
  /** Run the tool if it is allowed, and give what it returns. Throws `Refused` or `Undecided`. */
  call(name: string, input?: Input, options?: CallOptions): Promise<unknown>;
  /** A dry run. It always gets `block`, and `would_be` says what a real call would get. */
  check(name: string, input?: Input): Promise<Decision>;
}

export function checkTool(name: string, execute: unknown): void {
  if (!name || lengthOf(name) > NAME_CHARACTERS) {
    throw new HandrailError(`a tool needs a name of 1 to ${NAME_CHARACTERS} characters`);
  }
  if (typeof execute !== "function") throw new HandrailError(`the tool "${name}" needs a function`);
  if (execute.constructor.name.endsWith("GeneratorFunction")) {
    throw new HandrailError(
      "a tool must return its result; one that yields would run after its call had ended",
    );
  }
}

export function keyFrom<Args>(rule: KeyRule<Args>, input: Arguments): string {
  if (typeof rule !== "string") {
    const key: unknown = rule(argumentsOf(input) as Args);
    if (typeof key === "string") return key;
    throw new HandrailError("the function that gives an idempotency key must return a string");
  }
  const key = rule.replace(/\{([^{}]+)\}/g, (_field, path: string) => {
    const value = argumentAt(input, path);
    if (typeof value === "string") return value;
    if (isNumeric(value)) return canonical(value);
    throw new HandrailError(
      `the idempotency key "${rule}" needs "${path}", as a string or a number`,
    );
  });
  if (lengthOf(key) <= NAME_CHARACTERS) return key;
  return `${Array.from(key).slice(0, 100).join("")}#${sha256(key)}`;
}

/** The value at a name or a dotted path, unless the input has both. */
function argumentAt(input: Arguments, path: string): unknown {
  const child = (parent: unknown, name: string) =>
    isPlainObject(parent) && Object.hasOwn(parent, name) ? parent[name] : undefined;
  const named = child(input, path);
  const nested = path.includes(".") ? path.split(".").reduce<unknown>(child, input) : undefined;
  return named !== undefined && nested !== undefined ? undefined : (named ?? nested);
}
