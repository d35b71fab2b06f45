"""The worker's real sequencer, guard, desks and outboxes, on a disk and a network made of dicts."""

import types
from collections import defaultdict
from functools import cache, lru_cache, partial

from handrail.core.envelopes import Origin
from handrail.core.policy import stored_policy
from handrail.core.questions import Ask
from handrail.kafka.reading import Record
from handrail.kafka.topics import Topics
from handrail.ledger import codecs as codecs
from handrail.runtime.worker import outbox as outboxes
from handrail.runtime.worker.guard import Guard
from handrail.runtime.worker.outbox import Outbox, Progress, Written
from handrail.runtime.worker.pending_questions import Desk
from handrail.runtime.worker.routes import Routes
from handrail.runtime.worker.sequencer import Sequencer
from handrail.runtime.worker.sessions import Sessions

TOPICS = Topics()
DESKS = {
    "clock": {Ask.DEADLINE},
    "judge": {Ask.JUDGE},
    "leases": {Ask.LOOKUP, Ask.ACQUIRE, Ask.COMPLETE, Ask.RELEASE},
}
READERS = dict.fromkeys(TOPICS.inputs, ("sequencer",)) | {
    TOPICS.log: ("guard",),
    TOPICS.questions: tuple(DESKS),
}
decode_question = lru_cache(256)(codecs.decode_question)
decode_envelope = lru_cache(256)(codecs.decode_envelope)


@types.coroutine
def _network():
    """A point at which anything else may happen, a crash included."""
    yield


class Kafka:
    def __init__(self, partitions):
        self.partitions = partitions
        self.logs = defaultdict(list)
        self.committed = defaultdict(int)
        self.generation = 0
        self.now_ms = 1_800_000_000_000

    def append(self, topic, partition, key, value):
        log = self.logs[topic, partition]
        self.now_ms += 1
        log.append(Record(partition, len(log), key, value, self.now_ms))

    async def send(self, records):
        written = []
        for (topic, partition), waiting in records.items():
            # Each record is a batch of its own, so a crash or a zombie can come between any two.
            for record in waiting:
                await _network()
                written.append(Written(partition, len(self.logs[topic, partition]), 1))
                self.append(topic, partition, record.key, record.value)
        await _network()
        return written

    def records(self):
        return {
            topic: [each for n in range(self.partitions) for each in self.logs[topic, n]]
            for topic in TOPICS.all
        }


class Disk:
    """RocksDB with no write-ahead log: a crash keeps the writes up to some point, in order."""

    def __init__(self, writes=()):
        self.writes = list(writes)
        self._values = dict(self.writes)

    def _put(self, key, value):
        self.writes.append((key, value))
        self._values[key] = value

    def read(self, partition, key):
        return self._values.get((partition, key))

    def append(self, partition, key, value):
        self._put((partition, key), value)
        self.outbox.put_entry(TOPICS.ledger, partition, outboxes.Record(key, value))

    def entries_held(self, partition):
        return self._values.get(partition, 0)

    def set_entries_held(self, partition, count):
        self._put(partition, count)

    def restore(self, partition, changelog):
        for record in changelog[self.entries_held(partition) :]:
            self._put((partition, record.key), record.value)
        self.set_entries_held(partition, len(changelog))


class Worker:
    def __init__(self, kafka, disk, policy, rng):
        self.kafka, self.disk = kafka, disk
        self.generation = None
        self.positions, self.progress, self.flushes = {}, {}, {}
        kafka.append(TOPICS.policies, 0, policy.digest.encode(), policy.text.encode())
        routes = Routes(
            TOPICS,
            dict.fromkeys(TOPICS.all, kafka.partitions),
            policy.digest,
            codecs.Format.AVRO,
            clock=lambda: kafka.now_ms,
            salt=lambda: rng.randbytes(16).hex(),
        )
        self.guard = Guard(routes, kafka.send, disk, Sessions(disk, rng.choice([0, 2**30])))
        disk.outbox = self.guard.outbox
        self.outboxes = {name: Outbox(kafka.send) for name in ("sequencer", *DESKS)}
        self.outboxes["guard"] = self.guard.outbox
        self.sequencer = Sequencer(routes, self.outboxes["sequencer"], policy.limits)
        self.desks = {n: Desk(routes, self.outboxes[n], self.guard, DESKS[n]) for n in DESKS}
        self._policy = cache(self._read_policy)

    def _read_policy(self, digest):
        published = self.kafka.logs[TOPICS.policies, 0]
        return stored_policy(next(r for r in published if r.key.decode() == digest).value.decode())

    def revoke(self):
        for desk in self.desks.values():
            desk.clear()
        self.positions = {}
        while names := self.unflushed():
            self.flush(names[0])

    def assign(self, partitions):
        self.generation, self.progress = self.kafka.generation, {}
        for partition in partitions:
            self.disk.restore(partition, self.kafka.logs[TOPICS.ledger, partition])
            self.guard.begin(partition, self.kafka.committed[TOPICS.log, partition])
            for topic, readers in READERS.items():
                start = self.kafka.committed[topic, partition]
                self.progress[topic, partition] = Progress(start, readers)
                self.positions |= {(topic, partition, reader): start for reader in readers}

    def unread(self):
        logs = self.kafka.logs
        return [place for place, at in self.positions.items() if at < len(logs[place[:2]])]

    def read(self, place):
        topic, partition, reader = place
        offset, progress = self.positions[place], self.progress[topic, partition]
        value = self.kafka.logs[topic, partition][offset].value
        self.positions[place] += 1
        if reader == "sequencer":
            self.sequencer.take(Origin(topic, partition, offset), value)
        elif reader == "guard":
            envelope = decode_envelope(value)
            self.guard.take(partition, offset, envelope, self._policy(envelope.policy))
        else:
            self.desks[reader].take(decode_question(value), partition, progress, offset)
        self.outboxes[reader].afterwards(partial(progress.finish, reader, offset + 1))

    def unflushed(self):
        return [name for name, outbox in self.outboxes.items() if name in self.flushes or outbox]

    def flush(self, name):
        """Take one agent's flush as far as its next use of the network."""
        flush = self.flushes.pop(name, None) or self.outboxes[name].flush()
        try:
            flush.send(None)
        except StopIteration:
            return
        self.flushes[name] = flush

    def commit(self):
        if self.generation == self.kafka.generation:
            self.kafka.committed |= {at: each.committable for at, each in self.progress.items()}
