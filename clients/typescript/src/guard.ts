/** The way in. A guard decides nothing itself: the workers' policy does. */

import { type OnApproval, present } from "./approvals.js";
import { GuardContext, type WaitOptions } from "./context.js";
import type { Decision } from "./decisions.js";
import { HandrailError } from "./errors.js";
import { type HandrailEvent, checkId, newId } from "./events.js";
import { OverHttp } from "./http.js";
import type { Arguments } from "./json.js";
import { type KafkaOptions, settingsFor } from "./kafka/settings.js";
import { Session } from "./session.js";
import { type Tool, type ToolOptions, checkTool } from "./tools.js";
import type { Observer, Transport } from "./transport.js";

export interface HttpOptions {
  /** Where `handrail serve` listens. */
  url: string | URL;
  apiKey?: string;
}

export type GuardOptions = (KafkaOptions | HttpOptions) & {
  /** How long to wait for a decision (30,000). For a held event it counts from the deadline. */
  timeoutMs?: number;
  /** Given each call to a guarded tool that is held for approval. */
  onApproval?: OnApproval;
};

const DEFAULT_TIMEOUT_MS = 30_000;

/** Make one for a process, and close it. It connects at its first event. */
export class Guard {
  readonly #context: GuardContext;
  readonly #tools = new Map<string, Tool>();
  readonly #onApproval: OnApproval | undefined;

  constructor(options: GuardOptions) {
    this.#context = new GuardContext(
      connectorFor(options),
      options.timeoutMs ?? DEFAULT_TIMEOUT_MS,
    );
    this.#onApproval = options.onApproval;
  }

  /** A new session, or the one with this ID. */
  session(id: string = newId("session")): Session {
    checkId("a session's ID", id);
    return new Session(id, this.#context, this.#tools, this.#onApproval);
  }

  /** Register a tool, for `session.tools`. The policy says whether it has side effects. */
  tool<Args = Arguments>(
    name: string,
    execute: Tool<Args>["execute"],
    options: ToolOptions<Args> = {},
  ): void {
    checkTool(name, execute);
    if (this.#tools.has(name))
      throw new HandrailError(`a tool named "${name}" is already registered`);
    this.#tools.set(name, { ...options, name, execute } as Tool);
  }

  /** Publish a reviewer's token, and give the decision on it. */
  present(token: string): Promise<Decision> {
    return present(this.#context, token);
  }

  /** Publish an event as it is, and give its final decision. */
  submit(event: HandrailEvent, options: WaitOptions = {}): Promise<Decision> {
    return this.#context.decide(event, options);
  }

  /** Send any result that is still on its way, end every wait, and disconnect. */
  close(): Promise<void> {
    return this.#context.close();
  }
}

function connectorFor(
  options: Partial<KafkaOptions & HttpOptions>,
): (observer: Observer) => Promise<Transport> {
  const { url, brokers } = options;
  if (url && !brokers) {
    const transport = new OverHttp(url, options.apiKey);
    return () => Promise.resolve(transport);
  }
  if (brokers && !url) {
    const settings = settingsFor({ ...options, brokers });
    // A host that uses HTTP never loads the Kafka library.
    return async (observer) =>
      new (await import("./kafka/transport.js")).OverKafka(settings, observer);
  }
  throw new HandrailError("a guard needs either `brokers` or `url`");
}
