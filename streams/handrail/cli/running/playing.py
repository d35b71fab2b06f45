"""Publishes a file's lines and follows their decisions, until every one is final."""

import time
from contextlib import ExitStack
from pathlib import Path

from confluent_kafka import KafkaError, Message, Producer

from handrail.cli.running.ledger_file import LedgerFile
from handrail.cli.running.lines import Lines
from handrail.cli.running.pacing import Pacer
from handrail.cli.running.report import Report
from handrail.cli.terminal import err, progress
from handrail.clock import now_ms
from handrail.core.decisions import Decision
from handrail.core.envelopes import Answer, Envelope, Expired
from handrail.errors import HandrailError
from handrail.kafka.connection import Connection
from handrail.kafka.reading import TopicReader
from handrail.kafka.topics import MESSAGE_BYTES
from handrail.ledger.codecs import decode_dead_letter, decode_decision, encode_envelope
from handrail.runtime.embedded.stack import Stack
from handrail.runtime.worker.routes import new_salt

_POLL_SECONDS = 0.02
_QUIET_SECONDS = 0.3
_EXPLAIN_AFTER_SECONDS = 3
_STALL_SECONDS = 300


class Player:
    """`stack` is the embedded stack, if the run has its own."""

    def __init__(
        self,
        lines: Lines,
        pacer: Pacer,
        report: Report,
        connection: Connection,
        stack: Stack | None,
    ) -> None:
        self._lines, self._pacer, self._report = lines, pacer, report
        self._connection, self._stack = connection, stack
        self._ledger: LedgerFile | None = None
        self._expired: set[tuple[str, int]] = set()
        self._changed_at = time.monotonic()
        self._explained_at = 0.0

    def play(self, ledger_path: Path | None) -> None:
        connection, report = self._connection, self._report
        with ExitStack() as resources:
            decisions, letters = (
                resources.enter_context(TopicReader(connection, topic, from_end=True))
                for topic in (connection.topics.decisions, connection.topics.dead_letters)
            )
            if ledger_path:
                self._ledger = resources.enter_context(LedgerFile(ledger_path, connection))
            self._producer = _new_producer(connection)
            bar = resources.enter_context(progress())
            task = bar.add_task("Deciding", total=None)
            while report.unreported or not self._lines.ended:
                self._publish()
                self._follow(decisions, letters)
                report.print_in_order()
                self._while_waiting()
                done = report.counts.total()
                total = done + len(report.unreported) if self._lines.ended else None
                bar.update(task, completed=done, total=total)
            if self._ledger:
                self._ledger.complete()
        report.summarise()

    def _publish(self) -> None:
        while self._pacer.has_room and not self._lines.ended and (line := self._lines.next()):
            self._report.unreported.append(line)
            if line.event is not None:
                self._pacer.add(line)
                if self._ledger:
                    self._ledger.follow(line.event.session_id)
        for paced in self._pacer.release(time.monotonic()):
            self._changed_at = time.monotonic()
            self._producer.produce(paced.topic, paced.line.value, paced.event.session_id)
        self._producer.poll(0)

    def _follow(self, decisions: TopicReader, letters: TopicReader) -> None:
        for record in decisions.poll(_POLL_SECONDS):
            decision = decode_decision(record.value)
            if self._pacer.on_decision(decision, now := time.monotonic()):
                self._changed_at = now
                if self._ledger:
                    self._ledger.expect(decision)
        for record in letters.poll(0):
            self._pacer.on_dead_letter(decode_dead_letter(record.value))
        if self._ledger:
            self._ledger.save_new()

    def _while_waiting(self) -> None:
        now, pacer = time.monotonic(), self._pacer
        if self._stack:
            self._stack.check()
            if pacer.unanswered and now - self._changed_at > _STALL_SECONDS:
                raise HandrailError(
                    f"{self._report.first_undecided()} got no decision in {_STALL_SECONDS} s"
                )
            if self._lines.ended:
                for hold in () if pacer.in_flight else pacer.stuck(now):
                    self._expire(hold, self._stack)
                return
        quiet_seconds = now - self._changed_at
        if quiet_seconds > _QUIET_SECONDS and not pacer.in_flight:
            self._report.print_past_holds()
        if quiet_seconds > _EXPLAIN_AFTER_SECONDS and self._explained_at < self._changed_at:
            self._explained_at = now
            self._report.say_what_is_awaited()
            if pacer.unanswered and not self._stack:
                where = self._connection.brokers
                err.print(f"Waiting for a decision. Is `handrail worker` running on {where}?")

    def _expire(self, hold: Decision, stack: Stack) -> None:
        """Nobody else can reach the embedded stack, so the clock's answer is given early."""
        if (hold.session_id, hold.seq) not in self._expired:
            self._expired.add((hold.session_id, hold.seq))
            envelope = Envelope(
                received_at=now_ms(),
                salt=new_salt(),
                policy=stack.policy.digest,
                body=Answer(hold.session_id, hold.seq, Expired()),
            )
            log = self._connection.topics.log
            self._producer.produce(log, encode_envelope(envelope), hold.session_id)


def _new_producer(connection: Connection) -> Producer:
    def on_delivery(error: KafkaError | None, message: Message) -> None:
        if error is not None:
            raise HandrailError(f"Kafka did not take an event for {message.topic()}: {error.str()}")

    settings = {
        "enable.idempotence": True,
        "linger.ms": 1,
        # A text at the limit can be 6 MB of JSON, which is more than the embedded broker holds.
        "compression.type": "gzip",
        "compression.level": 1,
        "message.max.bytes": MESSAGE_BYTES,
        "message.timeout.ms": 60_000,
        # The workers' partitioner, since an answer goes straight to its session's log.
        "partitioner": "murmur2_random",
        "log_level": 0,
        "on_delivery": on_delivery,
    }
    return Producer(connection.librdkafka_options() | settings)
