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
from handrail.core.envelopes import Envelope, Expired, Judged, JudgeFailed, Reply
from handrail.core.findings_limits import bounded, within_limits
from handrail.core.limits import FINDINGS
from handrail.core.questions import Question
from handrail.errors import HandrailError
from handrail.ledger.avro import Undecodable
from handrail.ledger.codecs import decode_envelope, decode_question
from handrail.runtime.faust_app.fetching import PartitionCursor
from handrail.runtime.worker.guard import LogGuard
from handrail.runtime.worker.halt import halt, or_halt
from handrail.runtime.worker.key_feed import KeyFeed
from handrail.runtime.worker.outbox import Outbox, Send
from handrail.runtime.worker.pending_questions import PendingQuestion, PendingQuestions
from handrail.runtime.worker.policies import Policies
from handrail.runtime.worker.routes import Routes

ASK_AGAIN_SECONDS = 60
_PAUSE_SECONDS = 0.01
_GLANCES = 5


class GuardAgent:
    def __init__(self, guard: LogGuard, policies: Policies, keys: KeyFeed) -> None:
        self.outbox = guard.outbox
        self._guard = guard
        self._policies = policies
        self._keys = keys
        self._loading: asyncio.Task[None] | None = None
        self._searched_for: ConsumerRecord | None = None

    def begin(self, cursors: Sequence[PartitionCursor]) -> None:
        self._guard.abandon()
        if self._loading:
            self._loading.cancel()
        for cursor in cursors:
            self._guard.begin(cursor.partition.partition, cursor.progress)
        partitions = [cursor.partition.partition for cursor in cursors]
        self._keys.follow(partitions)
        self._loading = asyncio.create_task(or_halt(self._load_keys(partitions)))

    def keys_loaded(self) -> Awaitable[None] | None:
        """What must be awaited before any session can be rebuilt, if anything."""
        return None if self._loading is None else asyncio.sleep(_PAUSE_SECONDS)

    async def _load_keys(self, partitions: list[int]) -> None:
        if partitions:
            await self._keys.catch_up(partitions)
        for partition in partitions:
            self._guard.on_keys_loaded(partition)
        self._guard.wake()
        self._loading = None

    async def _search_for_key(self, record: ConsumerRecord, envelope: Envelope) -> None:
        # It is usually on its way, and to ask for the topic's end would take longer.
        for _ in range(_GLANCES):
            await self._keys.glance()
            if self._loading or not self._guard.lacks_key(record.partition, envelope):
                return
        await self._keys.catch_up([record.partition])
        self._searched_for = record

    def take(self, cursor: PartitionCursor, record: ConsumerRecord) -> Awaitable[None] | None:
        if self._loading:
            return self.keys_loaded()
        value = record.value or b""
        try:
            envelope = decode_envelope(value)
        except Undecodable as error:
            raise _foreign(record, error) from None
        if not self._guard.can_take(record.partition, envelope):
            return asyncio.sleep(_PAUSE_SECONDS)
        policy = self._policies.get(envelope.policy)
        if policy is None:
            return self._policies.fetch(envelope.policy)
        if record is not self._searched_for and self._guard.lacks_key(record.partition, envelope):
            return self._search_for_key(record, envelope)
        self._guard.take(record.partition, record.offset, envelope, policy, len(value))
        return None


class AnswerAgent:
    """Answers each question in a task of its own, so a slow one holds up no other."""

    wake: Callable[[], None]

    def __init__(
        self,
        routes: Routes,
        send: Send,
        guard: LogGuard,
        *,
        keys_loaded: Callable[[], Awaitable[None] | None],
        analysers: AnalyserPool,
        judge: JudgeRunner | None,
        leases: Callable[[Question], Awaitable[Reply | None]],
    ) -> None:
        self.outbox = Outbox(send)
        self.pending = PendingQuestions(routes, self.outbox, guard)
        self.session = guard.session
        self._keys_loaded = keys_loaded
        self.judge = judge
        self.leases = leases
        self._analysers = analysers

    def begin(self, cursors: Sequence[PartitionCursor]) -> None:
        self.pending.clear()

    def take(self, cursor: PartitionCursor, record: ConsumerRecord) -> Awaitable[None] | None:
        if (loading := self._keys_loaded()) is not None:
            return loading
        try:
            question = decode_question(record.value or b"")
        except Undecodable as error:
            raise _foreign(record, error) from None
        if pending := self.pending.take(question, record.partition, cursor.progress, record.offset):
            pending.cancel = asyncio.create_task(self._work_on(pending)).cancel
        return None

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
