/**
 * The transport that asks the workers over Kafka. The rules that this module keeps:
 *
 * 1. The decisions and dead letters are being followed before an event is sent.
 * 2. After any failure it connects anew and sends each open event again, which repeats its decision.
 * 3. Only a decision that names an event's digest, and not merely its ID, can let it go on.
 * 4. It never reads the ledger, whose content a host may have no key for.
 */

import { setTimeout as sleep } from "node:timers/promises";

import { type Consumer, type Producer, ProtocolError } from "@platformatic/kafka";

import type { Decision } from "../decisions.js";
import { Undecided, rootCause } from "../errors.js";
import { type HandrailEvent, eventDigest } from "../events.js";
import { type Observer, RETRY_MS, type Transport } from "../transport.js";
import { newConsumer, newProducer } from "./clients.js";
import { type Position, fetchFrom, positionsAt, readKey } from "./reader.js";
import { decodeDeadLetter, decodeDecision } from "./records.js";
import type { KafkaSettings } from "./settings.js";

const MESSAGE_BYTES = 16 * 2 ** 20;
const INPUT_TOPICS: Record<string, string | undefined> = {
  tool_call: "tool-calls",
  tool_start: "tool-calls",
  tool_result: "tool-calls",
  approval: "approvals",
  reset: "approvals",
  freeze: "approvals",
  settle: "approvals",
  erase: "approvals",
};
/** The workers digest an event that they cannot admit in another way. It is refused regardless. */
const NOT_ADMITTED = ["invalid_event", "over_limit"];

interface OpenEvent {
  sessionId: string;
  id: string;
  type: string;
  digest: string;
  record: Buffer;
  produced: boolean;
  take(decision: Decision): void;
  fail(message: string, code: string): void;
}

interface Connection {
  producer: Producer;
  lose: (error: unknown) => void;
}

export class OverKafka implements Transport {
  readonly historyEnds = true;
  readonly #settings: KafkaSettings;
  readonly #observer: Observer;
  readonly #decisionsTopic: string;
  readonly #open = new Map<string, Set<OpenEvent>>();
  readonly #closing = new AbortController();
  #running: Promise<void> | undefined;
  #connection: Connection | undefined;

  constructor(settings: KafkaSettings, observer: Observer) {
    this.#settings = settings;
    this.#observer = observer;
    this.#decisionsTopic = `${settings.prefix}.decisions`;
  }

  send(
    event: HandrailEvent,
    take: (decision: Decision) => boolean,
    signal: AbortSignal,
  ): Promise<void> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const sessionId = event.session_id;
      const others = this.#open.get(sessionId) ?? new Set();
      const end = (error?: Undecided) => {
        signal.removeEventListener("abort", abort);
        if (others.delete(open) && !others.size) this.#open.delete(sessionId);
        if (error) reject(error);
        else resolve();
      };
      const abort = () => {
        open.fail("nobody waits for this decision any more", "closed");
      };
      const open: OpenEvent = {
        sessionId,
        id: event.id,
        type: event.type,
        digest: eventDigest(event),
        record: Buffer.from(JSON.stringify(event)),
        produced: false,
        take: (decision) => {
          if (take(decision)) end();
        },
        fail: (message, code) => {
          end(new Undecided(message, code));
        },
      };
      if (open.record.length > MESSAGE_BYTES) throw new Undecided(tooLarge(open), "too_large");
      this.#open.set(sessionId, others.add(open));
      signal.addEventListener("abort", abort);
      this.#running ??= this.#run();
      if (this.#connection) void this.#produce(this.#connection, open);
    });
  }

  async history(
    sessionId: string,
    fromSeq: number,
    _isLast: unknown,
    signal: AbortSignal,
  ): Promise<Decision[]> {
    const consumer = newConsumer(this.#settings);
    try {
      const values = await readKey(consumer, this.#decisionsTopic, sessionId, signal);
      return values
        .flatMap((value) => this.#decoded(decodeDecision, value) ?? [])
        .filter(({ seq }) => seq >= fromSeq);
    } catch (error) {
      const message = `cannot read ${this.#decisionsTopic}: ${rootCause(error)}`;
      throw new Undecided(message, "unreachable");
    } finally {
      await Promise.allSettled([consumer.close()]);
    }
  }

  async close(): Promise<void> {
    this.#closing.abort();
    this.#connection?.lose(null);
    await this.#running;
  }

  async #run(): Promise<void> {
    const { signal } = this.#closing;
    while (!signal.aborted) {
      const [consumer, producer] = [newConsumer(this.#settings), newProducer(this.#settings)];
      const error = await this.#followUntilLost(consumer, producer).catch((lost: unknown) => lost);
      this.#connection = undefined;
      const message = `cannot use Kafka at ${this.#settings.brokers.join(",")}: ${rootCause(error)}`;
      for (const open of this.#allOpen()) {
        // A result waits for Kafka to come back, since its tool has run.
        if (!open.produced && open.type !== "tool_result") open.fail(message, "unreachable");
      }
      await Promise.allSettled([consumer.close(), producer.close()]);
      await Promise.allSettled([sleep(RETRY_MS, undefined, { signal })]);
    }
  }

  async #followUntilLost(consumer: Consumer, producer: Producer): Promise<unknown> {
    const topics = [this.#decisionsTopic, `${this.#settings.prefix}.dead-letters`];
    const positions = await positionsAt(consumer, topics, "LATEST");
    this.#closing.signal.throwIfAborted();
    return new Promise((lose) => {
      const connection = (this.#connection = { producer, lose });
      for (const leader of new Set(positions.map((position) => position.leader))) {
        const led = positions.filter((position) => position.leader === leader);
        this.#follow(connection, consumer, leader, led).catch(lose);
      }
      for (const open of this.#allOpen()) void this.#produce(connection, open);
    });
  }

  async #follow(
    connection: Connection,
    consumer: Consumer,
    leader: number,
    positions: Position[],
  ): Promise<void> {
    while (this.#connection === connection) {
      await fetchFrom(consumer, leader, positions, (topic, key, value) => {
        if (topic === this.#decisionsTopic) this.#takeDecision(key, value);
        else this.#takeDeadLetter(value);
      });
    }
  }

  async #produce({ producer, lose }: Connection, open: OpenEvent): Promise<void> {
    const topic = `${this.#settings.prefix}.${INPUT_TOPICS[open.type] ?? "handoffs"}`;
    open.produced = true;
    try {
      const messages = [{ topic, key: Buffer.from(open.sessionId), value: open.record }];
      await producer.send({ messages, acks: -1, compression: "gzip" });
    } catch (error) {
      if (hasKafkaError(error, "MESSAGE_TOO_LARGE")) {
        open.fail(tooLarge(open), "too_large");
      } else if (hasKafkaError(error, "TOPIC_AUTHORIZATION_FAILED")) {
        open.fail(`cannot write to ${topic}: ${rootCause(error)}`, "forbidden");
      } else {
        lose(error);
      }
    }
  }

  #takeDecision(sessionId: string, value: Buffer): void {
    if (!this.#open.has(sessionId) && !this.#observer.follows(sessionId)) return;
    const decision = this.#decoded(decodeDecision, value);
    if (!decision) return;
    this.#observer.observe(decision);
    const notAdmitted = decision.verdict === "block" && NOT_ADMITTED.includes(decision.reason);
    const digest = notAdmitted ? null : decision.event_digest;
    for (const open of this.#named(decision.session_id, decision.event_id, digest)) {
      open.take(decision);
    }
  }

  #takeDeadLetter(value: Buffer): void {
    const letter = this.#decoded(decodeDeadLetter, value);
    if (!letter?.session_id) return;
    for (const open of this.#named(letter.session_id, letter.event_id, letter.event_digest)) {
      open.fail(letter.message, letter.cause);
    }
  }

  /** An erased session keeps no digests, so there the ID alone names an event. */
  #named(sessionId: string, id: string | null, digest: string | null): OpenEvent[] {
    const candidates = [...(this.#open.get(sessionId) ?? [])];
    return candidates.filter((open) => open.id === id && (!digest || open.digest === digest));
  }

  #allOpen(): OpenEvent[] {
    return [...this.#open.values()].flatMap((events) => [...events]);
  }

  #decoded<Value>(decode: (data: Buffer) => Value, data: Buffer): Value | undefined {
    try {
      return decode(data);
    } catch (error) {
      process.emitWarning(`skipped a record from Kafka: ${rootCause(error)}`, "HandrailWarning");
      return undefined;
    }
  }
}

function tooLarge({ type, record }: OpenEvent): string {
  return `this ${type} has ${record.length.toLocaleString("en")} bytes, too many for its topic`;
}

function hasKafkaError(error: unknown, name: string): boolean {
  if (error instanceof AggregateError) {
    return error.errors.some((each) => hasKafkaError(each, name));
  }
  return error instanceof ProtocolError && error.apiId === name;
}
