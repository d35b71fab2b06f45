/** Guarded tools for the Vercel AI SDK. */

import type { InferToolInput, ToolSet } from "ai";

import { HandrailError } from "./errors.js";
import type { Input } from "./json.js";
import type { Session } from "./session.js";
import type { KeyRule, Tool } from "./tools.js";

export interface GuardToolsOptions<Given extends ToolSet> {
  /** The server that the policy names these tools under. */
  server?: string;
  idempotencyKeys?: { [Name in keyof Given]?: KeyRule<InferToolInput<Given[Name]>> };
  /** The longest wait for each call's decision, a reviewer's included. */
  timeoutMs?: number;
}

/**
 * The same tools, each of which now runs only if Handrail allows it. A refusal reaches the model as
 * the tool's error, and a result becomes evidence for the session's handoffs.
 */
export function guardTools<Given extends ToolSet>(
  session: Session,
  agentId: string,
  tools: Given,
  { server, idempotencyKeys = {}, timeoutMs }: GuardToolsOptions<Given> = {},
): Given {
  const keys = new Map(Object.entries(idempotencyKeys) as [string, KeyRule<unknown>][]);
  for (const name of keys.keys()) {
    if (!Object.hasOwn(tools, name))
      throw new HandrailError(`idempotencyKeys names no tool: "${name}"`);
  }
  const guarded = Object.entries(tools).map(([name, original]) => {
    const execute = original.execute?.bind(original);
    if (!execute) {
      throw new HandrailError(
        `"${name}" has no \`execute\`, so it runs where Handrail cannot stop it; ` +
          "guard it there with session.propose, or add it after guardTools",
      );
    }
    const ask: typeof execute = (input: unknown, options) => {
      const tool: Tool<unknown> = {
        name,
        server,
        idempotencyKey: keys.get(name),
        execute: (copy) => lastOutput(execute(copy, options)),
      };
      return session.callTool(agentId, tool, input as Input, {
        signal: options.abortSignal,
        timeoutMs,
      });
    };
    return [name, { ...original, execute: ask }];
  });
  return Object.fromEntries(guarded) as Given;
}

/** A tool that streams must end within its call, so its preliminary outputs are not passed on. */
async function lastOutput(result: unknown): Promise<unknown> {
  if (typeof result !== "object" || !result || !(Symbol.asyncIterator in result)) return result;
  let last: unknown;
  for await (const output of result as AsyncIterable<unknown>) last = output;
  return last;
}
