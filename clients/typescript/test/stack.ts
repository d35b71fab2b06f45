/** What stack.py has started, and ways to stand between it and a guard. */

import assert from "node:assert/strict";
import { once } from "node:events";
import { type RequestListener, createServer } from "node:http";
import type { AddressInfo } from "node:net";
import type { TestContext } from "node:test";

import { Refused, Reviewer } from "handrail";

export const ROOT = new URL("../../../", import.meta.url);
export const KEY_FILE = new URL("tests/golden/reviewer-key-1.pem", ROOT);
export const ops = Reviewer.load(KEY_FILE);

export function variable(name: string): string {
  return process.env[name] ?? assert.fail(`${name} is not set; run the tests with ./check`);
}

export function refused(reason: string) {
  return (error: unknown) => {
    assert.ok(error instanceof Refused, String(error));
    assert.equal(error.decision.reason, reason);
    return true;
  };
}

/** A server on a free loopback port, for the length of a test. */
export async function listening(t: TestContext, listener: RequestListener) {
  const server = createServer(listener).listen(0, "127.0.0.1");
  await once(server, "listening");
  const stop = () => {
    server.close();
    server.closeAllConnections();
  };
  t.after(stop);
  const address = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { address, url: `http://${address}`, stop };
}
