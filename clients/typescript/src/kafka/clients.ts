/** The Kafka library's clients, made to work with the embedded broker as well as with Kafka. */

import {
  type Base,
  Consumer,
  Producer,
  ProtocolError,
  Writer,
  type apiVersionsV3,
  createAPI,
  kGetBootstrapConnection,
  kListApis,
  protocolAPIsById,
} from "@platformatic/kafka";

import type { KafkaSettings } from "./settings.js";

/** Every broker answers version 0. The library asks in version 3, which the embedded one lacks. */
const apiVersionsV0 = createAPI<[], apiVersionsV3.ApiVersionsResponseApi[]>(
  18,
  0,
  () => Writer.create(),
  (_correlationId, _apiKey, _apiVersion, reader) => {
    const errorCode = reader.readInt16();
    if (errorCode) throw new ProtocolError(errorCode);
    return Array.from({ length: reader.readInt32() }, () => {
      const apiKey = reader.readInt16();
      const name = protocolAPIsById[apiKey] ?? "";
      return { apiKey, name, minVersion: reader.readInt16(), maxVersion: reader.readInt16() };
    });
  },
  false,
  false,
);

export function newProducer(settings: KafkaSettings): Producer {
  return withFirstApiVersions(new Producer(optionsFor(settings)));
}

/** The library wants a group's name, but this consumer only fetches, and never joins it. */
export function newConsumer(settings: KafkaSettings): Consumer {
  return withFirstApiVersions(new Consumer({ ...optionsFor(settings), groupId: "unused" }));
}

function optionsFor({ brokers, tls, sasl }: KafkaSettings) {
  return {
    clientId: "handrail-typescript",
    bootstrapBrokers: brokers,
    // The transport retries, with new connections and new metadata.
    retries: 0,
    timeout: 30_000,
    ...(tls && { tls, tlsServerName: true }),
    ...(sasl && { sasl }),
  };
}

function withFirstApiVersions<
  Client extends Pick<Base, typeof kListApis | typeof kGetBootstrapConnection>,
>(client: Client): Client {
  client[kListApis] = (callback) => {
    client[kGetBootstrapConnection]((error, connection) => {
      if (connection) apiVersionsV0(connection, callback);
      else callback(error);
    });
  };
  return client;
}
