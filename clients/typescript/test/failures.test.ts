/** Nothing runs without an allow, whatever breaks. */

import assert from "node:assert/strict";
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import type { Socket } from "node:net";
import { text } from "node:stream/consumers";
import { type TestContext, test } from "node:test";

import { Guard, type GuardOptions, OutcomeUnknown, isOutcomeUnknown } from "handrail";

import { listening, ops, variable } from "./stack.js";

const never = { name: "lookup", execute: () => assert.fail("the tool ran") };

function guardFor(t: TestContext, options: GuardOptions): Guard {
  const guard = new Guard(options);
  t.after(() => guard.close());
  return guard;
}

test("a server or a broker that is down is unreachable", async (t) => {
  const { address, url, stop } = await listening(t, () => undefined);
  stop();
  for (const options of [{ url }, { brokers: address }]) {
    const call = guardFor(t, options).session().callTool("a", never, {});
    await assert.rejects(call, { code: "unreachable", message: /ECONNREFUSED/ });
  }
});

test("a server that never answers times out", async (t) => {
  const { url } = await listening(t, () => undefined);
  const guard = guardFor(t, { url, timeoutMs: 200 });
  await assert.rejects(guard.session().callTool("a", never, {}), { code: "timeout" });
});

test("an answer that is no decision allows nothing", async (t) => {
  const { url } = await listening(t, (_request, response) => response.end('{"verdict":"allow"}'));
  const call = guardFor(t, { url }).session().callTool("a", never, {});
  await assert.rejects(call, { code: "unreachable" });
});

test("a wrong API key, or one for another role, is refused", async (t) => {
  const url = variable("TEST_URL");
  await assert.rejects(guardFor(t, { url, apiKey: "wrong" }).session().source("Hello."), {
    code: "unauthorized",
  });
  const agent = guardFor(t, { url, apiKey: variable("TEST_AGENT_KEY") });
  await assert.rejects(agent.present(ops.freeze("any")), { code: "forbidden" });
});

test("a tool runs once though the first answer to every event is lost", async (t) => {
  const seen = new Set<string>();
  const { url } = await listening(t, (request, response) => {
    void text(request).then(async (body) => {
      const answer = await fetch(variable("TEST_URL") + (request.url ?? ""), {
        method: "POST",
        body,
        headers: {
          "content-type": "application/json",
          authorization: `Bearer ${variable("TEST_AGENT_KEY")}`,
        },
      });
      const decision = await answer.text();
      if (seen.has(body)) response.writeHead(answer.status).end(decision);
      else if (seen.add(body).size % 2) response.destroy();
      else response.writeHead(502).end("<h1>Bad gateway</h1>");
    });
  });
  const session = guardFor(t, { url, timeoutMs: 45_000 }).session();
  await session.source("Hello.");
  let runs = 0;
  assert.equal(await session.callTool("a", { name: "lookup", execute: () => ++runs }, {}), 1);
  assert.deepEqual([runs, seen.size], [1, 3]);
});

test("a decision that is made while Kafka's connections are broken still arrives", async (t) => {
  const sockets: Socket[] = [];
  const collect = (message: unknown) => sockets.push((message as { socket: Socket }).socket);
  const guard = guardFor(t, { brokers: variable("HANDRAIL_BROKERS"), timeoutMs: 45_000 });
  const session = guard.session();
  subscribe("net.client.socket", collect);
  await session.source("Hello.");
  const call = await session.propose("a", "publish");
  unsubscribe("net.client.socket", collect);
  const running = call.run(() => "Published.", { timeoutMs: 45_000 });
  assert.ok(sockets.length >= 2);
  for (const socket of sockets) socket.destroy(new Error("cut"));
  const reviewers = guardFor(t, {
    url: variable("TEST_URL"),
    apiKey: variable("TEST_REVIEWER_KEY"),
  });
  await reviewers.present(ops.approve(call.event));
  assert.equal(await running, "Published.");
});

test("closing a guard ends its waits", async (t) => {
  const guard = guardFor(t, { brokers: variable("HANDRAIL_BROKERS"), timeoutMs: 45_000 });
  const session = guard.session();
  await session.source("Hello.");
  const waiting = assert.rejects((await session.propose("a", "publish")).wait(), {
    code: "closed",
  });
  await guard.close();
  await waiting;
  await assert.rejects(session.source("More."), { code: "closed" });
});

test("an approval callback's token runs the tool, and a mere true does not", async (t) => {
  const guard = guardFor(t, {
    brokers: variable("HANDRAIL_BROKERS"),
    timeoutMs: 45_000,
    onApproval: (call) => (call.input.signed ? ops.approve(call.event) : (true as never)),
  });
  const session = guard.session();
  await session.source("Hello.");
  await assert.rejects(session.callTool("a", { ...never, name: "publish" }, {}), /must return/);
  const publish = { name: "publish", execute: () => "Published." };
  assert.equal(await session.callTool("a", publish, { signed: true }), "Published.");
});

test("an outcome is unknown only if the request may have arrived", async (t) => {
  const silent = await listening(t, () => undefined);
  const down = await listening(t, () => undefined);
  down.stop();
  const failure = (work: Promise<unknown>) => work.catch((error: unknown) => error);
  const timedOut = await failure(fetch(silent.url, { signal: AbortSignal.timeout(50) }));
  const notSent = await failure(fetch(down.url));
  const wrapped = (cause: unknown) => new Error("the refund failed", { cause });
  const unknown = [timedOut, wrapped(timedOut), new AggregateError([timedOut, notSent])];
  for (const error of [...unknown, { response: { status: 504 } }, new OutcomeUnknown("lost")]) {
    assert.equal(isOutcomeUnknown(error), true);
  }
  for (const error of [notSent, wrapped(notSent), new Error("declined"), { status: 402 }, null]) {
    assert.equal(isOutcomeUnknown(error), false);
  }
});
