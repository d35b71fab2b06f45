"""Answers an in-process engine's questions about leases. A call that must wait joins a queue."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

from handrail.answerers.leases.memory import Busy, MemoryLeases
from handrail.answerers.leases.waiters import Lines
from handrail.clock import now_ms
from handrail.core.entries import Entry
from handrail.core.envelopes import Granted, Reply
from handrail.core.leases import Lease
from handrail.core.questions import Question


class Asker(Protocol):
    """The engine. Everything here runs under its lock."""

    def is_open(self, question: Question) -> bool: ...

    def record(self, question: Question, reply: Reply) -> None: ...

    def later(self, at_ms: int, action: Callable[[], None]) -> None: ...


class InProcessLeases:
    def __init__(self, asker: Asker) -> None:
        self._asker = asker
        self._leases = MemoryLeases()
        self._lines = Lines()

    def restore(self, entry: Entry) -> None:
        self._leases.restore(entry)

    def answer(self, question: Question) -> None:
        if question.deadline is None:
            self._end(question)
        else:
            self._seek(question)

    def _seek(self, question: Question) -> bool:
        """Whether the lease was granted."""
        lease = question.lease
        assert lease is not None
        reply = self._leases.answer(question, now_ms()) if self._asker.is_open(question) else None
        if isinstance(reply, Busy):
            if lease not in self._lines:
                self._lines.join(lease, question)
                self._asker.later(reply.until, partial(self._ask_again, lease, question))
            return False
        self._lines.leave(lease)
        if reply is not None:
            self._asker.record(question, reply)
        return isinstance(reply, Granted)

    def _ask_again(self, lease: Lease, question: Question) -> None:
        if lease in self._lines:
            self._lines.leave(lease)
            self._seek(question)

    def _end(self, question: Question) -> None:
        lease = question.lease
        assert lease is not None
        freed = self._leases.holds(lease)
        self._leases.answer(question, now_ms())
        self._lines.leave(lease)
        for line in self._lines.behind(lease) if freed else ():
            for waiting in line:
                if self._seek(waiting):
                    break
