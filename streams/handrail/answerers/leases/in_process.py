"""Answers an in-process engine's questions about leases. A call that must wait joins a queue."""

import math
from collections.abc import Callable
from functools import partial
from typing import Protocol

from handrail.answerers.leases.grants import Busy
from handrail.answerers.leases.memory import MemoryLeases
from handrail.answerers.leases.wait_queue import ResourceName, WaitQueues, name_of, resources_of
from handrail.clock import now_ms
from handrail.core.entries import Entry
from handrail.core.envelopes import Reply
from handrail.core.leases import Lease
from handrail.core.questions import Ask, Question


class Asker(Protocol):
    """The engine. Everything here runs under its lock."""

    def is_open(self, question: Question) -> bool: ...

    def record(self, question: Question, reply: Reply) -> None: ...

    def later(self, at_ms: int, action: Callable[[], None]) -> None: ...


class InProcessLeases:
    def __init__(self, asker: Asker) -> None:
        self._asker = asker
        self._leases = MemoryLeases()
        self._waiting: WaitQueues[ResourceName, Lease] = WaitQueues()
        self._questions: dict[Lease, Question] = {}
        self._alarms: dict[ResourceName, int] = {}
        """When each queue will next be served, in case its holder never reports."""

    def restore(self, entry: Entry) -> None:
        self._leases.restore(entry)

    def answer(self, question: Question) -> None:
        if question.ask is Ask.ERASE:
            self._erase(question)
            return
        lease = question.lease
        assert lease is not None
        if question.deadline is not None:
            self._ask(lease, question)
            return
        self._leases.answer(question, now_ms())
        self._leave(lease)
        for name in resources_of(lease):
            self._serve(name)

    def _erase(self, question: Question) -> None:
        self._leases.answer(question, now_ms())
        for lease in [each for each in self._questions if each.session_id == question.session_id]:
            self._leave(lease)
        for name in self._waiting.names():
            self._serve(name)

    def _ask(self, lease: Lease, question: Question) -> None:
        reply = self._leases.answer(question, now_ms()) if self._asker.is_open(question) else None
        if isinstance(reply, Busy):
            self._wait(lease, question, reply)
            return
        self._leave(lease)
        if reply is not None:
            self._asker.record(question, reply)

    def _wait(self, lease: Lease, question: Question, busy: Busy) -> None:
        names = [name_of(lease, resource) for resource in busy.resources]
        name = self._waiting.place_of(lease)
        if name is None or name not in names:
            name = names[0]
            self._waiting.leave(lease)
            self._waiting.join(name, lease)
            self._questions[lease] = question
        if busy.until < self._alarms.get(name, math.inf):
            self._alarms[name] = busy.until
            self._asker.later(busy.until, partial(self._ring, name))

    def _leave(self, lease: Lease) -> None:
        self._waiting.leave(lease)
        self._questions.pop(lease, None)

    def _ring(self, name: ResourceName) -> None:
        self._alarms.pop(name, None)
        self._serve(name)

    def _serve(self, name: ResourceName) -> None:
        """Asks for each waiter in turn, up to the first that must go on waiting."""
        asked = None
        while (first := self._waiting.first(name)) is not None and first != asked:
            asked = first
            self._ask(first, self._questions[first])
