/** The transport that asks `handrail serve`. */

import { setTimeout as sleep } from "node:timers/promises";

import { createParser } from "eventsource-parser";

import { type Decision, awaitsApproval, decisionOf } from "./decisions.js";
import { HandrailError, Undecided, rootCause } from "./errors.js";
import type { HandrailEvent } from "./events.js";
import { RETRY_MS, type Transport } from "./transport.js";
import { wasNeverSent } from "./unknown-outcomes.js";

/** Under the idle time-out of common proxies. */
const LONG_WAIT_SECONDS = 25;
const PASSING_STATUSES = [408, 429, 502, 503, 504];

export class OverHttp implements Transport {
  readonly historyEnds = false;
  readonly #base: URL;
  readonly #headers: Record<string, string>;

  constructor(url: string | URL, apiKey: string | undefined) {
    const base = URL.canParse(String(url)) ? new URL(url) : null;
    if (!base || !["http:", "https:"].includes(base.protocol) || base.username || base.password) {
      throw new HandrailError('`url` must be like "https://guard.example", with no login in it');
    }
    if (!base.pathname.endsWith("/")) base.pathname += "/";
    this.#base = base;
    // A secret that was read from a file ends with the file's line break.
    const key = apiKey?.trim();
    if (key && !/^[ -~]+$/.test(key)) throw new HandrailError("`apiKey` must be printable ASCII");
    this.#headers = key ? { authorization: `Bearer ${key}` } : {};
  }

  async send(
    event: HandrailEvent,
    take: (decision: Decision) => boolean,
    signal: AbortSignal,
  ): Promise<void> {
    const body = JSON.stringify(event);
    const headers = { "content-type": "application/json" };
    // A result waits for the server to come back, since its tool has run.
    let mayHaveArrived = event.type === "tool_result";
    let waitSeconds = 0;
    for (;;) {
      let response: Response, text: string;
      try {
        const path = `api/events?wait=${waitSeconds}`;
        response = await this.#fetch(path, headers, { method: "POST", body, signal });
        text = await response.text();
      } catch (error) {
        if (!mayHaveArrived && wasNeverSent(error)) throw this.#unreachable(error);
        mayHaveArrived = true;
        await sleep(RETRY_MS, undefined, { signal });
        continue;
      }
      mayHaveArrived = true;
      if (response.ok) {
        const decision = this.#decisionIn(text, event.session_id);
        if (decision.event_id !== event.id) throw this.#notHandrail();
        if (take(decision)) return;
        // The server answers early only with a final decision, and another hold may come first.
        waitSeconds = awaitsApproval(decision) ? LONG_WAIT_SECONDS : 1;
        continue;
      }
      const refusal = refusalIn(response.status, text);
      if (!PASSING_STATUSES.includes(response.status) || refusal.code === "read_only")
        throw refusal;
      const askedMs = Number(response.headers.get("retry-after")) * 1000;
      await sleep(askedMs > 0 ? Math.min(askedMs, 60_000) : RETRY_MS, undefined, { signal });
    }
  }

  async history(
    sessionId: string,
    fromSeq: number,
    isLast: (decision: Decision) => boolean,
    signal: AbortSignal,
  ): Promise<Decision[]> {
    const path = `api/decisions?session_id=${encodeURIComponent(sessionId)}`;
    const headers: Record<string, string> = fromSeq ? { "last-event-id": `${fromSeq - 1}` } : {};
    const decisions: Decision[] = [];
    const parser = createParser({
      onEvent: ({ data }) => decisions.push(this.#decisionIn(data, sessionId)),
    });
    try {
      const response = await this.#fetch(path, headers, { signal });
      if (!response.ok || !response.body) throw refusalIn(response.status, await response.text());
      for await (const chunk of response.body.pipeThrough(new TextDecoderStream())) {
        const known = decisions.length;
        parser.feed(chunk);
        if (decisions.slice(known).some(isLast)) return decisions;
      }
    } catch (error) {
      throw error instanceof Undecided ? error : this.#unreachable(error);
    }
    throw this.#unreachable("its stream of decisions ended early");
  }

  close(): Promise<void> {
    return Promise.resolve();
  }

  #fetch(path: string, headers: Record<string, string>, init: RequestInit): Promise<Response> {
    return fetch(new URL(path, this.#base), {
      ...init,
      headers: { ...this.#headers, ...headers },
      redirect: "manual",
    });
  }

  #decisionIn(text: string, sessionId: string): Decision {
    let decision: Decision;
    try {
      decision = decisionOf(JSON.parse(text));
    } catch {
      throw this.#notHandrail();
    }
    if (decision.session_id !== sessionId) throw this.#notHandrail();
    return decision;
  }

  #notHandrail(): Undecided {
    return this.#unreachable("its answer is not the decision; is that `handrail serve`?");
  }

  #unreachable(error: unknown): Undecided {
    return new Undecided(`cannot use ${this.#base.href}: ${rootCause(error)}`, "unreachable");
  }
}

function refusalIn(status: number, text: string): Undecided {
  try {
    const { error, message } = JSON.parse(text) as Record<string, unknown>;
    if (typeof error === "string" && typeof message === "string") {
      return new Undecided(message, error);
    }
  } catch {
    // A proxy's own page, of which only the status says anything.
  }
  return new Undecided(
    `the server answered ${status}`,
    status === 413 ? "too_large" : "unreachable",
  );
}
