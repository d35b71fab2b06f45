/** Putting reviewers' tokens, and the host's callback, to work on a call that is held. */

import type { Call } from "./call.js";
import { type DecideOptions, type GuardContext } from "./context.js";
import { type Decision, awaitsApproval } from "./decisions.js";
import { HandrailError } from "./errors.js";
import { newId } from "./events.js";
import { readUnverified } from "./tokens.js";

type Answer = string | string[] | null | undefined;

/** Returns tokens to present, or nothing, which leaves the call to the policy's reviewers. */
export type OnApproval =
  | ((call: Call) => Answer | Promise<Answer>)
  | ((call: Call) => Promise<void>)
  | ((call: Call) => void);

export async function present(context: GuardContext, given: string): Promise<Decision> {
  const token = given.trim();
  const { action, sub } = readUnverified(token);
  const type = action === "approve" || action === "reject" ? "approval" : action;
  return context.decide({ type, session_id: sub, id: newId("order"), token });
}

/** Ask for a call's decision, and put it to the callback if it is held for approval. */
export async function askWithCallback(
  context: GuardContext,
  call: Call,
  onApproval: OnApproval | undefined,
  options: DecideOptions,
): Promise<void> {
  const wait = new AbortController();
  const { signal } = options;
  const cancel = () => {
    wait.abort(signal?.reason);
  };
  let answering: Promise<void> | undefined;
  let ended = false;
  const answer = async (callback: OnApproval) => {
    const tokens: unknown[] = [(await callback(call)) ?? []].flat();
    if (!tokens.every((token) => typeof token === "string")) {
      throw new HandrailError(
        "onApproval must return a reviewer's token, a list of them, or nothing",
      );
    }
    for (const token of ended ? [] : tokens) await present(context, token);
  };
  const onDecision = (decision: Decision) => {
    if (!onApproval || !awaitsApproval(decision)) return;
    answering ??= answer(onApproval).catch((error: unknown) => {
      wait.abort(error);
    });
  };
  signal?.throwIfAborted();
  signal?.addEventListener("abort", cancel);
  try {
    await call.ask({ ...options, signal: wait.signal, onDecision });
  } finally {
    ended = true;
    signal?.removeEventListener("abort", cancel);
  }
}
