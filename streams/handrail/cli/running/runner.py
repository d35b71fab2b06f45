"""Publishes a file's events through the client's transport, until every decision is final."""

import time
from contextlib import ExitStack, closing
from functools import partial
from queue import Empty, SimpleQueue

from handrail.cli.running.event_file import EventFile
from handrail.cli.running.output import RunOutput
from handrail.cli.running.pacing import PacedLine, Pacer
from handrail.cli.running.saved_ledger import SavedLedger
from handrail.cli.terminal import err, progress
from handrail.client.decision_future import DecisionFuture
from handrail.client.kafka import OverKafka
from handrail.client.session_view import SessionViews
from handrail.clock import now_ms
from handrail.core.decisions import Decision
from handrail.core.envelopes import Answer, Envelope, Expired
from handrail.errors import HandrailError
from handrail.kafka.connection import Connection
from handrail.ledger.codecs import encode_envelope
from handrail.ledger.follower import LedgerFollower
from handrail.runtime.embedded.stack import Stack
from handrail.runtime.worker.routes import new_salt

_POLL_SECONDS = 0.02
_QUIET_SECONDS = 0.3
_EXPLAIN_AFTER_SECONDS = 3
_CLOSE_SECONDS = 5
_STALL_SECONDS = 300
_ENDS_THE_RUN = ("unreachable", "timeout")


class Runner:
    """`stack` is the embedded stack, if the run has its own."""

    def __init__(
        self,
        events: EventFile,
        pacer: Pacer,
        output: RunOutput,
        ledger: SavedLedger | None,
        connection: Connection,
        stack: Stack | None,
    ) -> None:
        self._events, self._pacer, self._output, self._ledger = events, pacer, output, ledger
        self._connection, self._stack = connection, stack
        self._transport = OverKafka(connection, SessionViews(), _CLOSE_SECONDS)
        self._changed: SimpleQueue[tuple[PacedLine, DecisionFuture]] = SimpleQueue()
        self._expired: set[tuple[str, int]] = set()
        self._changed_at = time.monotonic()
        self._explained_at = 0.0

    def run(self) -> None:
        output, ledger = self._output, self._ledger
        with ExitStack() as resources:
            resources.enter_context(closing(self._transport))
            follower = LedgerFollower(self._connection, from_end=True)
            if ledger:
                resources.enter_context(follower)
            bar = resources.enter_context(progress())
            task = bar.add_task("Deciding", total=None)
            while output.unreported or not self._events.ended:
                self._publish()
                self._take_decisions()
                while ledger and (entries := follower.poll(0)):
                    ledger.save(entries)
                output.print_in_order()
                self._while_waiting()
                done = output.counts.total()
                total = done + len(output.unreported) if self._events.ended else None
                bar.update(task, completed=done, total=total)
            if ledger:
                ledger.save(follower.read())
                ledger.save_earlier(self._connection)
        output.summarise()

    def _publish(self) -> None:
        while self._pacer.has_room and not self._events.ended and (line := self._events.next()):
            self._output.unreported.append(line)
            if line.event is not None:
                self._pacer.add(line)
                if self._ledger:
                    self._ledger.include(line.event.session_id)
        for paced in self._pacer.release(time.monotonic()):
            self._changed_at = time.monotonic()
            future = self._transport.send_record(paced.event, paced.line.value)
            future.watch(partial(self._changed.put, (paced, future)))

    def _take_decisions(self) -> None:
        try:
            changed = [self._changed.get(timeout=_POLL_SECONDS)]
        except Empty:
            return
        changed += [self._changed.get() for _ in range(self._changed.qsize())]
        self._changed_at = time.monotonic()
        for paced, future in changed:
            if future.failure and future.failure.cause in _ENDS_THE_RUN:
                raise HandrailError(
                    f"{self._output.place_of(paced.line)}: {future.failure.message}"
                )
            self._pacer.update(paced, future, self._changed_at)
            if self._ledger and future.decision:
                self._ledger.expect(future.decision)

    def _while_waiting(self) -> None:
        now, pacer = time.monotonic(), self._pacer
        if self._stack:
            self._stack.check()
            if pacer.unanswered and now - self._changed_at > _STALL_SECONDS:
                raise HandrailError(
                    f"{self._output.first_undecided()} got no decision in {_STALL_SECONDS} s"
                )
            if self._events.ended:
                for hold in () if pacer.in_flight else pacer.stuck(now):
                    self._expire(hold, self._stack)
                return
        quiet_seconds = now - self._changed_at
        if quiet_seconds > _QUIET_SECONDS and not pacer.in_flight:
            self._output.print_past_holds()
        if quiet_seconds > _EXPLAIN_AFTER_SECONDS and self._explained_at < self._changed_at:
            self._explained_at = now
            self._output.say_what_is_awaited()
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
            self._transport.write_to_log(hold.session_id, encode_envelope(envelope))
