"""The guard and the answerers, as the Faust runtime calls them."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any

from aiokafka import ConsumerRecord

from handrail.analysis.judges import JudgeRunner
from handrail.answerers.analysers.pool import AnalyserPool
from handrail.answerers.dispatch import dispatch, seconds_left
from handrail.clock import now_ms
from handrail.core.analysis import Analysis, AnalysisRequest
from handrail.core.decide_texts import judge_request
from handrail.core.envelopes import Expired, Judged, JudgeFailed, Reply
from handrail.core.findings_limits import bounded, within_limits
from handrail.core.limits import FINDINGS
from handrail.core.questions import Question
from handrail.core.session import Session
from handrail.errors import HandrailError
from handrail.ledger.avro import Undecodable
from handrail.ledger.codecs import decode_envelope, decode_question
from handrail.runtime.faust_app.fetching import PartitionCursor
from handrail.runtime.worker.guard import LogGuard
from handrail.runtime.worker.halt import halt
from handrail.runtime.worker.outbox import Outbox, Send
from handrail.runtime.worker.pending_questions import PendingQuestion, PendingQuestions
from handrail.runtime.worker.policies import Policies
from handrail.runtime.worker.routes import Routes

ASK_AGAIN_SECONDS = 60
_MARKING_PAUSE_SECONDS = 0.01


class GuardAgent:
    def __init__(self, guard: LogGuard, policies: Policies) -> None:
        self.outbox = guard.outbox
        self._guard = guard
        self._policies = policies

    def begin(self, cursors: Sequence[PartitionCursor]) -> None:
        self._guard.abandon()
        for cursor in cursors:
            self._guard.begin(cursor.partition.partition, cursor.progress)

    def take(self, cursor: PartitionCursor, record: ConsumerRecord) -> Awaitable[None] | None:
        value = record.value or b""
        try:
            envelope = decode_envelope(value)
        except Undecodable as error:
            raise _foreign(record, error) from None
        if not self._guard.can_take(record.partition, envelope):
            return asyncio.sleep(_MARKING_PAUSE_SECONDS)
        policy = self._policies.get(envelope.policy)
        if policy is None:
            return self._policies.fetch(envelope.policy)
        self._guard.take(record.partition, record.offset, envelope, policy, len(value))
        return None


class AnswerAgent:
    """Answers each question in a task of its own, so a slow one holds up no other."""

    wake: Callable[[], None]

    def __init__(
        self,
        routes: Routes,
        send: Send,
        session: Callable[[int, str], Session],
        *,
        analysers: AnalyserPool,
        judge: JudgeRunner | None,
        leases: Callable[[Question], Awaitable[Reply | None]],
    ) -> None:
        self.outbox = Outbox(send)
        self.pending = PendingQuestions(routes, self.outbox, session)
        self.session = session
        self.judge = judge
        self.leases = leases
        self._analysers = analysers

    def begin(self, cursors: Sequence[PartitionCursor]) -> None:
        self.pending.clear()

    def take(self, cursor: PartitionCursor, record: ConsumerRecord) -> None:
        try:
            question = decode_question(record.value or b"")
        except Undecodable as error:
            raise _foreign(record, error) from None
        if pending := self.pending.take(question, record.partition, cursor.progress, record.offset):
            pending.cancel = asyncio.create_task(self._work_on(pending)).cancel

    def ask_analyser(self, request: AnalysisRequest) -> Callable[[], None]:
        return self._analysers.submit(request, self._on_analysis).cancel

    def _on_analysis(self, request: AnalysisRequest, analysis: Analysis) -> None:
        self.pending.answer_analysis(request, analysis)
        self.wake()

    async def _work_on(self, pending: PendingQuestion) -> None:
        try:
            work: Coroutine[Any, Any, None] = dispatch(pending.question, _Answering(self, pending))
            await work
        except Exception as error:
            halt(error)
        self.wake()


class _Answering:
    """The work on one question."""

    def __init__(self, agent: AnswerAgent, pending: PendingQuestion) -> None:
        self._agent, self._pending = agent, pending

    async def wait_for_deadline(self, question: Question) -> None:
        while (seconds := seconds_left(question, now_ms())) > 0:
            await asyncio.sleep(min(seconds, ASK_AGAIN_SECONDS))
            if seconds > ASK_AGAIN_SECONDS:
                return self._agent.pending.ask_again(self._pending)
        return self._answer(Expired())

    async def ask_judge(self, question: Question) -> None:
        session = self._agent.session(self._pending.partition, question.session_id)
        request = judge_request(session, question)
        if request is None:
            return self._answer(None)
        reply: Reply = JudgeFailed("the worker that was asked runs without a judge")
        if self._agent.judge:
            reply = await self._agent.judge.run(request, seconds_left(question, now_ms()))
        if isinstance(reply, Judged):
            reply = Judged(within_limits(map(bounded, reply.findings[:FINDINGS])))
        return self._answer(reply)

    async def ask_leases(self, question: Question) -> None:
        self._answer(await self._agent.leases(question))

    def _answer(self, reply: Reply | None) -> None:
        # A judge or a client library may have swallowed the task's cancellation.
        if self._pending in self._agent.pending.open:
            self._agent.pending.answer(self._pending, reply)


def _foreign(record: ConsumerRecord, error: Undecodable) -> HandrailError:
    return HandrailError(
        f"{record.topic} partition {record.partition} offset {record.offset} is {error}; either "
        "a newer release wrote it, or something other than a worker can write to this topic"
    )
