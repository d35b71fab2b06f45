import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { after, test } from "node:test";

import { generateText, stepCountIs, tool } from "ai";
import { MockLanguageModelV3 } from "ai/test";
import { Guard } from "handrail";
import { guardTools } from "handrail/ai";
import { z } from "zod";

import { variable } from "./stack.js";

const guard = new Guard({ brokers: variable("HANDRAIL_BROKERS"), timeoutMs: 45_000 });
after(() => guard.close());

/** A model that makes these calls, one a step, and then says `text`. */
function scripted(calls: [string, object][], text: string) {
  const usage = {
    inputTokens: { total: 1, noCache: 1, cacheRead: 0, cacheWrite: 0 },
    outputTokens: { total: 1, text: 1, reasoning: 0 },
  };
  return new MockLanguageModelV3({
    doGenerate: () => {
      const [toolName, input] = calls.shift() ?? [];
      return Promise.resolve({
        // Some providers give every call the same ID.
        content: toolName
          ? [{ type: "tool-call", toolCallId: "call_0", toolName, input: JSON.stringify(input) }]
          : [{ type: "text", text }],
        finishReason: { unified: toolName ? "tool-calls" : "stop", raw: undefined },
        usage,
        warnings: [],
      });
    },
  });
}

test("the model is told of a refusal, and its repeated call runs once", async () => {
  const session = guard.session();
  await session.source("Please refund my order.");
  const order = randomUUID();
  const refunded: number[] = [];
  const tools = {
    lookup: tool({
      inputSchema: z.object({}),
      async *execute() {
        yield { total: "looking" };
        yield await Promise.resolve({ total: "$84.20" });
      },
    }),
    refund: tool({
      inputSchema: z.object({ order: z.string(), amount: z.number() }),
      execute: ({ amount }) => {
        refunded.push(amount);
        return `Refunded $${amount.toFixed(2)}.`;
      },
    }),
  };
  const refunds = [8420, 84.2, 84.2].map((amount): [string, object] => [
    "refund",
    { order, amount },
  ]);
  const model = scripted([["lookup", {}], ...refunds], "I refunded $84.20.");
  const decision = await session.runAgent("support", async (turn) => {
    const { text } = await generateText({
      model,
      prompt: turn.text,
      stopWhen: stepCountIs(6),
      tools: guardTools(session, "support", tools, {
        idempotencyKeys: { refund: (input) => `refund:${input.order}` },
      }),
    });
    return text;
  });
  assert.equal(decision.verdict, "allow", decision.message);
  assert.deepEqual(refunded, [84.2]);
  const told = model.doGenerateCalls.map(({ prompt }) => JSON.stringify(prompt.at(-1)));
  assert.match(told[2] ?? "", /error-text.*may not run.*8420/);
  assert.match(told[4] ?? "", /Refunded \$84\.20/);
});

test("a tool that would run elsewhere cannot pass for guarded", () => {
  const tools = { pay: tool({ inputSchema: z.object({}), outputSchema: z.string() }) };
  assert.throws(() => guardTools(guard.session(), "support", tools), /"pay" has no `execute`/);
});
