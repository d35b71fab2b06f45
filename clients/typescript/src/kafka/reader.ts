/** Reads partitions with no group and no commits, so any number of guards can share the brokers. */

import { type Consumer, IS_CONTROL, ListOffsetTimestamps, murmur2 } from "@platformatic/kafka";

import { HandrailError } from "../errors.js";

export interface Position {
  topic: string;
  topicId: string;
  partition: number;
  leader: number;
  offset: bigint;
}

export type TakeRecord = (topic: string, key: string, value: Buffer) => void;

/** The embedded broker always waits this long, even if a record comes meanwhile. */
const FETCH_WAIT_MS = 100;
/** A broker gives a larger record all the same, if it is the first. */
const PARTITION_BYTES = 2 ** 20;

/** The start or the end of each partition. */
export async function positionsAt(
  consumer: Consumer,
  topics: string[],
  place: "EARLIEST" | "LATEST",
): Promise<Position[]> {
  const metadata = await consumer.metadata({ topics: [...topics] });
  const offsets = await consumer.listOffsets({
    topics: [...topics],
    timestamp: ListOffsetTimestamps[place],
  });
  return [...metadata.topics].flatMap(([topic, { id, partitions }]) =>
    partitions.map(({ leader }, partition) => {
      const offset = offsets.get(topic)?.[partition];
      if (offset === undefined) throw new HandrailError(`${topic} has a partition with no offset`);
      return { topic, topicId: id, partition, leader, offset };
    }),
  );
}

/** Fetch once from the broker that leads these partitions, and move each position on. */
export async function fetchFrom(
  consumer: Consumer,
  leader: number,
  positions: Position[],
  take: TakeRecord,
): Promise<void> {
  const topics = [...new Set(positions.map(({ topicId }) => topicId))].map((topicId) => ({
    topicId,
    partitions: positions
      .filter((position) => position.topicId === topicId)
      .map(({ partition, offset }) => ({
        partition,
        fetchOffset: offset,
        partitionMaxBytes: PARTITION_BYTES,
        currentLeaderEpoch: -1,
        lastFetchedEpoch: -1,
      })),
  }));
  const { responses } = await consumer.fetch({ node: leader, topics, maxWaitTime: FETCH_WAIT_MS });
  for (const position of positions) {
    const fetched = responses
      .find(({ topicId }) => topicId === position.topicId)
      ?.partitions.find(({ partitionIndex }) => partitionIndex === position.partition);
    for (const batch of fetched?.records ?? []) {
      for (const { key, value, offsetDelta } of batch.attributes & IS_CONTROL
        ? []
        : batch.records) {
        if (value && batch.firstOffset + BigInt(offsetDelta) >= position.offset) {
          take(position.topic, key?.toString() ?? "", value);
        }
      }
      position.offset = batch.firstOffset + BigInt(batch.lastOffsetDelta + 1);
    }
  }
}

/** Every record that a topic has for one key, as Java's default partitioner places it. */
export async function readKey(
  consumer: Consumer,
  topic: string,
  key: string,
  signal: AbortSignal,
): Promise<Buffer[]> {
  const starts = await positionsAt(consumer, [topic], "EARLIEST");
  const ends = await positionsAt(consumer, [topic], "LATEST");
  const partition = (murmur2(Buffer.from(key)) & 0x7fffffff) % starts.length;
  const [position, end] = [starts[partition], ends[partition]];
  const values: Buffer[] = [];
  while (position && end && position.offset < end.offset) {
    signal.throwIfAborted();
    await fetchFrom(consumer, position.leader, [position], (_topic, found, value) => {
      // A copy, or the value would keep its whole batch in memory.
      if (found === key) values.push(Buffer.from(value));
    });
  }
  return values;
}
