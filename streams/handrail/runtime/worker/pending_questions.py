"""The open questions of one kind. The clock, the judge and the lease agent each keep a desk.

The questions topic is their store: a question's offset is not committed until its answer is on the
log, its hold has ended, or it has been asked again further on. So whoever is assigned the partition
next reads every open question again.
"""

from collections.abc import Callable, Container
from dataclasses import dataclass
from functools import partial

from handrail.core.entries import Entry
from handrail.core.envelopes import Answer, Reply
from handrail.core.questions import Ask, Question
from handrail.runtime.worker import metrics
from handrail.runtime.worker.guard import Guard
from handrail.runtime.worker.outbox import Outbox, Progress
from handrail.runtime.worker.routes import Routes


@dataclass(eq=False, slots=True)
class Pending:
    question: Question
    partition: int
    progress: Progress
    offset: int
    cancel: Callable[[], object] = lambda: None


class Desk:
    def __init__(self, routes: Routes, outbox: Outbox, guard: Guard, asks: Container[Ask]) -> None:
        self.pending: dict[Pending, None] = {}
        self._routes = routes
        self._outbox = outbox
        self._guard = guard
        self._asks = asks
        self._holds: dict[tuple[str, str], Pending] = {}
        guard.listeners.append(self._on_entry)

    def take(
        self, question: Question, partition: int, progress: Progress, offset: int
    ) -> Pending | None:
        """The question as work to do, unless it is another desk's or needs no answer now."""
        if question.ask not in self._asks:
            return None
        pending = Pending(question, partition, progress, offset)
        if question.deadline is not None:
            hold = (question.session_id, question.event_id)
            session = self._guard.session(partition, question.session_id)
            # A hold that the guard has yet to reach will be asked about again when it does.
            if hold in self._holds or not session.holds.asked_at(question.seq):
                return None
            self._holds[hold] = pending
        self.pending[pending] = None
        progress.open(offset)
        return pending

    def answer(self, pending: Pending, reply: Reply | None) -> None:
        question = pending.question
        if reply is not None:
            self._routes.to_log(self._outbox, Answer(question.session_id, question.seq, reply))
            self._outbox.afterwards(metrics.ANSWERS.labels(type(reply).__struct_config__.tag).inc)
        self._close_once_written(pending)

    def ask_again(self, pending: Pending) -> None:
        """Move a long wait to the end of the topic, so that it holds back no commit."""
        self._routes.question(self._outbox, pending.question)
        self._close_once_written(pending)

    def clear(self) -> None:
        """Leave every open question to the partitions' next owner."""
        for pending in self.pending:
            pending.cancel()
        self.pending.clear()
        self._holds.clear()

    def _close_once_written(self, pending: Pending) -> None:
        self._remove(pending)
        self._outbox.afterwards(partial(pending.progress.close, pending.offset))

    def _on_entry(self, entry: Entry) -> None:
        # Any later entry ends an event's hold. What ended it is on the log, so it will always end.
        if pending := self._holds.get((entry.header.session_id, entry.header.event_id)):
            pending.cancel()
            self._remove(pending)
            pending.progress.close(pending.offset)

    def _remove(self, pending: Pending) -> None:
        del self.pending[pending]
        if (question := pending.question).deadline is not None:
            del self._holds[question.session_id, question.event_id]
