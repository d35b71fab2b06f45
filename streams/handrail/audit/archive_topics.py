"""Archiving, and erasing what has been archived, on real brokers."""

import os
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import timedelta

from confluent_kafka import KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient

from handrail.audit.archiving import Archived, Archiver, erase_copy
from handrail.clock import now_ms
from handrail.core.policy import Policy, stored_policy
from handrail.errors import HandrailError
from handrail.kafka.admin import Cluster
from handrail.kafka.connection import Connection
from handrail.kafka.reading import Record, TopicReader
from handrail.kafka.writing import TopicWriter
from handrail.ledger.archives import ArchiveStore
from handrail.ledger.reader import LedgerReader
from handrail.ledger.retained import Retained
from handrail.ledger.sealing import SessionKey
from handrail.ledger.session_keys import TopicKeys

_WORKERS_SECONDS = 60


def archive(
    connection: Connection,
    to: str | os.PathLike[str],
    older_than: timedelta | None = None,
    *,
    close_idle: bool = False,
) -> Archived:
    """Move the sessions that ended longer ago than this to a folder or a URL, and trim the topics.

    The default age, and the legal holds, are those of the newest policy that a worker has run.
    Workers must be running. Run one at a time.
    """
    retention = _newest_policy(connection).tables.retention
    if older_than is None:
        if retention.archive_after_days is None:
            raise HandrailError("give --older-than, or set retention.archive_after_days")
        older_than = timedelta(days=retention.archive_after_days)
    store = ArchiveStore(to)
    before_ms = now_ms() - older_than // timedelta(milliseconds=1)
    with TopicWriter(connection) as writer, closing(TopicKeys(connection)) as keys:
        return Archiver(
            _Brokers(connection, writer, keys),
            store,
            before_ms,
            legal_holds=frozenset(retention.legal_holds),
            close_idle=close_idle,
        ).run()


def erase_in_archive(connection: Connection, session_id: str) -> str | None:
    """Empty the copy of a session that has been erased, and say where it is, if it has one."""
    with closing(Retained.read(connection, session_id)) as retained:
        note = retained.note_of(session_id)
    if note is None:
        return None
    store = ArchiveStore(note.locations[-1])
    if note.seq is None:
        # The topics still have it all. If its copy is being made now, that run empties it.
        for location in note.locations:
            ArchiveStore(location).discard(session_id)
    elif not note.erased:
        with LedgerReader(connection, session_id) as reader:
            erase_copy(store, [entry for entry in reader.read() if entry.header.seq > note.seq])
    return store.location


def _newest_policy(connection: Connection) -> Policy:
    with TopicReader(connection, connection.topics.policies) as reader:
        texts = [record.value.decode(errors="replace") for record in reader.read()]
    # Of equal revisions, the one that was published last.
    policies = map(stored_policy, reversed(texts))
    return max(policies, key=lambda policy: policy.tables.revision, default=Policy())


class _Brokers:
    now_ms = staticmethod(now_ms)

    def __init__(self, connection: Connection, writer: TopicWriter, keys: TopicKeys) -> None:
        self.topics = connection.topics
        self.write, self.flush = writer.write, writer.flush
        self._connection, self._keys = connection, keys
        self._admin = AdminClient(connection.librdkafka_options() | {"log_level": 0})
        cluster = Cluster(connection)
        self._embedded = cluster.embedded
        with TopicReader(connection, self.topics.ledger) as reader:
            self.partitions = reader.partition_count

    def read(self, topic: str, partition: int) -> Iterator[Record]:
        with TopicReader(self._connection, topic, partition=partition) as reader:
            yield from reader.read()

    def wait_for_workers(self) -> dict[int, int]:
        with TopicReader(self._connection, self.topics.log) as log:
            ends = {partition: log.end_of(partition) for partition in log.starts}
            before, deadline = None, 0.0
            while True:
                committed = log.committed_by(self._connection.prefix)
                if all(committed.get(number, 0) >= end for number, end in ends.items()):
                    # Every key of what has been decided is on its topic by now.
                    self._ring = self._keys.current()
                    return committed
                behind = {n: committed.get(n, 0) for n in ends if committed.get(n, 0) < ends[n]}
                if behind != before:
                    before, deadline = behind, time.monotonic() + _WORKERS_SECONDS
                if time.monotonic() > deadline:
                    raise HandrailError(
                        f"no worker has read {self.topics.log} for {_WORKERS_SECONDS} s, so "
                        "nothing was archived; start one, and run this again"
                    )
                time.sleep(0.25)

    def key(self, session_id: str, key_id: bytes) -> SessionKey | None:
        return self._ring.get(session_id, key_id)

    def trim(self, topic: str, partition: int, offset: int) -> None:
        # The embedded broker cannot delete records, and keeps none past its own end.
        if self._embedded:
            return
        try:
            for done in self._admin.delete_records(
                [TopicPartition(topic, partition, offset)]
            ).values():
                done.result()
        except KafkaException as error:
            raise HandrailError(
                f"the sessions are archived, but {topic} cannot be trimmed: {error.args[0].str()}"
            ) from None
