"""The transport that asks the workers. The rules that this module keeps:

1. The decisions and dead letters are being followed before an event is sent.
2. Whenever following starts again, every open event is sent again, which repeats its decision.
3. A decision answers an event only if it names the event's digest, and not merely its ID.
4. No group is joined and no offset committed, so any number of guards can share the brokers.
"""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, Generic

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from handrail.client.decision_future import DecisionFuture
from handrail.client.in_flight import InFlight, SentEvent, sent_for
from handrail.client.session_view import SessionViews
from handrail.client.transport import Item, Reader
from handrail.core.decisions import Decision
from handrail.core.entries import Entry
from handrail.core.events import Event, Invalid, ToolResult
from handrail.errors import HandrailError
from handrail.kafka.connection import Connection
from handrail.kafka.reading import Record, TopicReader
from handrail.kafka.topics import MESSAGE_BYTES
from handrail.ledger.avro import Undecodable
from handrail.ledger.codecs import decode_dead_letter, decode_decision
from handrail.ledger.follower import LedgerFollower, log_damage
from handrail.ledger.reader import LedgerReader

_log = logging.getLogger("handrail.client")

_POLL_SECONDS = 0.1
_RETRY_SECONDS = 1
_PRODUCER = {
    "enable.idempotence": True,
    "linger.ms": 0,
    "compression.type": "gzip",
    "compression.level": 1,
    "partitioner": "murmur2_random",
    "message.max.bytes": MESSAGE_BYTES,
    "allow.auto.create.topics": False,
    "log_level": 0,
}


def connection_for(brokers: str | Connection, prefix: str | None) -> Connection:
    if isinstance(brokers, str):
        return Connection.from_environment(brokers, prefix)
    if not isinstance(brokers, Connection):
        raise HandrailError('`brokers` takes "HOST:PORT,HOST:PORT" or a Connection')
    return brokers if prefix is None else Connection(brokers.brokers, prefix, brokers.security)


class OverKafka:
    """It connects at the first event, so a guard may be made before Kafka is up, or a fork."""

    policy = None
    ledger_path = None

    def __init__(self, connection: Connection, views: SessionViews, timeout_seconds: float) -> None:
        self.connection = connection
        self._topics = connection.topics
        self._options = connection.librdkafka_options()
        self._views, self._timeout_seconds = views, timeout_seconds
        self._in_flight = InFlight()
        self._lock = threading.RLock()
        self._closed = threading.Event()
        self._producer: Producer | None = None
        self._threads: list[threading.Thread] = []
        self._following: set[str] = set()
        self._process = 0

    def send(self, fields: Mapping[str, Any]) -> DecisionFuture:
        return self._send(sent_for(fields))

    def send_record(self, event: Event | Invalid, record: bytes) -> DecisionFuture:
        """Send the bytes that `event` was read from, as they are."""
        return self._send(SentEvent(event, record))

    def write_to_log(self, session_id: str, envelope: bytes) -> None:
        """Add to the log of a session that this has sent to, as only a stack's own host may."""
        assert self._producer is not None
        self._producer.produce(self._topics.log, envelope, session_id)

    def _send(self, sent: SentEvent) -> DecisionFuture:
        if self._process not in (0, os.getpid()):
            raise HandrailError("this guard connected before a fork; make one in each process")
        with self._lock:
            if self._closed.is_set():
                sent.future.fail("this guard is closed", "closed")
                return sent.future
            if self._producer is None:
                self._start()
            self._in_flight.add(sent)
            if len(self._following) == len(self._threads):
                self._produce(sent)
        return sent.future

    def at_hand(self, session_id: str) -> None:
        return None

    def entries(self, session_id: str | None) -> Iterator[Entry]:
        with LedgerReader(self.connection, session_id) as ledger:
            yield from ledger.read()

    def follow_entries(self, from_start: bool) -> Reader[Entry]:
        resources = ExitStack()
        follower = LedgerFollower(self.connection, from_end=not from_start, on_damage=log_damage)
        return _TopicFeed(resources.enter_context(follower).poll, resources, self._closed)

    def follow_decisions(self, from_start: bool) -> Reader[Decision]:
        resources = ExitStack()
        reader = TopicReader(self.connection, self._topics.decisions, from_end=not from_start)
        poll = partial(_poll_decisions, resources.enter_context(reader))
        return _TopicFeed(poll, resources, self._closed)

    def close(self) -> None:
        if self._process not in (0, os.getpid()):
            return
        with self._lock:
            self._closed.set()
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join(self._timeout_seconds)
        if self._producer is not None and (left := self._producer.flush(self._timeout_seconds)):
            _log.warning("%d events could not be sent before the guard closed", left)
            self._producer.purge()
        for sent in self._in_flight.all():
            self._in_flight.fail(sent, "the guard was closed before the decision came", "closed")
        self._producer = None

    def _start(self) -> None:
        try:
            self._producer = Producer(self._options | _PRODUCER)
        except KafkaException as error:
            raise HandrailError(f"cannot use these Kafka settings: {error.args[0].str()}") from None
        self._process = os.getpid()
        takers = {
            self._topics.decisions: self._take_decision,
            self._topics.dead_letters: self._take_dead_letter,
        }
        self._threads = [
            threading.Thread(target=self._follow, args=taker, name=taker[0], daemon=True)
            for taker in takers.items()
        ]
        for thread in self._threads:
            thread.start()

    def _produce(self, sent: SentEvent) -> None:
        assert self._producer is not None
        sent.produced = True
        topic = self._topics.for_event(sent.kind)
        key = sent.future.event.session_id
        try:
            self._producer.produce(
                topic, sent.record, key, on_delivery=partial(self._delivered, sent)
            )
        except BufferError:
            self._in_flight.fail(sent, "too many events are waiting for Kafka", "unreachable")
        except KafkaException as error:
            self._delivered(sent, error.args[0], None)

    def _delivered(self, sent: SentEvent, error: KafkaError | None, _: Message | None) -> None:
        if error is None:
            return
        if error.code() == KafkaError.MSG_SIZE_TOO_LARGE:
            message = f"this {sent.kind} has {len(sent.record):,} bytes, too many for its topic"
            self._in_flight.fail(sent, message, "too_large")
        else:
            message = f"cannot write to {self._topics.for_event(sent.kind)}: {error.str()}"
            self._in_flight.fail(sent, message, "unreachable")

    def _follow(self, topic: str, take: Callable[[Record], None]) -> None:
        while not self._closed.is_set():
            try:
                with TopicReader(self.connection, topic, from_end=True) as reader:
                    self._now_following(topic)
                    self._pump(reader, take)
            except Exception as error:
                self._lost(topic, error)
                self._closed.wait(_RETRY_SECONDS)

    def _pump(self, reader: TopicReader, take: Callable[[Record], None]) -> None:
        producer = self._producer
        while producer is not None and not self._closed.is_set():
            for record in reader.poll(_POLL_SECONDS):
                # What something else wrote to the topic answers no event of ours.
                with suppress(Undecodable, UnicodeDecodeError):
                    take(record)
            producer.poll(0)
            self._in_flight.forget_the_stale(time.time())

    def _now_following(self, topic: str) -> None:
        with self._lock:
            self._following.add(topic)
            if len(self._following) == len(self._threads) and not self._closed.is_set():
                for sent in self._in_flight.all():
                    self._produce(sent)

    def _lost(self, topic: str, error: Exception) -> None:
        _log.debug("Cannot follow %s", topic, exc_info=error)
        with self._lock:
            self._following.discard(topic)
            for sent in self._in_flight.all():
                # A result waits for Kafka to come back, since its tool has run.
                if not sent.produced and not isinstance(sent.future.event, ToolResult):
                    self._in_flight.fail(sent, str(error), "unreachable")

    def _take_decision(self, record: Record) -> None:
        session_id = (record.key or b"").decode()
        if session_id in self._views.open or self._in_flight.has(session_id):
            decision = decode_decision(record.value)
            self._views.observe(decision)
            self._in_flight.decide(decision)

    def _take_dead_letter(self, record: Record) -> None:
        self._in_flight.refuse(decode_dead_letter(record.value))


class _TopicFeed(Generic[Item]):
    """A follower of a topic, which also ends when its guard is closed."""

    def __init__(
        self,
        poll: Callable[[float], list[Item]],
        resources: ExitStack,
        guard_closed: threading.Event,
    ) -> None:
        self._poll, self._resources, self._guard_closed = poll, resources, guard_closed

    @property
    def closed(self) -> bool:
        return self._guard_closed.is_set()

    def poll(self, seconds: float) -> list[Item]:
        return self._poll(seconds)

    def close(self) -> None:
        self._resources.close()


def _poll_decisions(reader: TopicReader, seconds: float) -> list[Decision]:
    decisions = []
    for record in reader.poll(seconds):
        try:
            decisions.append(decode_decision(record.value))
        except Undecodable as error:
            _log.warning("Skipped offset %d of %s: %s", record.offset, reader.topic, error)
    return decisions
