"""The worker's real sequencer, guard, questions and outboxes, on a disk and a network of dicts."""

import types
from collections import defaultdict
from functools import cache, lru_cache, partial

from handrail.core import forgetting, recording
from handrail.core.entries import ENGINE
from handrail.core.envelopes import Origin
from handrail.core.policy import stored_policy
from handrail.kafka.reading import Record
from handrail.kafka.topics import Topics
from handrail.ledger import codecs
from handrail.ledger.key_ring import KeyRing
from handrail.ledger.master_keys import MasterKeys
from handrail.ledger.retained import Retained
from handrail.runtime.worker import guard, ledger_copy, redelivery, routes
from handrail.runtime.worker.guard import LogGuard
from handrail.runtime.worker.ledger_copy import LedgerCopy
from handrail.runtime.worker.outbox import Outbox, Progress, Written
from handrail.runtime.worker.pending_questions import PendingQuestions
from handrail.runtime.worker.sequencer import Sequencer
from handrail.runtime.worker.session_keys import WorkerKeys

TOPICS = Topics()
READERS = dict.fromkeys(TOPICS.inputs, "sequencer") | {
    TOPICS.log: "guard",
    TOPICS.questions: "answerer",
}
decode_question = lru_cache(256)(codecs.decode_question)
decode_envelope = lru_cache(256)(codecs.decode_envelope)


def run_as_engine(engine):
    """Stand in for another release. Its entries differ, as each names its engine."""
    for module in (forgetting, guard, ledger_copy, recording, redelivery, routes):
        module.ENGINE = engine


@types.coroutine
def _network():
    """A point at which anything else may happen, a crash included."""
    yield


class Trimmed(Exception):
    """A worker that wants a record which has been trimmed stops, and is started again."""


class Kafka:
    def __init__(self, partitions):
        self.partitions = partitions
        self.logs = defaultdict(list)
        self.committed = defaultdict(int)
        self.starts = defaultdict(int)
        """Trimmed records stay in `logs` for the checker, but nobody else may read them."""
        self.generation = 0
        self.now_ms = 1_800_000_000_000

    def append(self, topic, partition, key, value):
        log = self.logs[topic, partition]
        self.now_ms += 1
        log.append(Record(partition, len(log), key, value or b"", self.now_ms))

    def read(self, topic, partition, start=None, end=None):
        first = self.starts[topic, partition]
        if start is not None and start < first:
            raise Trimmed
        return self.logs[topic, partition][first if start is None else start : end]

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


class Disk(LedgerCopy):
    """RocksDB with no write-ahead log: a crash keeps the writes up to some point, in order."""

    def __init__(self, writes=()):
        self.writes = list(writes)
        self._values = dict(self.writes)

    def _put(self, key, value):
        self.writes.append((key, value))
        self._values[key] = value

    def wipe(self, partition):
        rows = [
            (key, value)
            for key, value in self.writes
            if partition != (key if isinstance(key, int) else key[0])
        ]
        self.__init__(rows)

    def read(self, partition, key):
        return self._values.get((partition, key))

    def write(self, partition, rows):
        for key, value in rows:
            self._put((partition, key), value)

    def entries_held(self, partition):
        return self._values.get(partition, 0)

    def set_entries_held(self, partition, count):
        self._put(partition, count)


class Worker:
    def __init__(self, kafka, disk, policy, rng, engine=ENGINE):
        self.kafka, self.disk, self.engine = kafka, disk, engine
        self.generation = None
        self.positions, self.progress, self.flushes = {}, {}, {}
        self.analyses = {}
        """The requests that its analysers have yet to answer."""
        kafka.append(TOPICS.policies, 0, policy.digest.encode(), policy.text.encode())
        self.keys = WorkerKeys(TOPICS.keys, KeyRing(MasterKeys()), disk, rng.randbytes)
        self.keys_read = {}
        paths = routes.Routes(
            TOPICS,
            dict.fromkeys(TOPICS.all, kafka.partitions),
            policy.digest,
            codecs.Format.AVRO,
            self.keys,
            clock=lambda: kafka.now_ms,
            salt=lambda: rng.randbytes(16).hex(),
        )
        self.guard = LogGuard(
            paths,
            kafka.send,
            disk,
            self.keys,
            cache_bytes=rng.choice([1, 2**30]),
            ask_analyser=self._ask_analyser,
            catch_up=self._catch_up,
        )
        self.outboxes = {name: Outbox(kafka.send) for name in ("sequencer", "answerer")}
        self.outboxes["guard"] = self.guard.outbox
        self.sequencer = Sequencer(paths, self.outboxes["sequencer"], policy.limits)
        self.pending = PendingQuestions(paths, self.outboxes["answerer"], self.guard)
        self._policy = cache(self._read_policy)

    def _read_policy(self, digest):
        published = self.kafka.logs[TOPICS.policies, 0]
        return stored_policy(next(r for r in published if r.key.decode() == digest).value.decode())

    def _ask_analyser(self, request):
        key = (request.session_id, request.seq)
        self.analyses[key] = request
        return partial(self.analyses.pop, key, None)

    def analyse(self, key, analyser):
        request = self.analyses.pop(key)
        self.pending.answer_analysis(request, analyser(request))

    async def _catch_up(self, partition, end):
        await _network()
        self._restore(partition, end)

    def _restore(self, partition, end):
        held = self.disk.entries_held(partition)
        self.disk.apply(partition, self.kafka.read(TOPICS.ledger, partition, held, end), end)

    def revoke(self):
        self.pending.clear()
        self.guard.abandon()
        self.positions = {}
        while names := self.unflushed():
            self.flush(names[0])

    def assign(self, partitions):
        self.generation, self.progress = self.kafka.generation, {}
        for lost in self.keys.loaded - set(partitions):
            self.keys.drop(lost)
            del self.keys_read[lost]
        for partition in partitions:
            if (start := self.kafka.starts[TOPICS.ledger, partition]) > self.disk.trimmed_at(
                partition
            ):
                retained = Retained(self.kafka.read(TOPICS.retained, partition))
                list(self.disk.begin_again(partition, retained, start))
            self._restore(partition, len(self.kafka.logs[TOPICS.ledger, partition]))
            for topic, reader in READERS.items():
                start = self.positions[topic, partition] = self.kafka.committed[topic, partition]
                self.progress[topic, partition] = Progress(start, [reader])
            self.guard.begin(partition, self.progress[TOPICS.log, partition])
            self.read_keys(partition)
            self.guard.on_keys_loaded(partition)

    def read_keys(self, partition):
        records = self.kafka.logs[TOPICS.keys, partition]
        for record in records[self.keys_read.get(partition, 0) :]:
            self.keys.take(partition, record.key, record.value)
        self.keys_read[partition] = len(records)

    def unread(self):
        return [place for place, at in self.positions.items() if at < len(self.kafka.logs[place])]

    def read(self, place):
        topic, partition = place
        reader, offset, progress = READERS[topic], self.positions[place], self.progress[place]
        value = self.kafka.read(*place, offset, offset + 1)[0].value
        if reader == "sequencer":
            self.sequencer.take(Origin(topic, partition, offset), value)
        elif reader == "guard":
            envelope = decode_envelope(value)
            if not self.guard.can_take(partition, envelope):
                return
            if self.guard.lacks_key(partition, envelope):
                self.read_keys(partition)
            self.guard.take(partition, offset, envelope, self._policy(envelope.policy), len(value))
        else:
            self.pending.take(decode_question(value), partition, progress, offset)
        self.positions[place] += 1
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
