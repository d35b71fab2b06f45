/** How to reach Kafka: options, or else the variables that the workers read. */

import { readFileSync } from "node:fs";
import type { ConnectionOptions } from "node:tls";

import { HandrailError, rootCause } from "../errors.js";

const PASSWORD_MECHANISMS = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] as const;

export type Sasl =
  | { mechanism: (typeof PASSWORD_MECHANISMS)[number]; username: string; password: string }
  | { mechanism: "OAUTHBEARER"; token: () => string | Promise<string> };

export interface KafkaOptions {
  /** "HOST:PORT,HOST:PORT" */
  brokers: string;
  /** What the topics' names begin with. The default is HANDRAIL_PREFIX, or "handrail". */
  prefix?: string;
  /** On if there is a certificate or a login, so a password travels bare only on request. */
  tls?: boolean | ConnectionOptions;
  sasl?: Sasl;
}

export interface KafkaSettings {
  brokers: string[];
  prefix: string;
  tls: ConnectionOptions | undefined;
  sasl: Sasl | undefined;
}

export function settingsFor(options: KafkaOptions): KafkaSettings {
  const brokers = options.brokers.split(",").map((broker) => broker.trim());
  if (!brokers.every((broker) => /^[^\s/]+:\d+$/.test(broker))) {
    throw new HandrailError('`brokers` takes "HOST:PORT,HOST:PORT"');
  }
  const sasl = options.sasl ?? saslOfEnvironment();
  const prefix = options.prefix ?? variable("PREFIX") ?? "handrail";
  return { brokers, prefix, sasl, tls: tlsFor(options.tls ?? tlsSwitch(), sasl !== undefined) };
}

function tlsFor(given: KafkaOptions["tls"], logsIn: boolean): ConnectionOptions | undefined {
  if (typeof given === "object") return given;
  const ca = file("KAFKA_CA_FILE");
  const cert = file("KAFKA_CERT_FILE");
  if (given === false && (ca ?? cert)) {
    throw new HandrailError("a certificate is given for Kafka, but TLS is turned off");
  }
  if (!(given ?? ca ?? cert ?? logsIn)) return undefined;
  const key = file("KAFKA_KEY_FILE") ?? cert;
  return { ca, cert, key, passphrase: variable("KAFKA_KEY_PASSWORD") };
}

function tlsSwitch(): boolean | undefined {
  const word = variable("KAFKA_TLS")?.trim().toLowerCase();
  if (word === undefined) return undefined;
  if (["true", "1", "yes", "on"].includes(word)) return true;
  if (["false", "0", "no", "off"].includes(word)) return false;
  throw new HandrailError("HANDRAIL_KAFKA_TLS must be true or false");
}

function saslOfEnvironment(): Sasl | undefined {
  const named = variable("KAFKA_SASL")?.trim().toUpperCase();
  const username = variable("KAFKA_USERNAME");
  const password = variable("KAFKA_PASSWORD");
  if (!(named ?? username ?? password)) return undefined;
  const mechanism = PASSWORD_MECHANISMS.find((each) => each === named);
  if (mechanism && username && password) return { mechanism, username, password };
  throw new HandrailError(
    `logging in to Kafka needs HANDRAIL_KAFKA_SASL (${PASSWORD_MECHANISMS.join(", ")}), ` +
      "HANDRAIL_KAFKA_USERNAME and HANDRAIL_KAFKA_PASSWORD; for OAUTHBEARER, give the option `sasl`",
  );
}

function variable(name: string): string | undefined {
  // A secret that was made from a file ends with the file's line break.
  const value = process.env[`HANDRAIL_${name}`]?.replace(/[\r\n]+$/, "");
  return value === "" ? undefined : value;
}

function file(name: string): Buffer | undefined {
  const path = variable(name);
  try {
    return path === undefined ? undefined : readFileSync(path);
  } catch (error) {
    throw new HandrailError(`HANDRAIL_${name}: ${rootCause(error)}`);
  }
}
