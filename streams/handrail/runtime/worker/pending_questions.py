"""The questions to the clock, the judge and the leases that have no answer on the log yet.

The questions topic is their store: a question's offset is not committed until its answer is on the
log, its hold has ended, or it has been asked again further on. So whoever is assigned the partition
next reads every open question again.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from handrail.core.analysis import Analysis, AnalysisRequest
from handrail.core.entries import Entry
from handrail.core.envelopes import Analysed, Answer, Reply
from handrail.core.questions import Ask, Question
from handrail.runtime.worker import metrics
from handrail.runtime.worker.guard import LogGuard
from handrail.runtime.worker.outbox import Outbox, Progress
from handrail.runtime.worker.routes import Routes


@dataclass(eq=False, slots=True)
class PendingQuestion:
    question: Question
    partition: int
    progress: Progress
    offset: int
    cancel: Callable[[], object] = lambda: None


class PendingQuestions:
    def __init__(self, routes: Routes, outbox: Outbox, guard: LogGuard) -> None:
        self.open: dict[PendingQuestion, None] = {}
        self.holds: dict[tuple[str, str], dict[Ask, PendingQuestion]] = {}
        """Those that ask about a hold, by its session and event."""
        self._routes = routes
        self._outbox = outbox
        self._guard = guard
        guard.listeners.append(self._on_entry)

    def take(
        self, question: Question, partition: int, progress: Progress, offset: int
    ) -> PendingQuestion | None:
        """The question as work to do, unless it needs no answer now."""
        if question.ask is Ask.COMPLETE and question.lease and question.lease.key is not None:
            entry = self._guard.entry(partition, question.session_id, question.seq)
            # An entry that the guard has yet to reach will ask again. An erased one has no result.
            if entry is None:
                return None
            question = replace(question, result=entry.output)
        pending = PendingQuestion(question, partition, progress, offset)
        if question.deadline is not None:
            # A hold that the guard has yet to reach will be asked about again when it does.
            if not self._guard.session(partition, question.session_id).holds.asked_at(question.seq):
                return None
            asked = self.holds.setdefault((question.session_id, question.event_id), {})
            if asked.setdefault(question.ask, pending) is not pending:
                return None
        self.open[pending] = None
        progress.open(offset)
        return pending

    def answer(self, pending: PendingQuestion, reply: Reply | None) -> None:
        question = pending.question
        if reply is not None:
            self._to_log(Answer(question.session_id, question.seq, reply))
        self._close_once_written(pending)

    def answer_analysis(self, request: AnalysisRequest, analysis: Analysis) -> None:
        """Such a question is on no topic: the guard asks it whenever it reads the envelope."""
        self._to_log(Answer(request.session_id, request.seq, Analysed(analysis)))

    def ask_again(self, pending: PendingQuestion) -> None:
        """Move a long wait to the end of the topic, so that it holds back no commit."""
        self._routes.question(self._outbox, pending.question)
        self._close_once_written(pending)

    def clear(self) -> None:
        """Leave every open question to the partitions' next owner."""
        for pending in self.open:
            pending.cancel()
        self.open.clear()
        self.holds.clear()

    def _on_entry(self, entry: Entry) -> None:
        # Any later entry ends an event's hold. What ended it is on the log, so it will always end.
        if asked := self.holds.get((entry.header.session_id, entry.header.event_id)):
            for pending in list(asked.values()):
                # A hold of a step that was suspended may be asked about before it is published.
                if pending.question.seq < entry.header.seq:
                    pending.cancel()
                    self._remove(pending)
                    pending.progress.close(pending.offset)

    def _to_log(self, answer: Answer) -> None:
        self._routes.to_log(self._outbox, answer)
        self._outbox.afterwards(metrics.answers(type(answer.reply).__struct_config__.tag).inc)

    def _close_once_written(self, pending: PendingQuestion) -> None:
        self._remove(pending)
        self._outbox.afterwards(partial(pending.progress.close, pending.offset))

    def _remove(self, pending: PendingQuestion) -> None:
        del self.open[pending]
        if (question := pending.question).deadline is not None:
            hold = (question.session_id, question.event_id)
            del self.holds[hold][question.ask]
            if not self.holds[hold]:
                del self.holds[hold]
