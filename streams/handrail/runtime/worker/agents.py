"""The five agents, as the Faust runtime calls them."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import lru_cache, partial

from aiokafka import ConsumerRecord

from handrail.analysis.judges import JudgeRunner
from handrail.clock import now_ms
from handrail.core.decide_texts import bounded, judge_request
from handrail.core.envelopes import Expired, Judged, JudgeFailed, Reply
from handrail.core.limits import FINDINGS
from handrail.core.questions import Ask, Question
from handrail.errors import HandrailError
from handrail.ledger.avro import Undecodable
from handrail.ledger.codecs import decode_envelope, decode_question
from handrail.runtime.faust_app.fetching import Feed
from handrail.runtime.worker import metrics
from handrail.runtime.worker.guard import Guard
from handrail.runtime.worker.halt import halt
from handrail.runtime.worker.outbox import Outbox, Send
from handrail.runtime.worker.pending_questions import Desk, Pending
from handrail.runtime.worker.policies import Policies
from handrail.runtime.worker.routes import Routes

ASK_AGAIN_SECONDS = 60

# Three agents read each question. Only the small ones are worth keeping for the next.
_decode_small_question = lru_cache(maxsize=1024)(decode_question)


class GuardAgent:
    def __init__(self, guard: Guard, policies: Policies) -> None:
        self.outbox = guard.outbox
        self._guard = guard
        self._policies = policies

    def begin(self, feeds: Sequence[Feed]) -> None:
        for feed in feeds:
            self._guard.begin(feed.partition.partition, feed.progress.start)

    def take(self, feed: Feed, record: ConsumerRecord) -> Awaitable[None] | None:
        try:
            envelope = decode_envelope(record.value or b"")
        except Undecodable as error:
            raise _foreign(record, error) from None
        policy = self._policies.get(envelope.policy)
        if policy is None:
            return self._policies.fetch(envelope.policy)
        self._guard.take(record.partition, record.offset, envelope, policy)
        self.outbox.afterwards(partial(_observe_latency, envelope.received_at))
        return None


class _AnsweringAgent:
    """Answers each question in a task of its own, so a slow one holds up no other."""

    asks: tuple[Ask, ...]
    wake: Callable[[], None]

    def __init__(self, routes: Routes, send: Send, guard: Guard) -> None:
        self.outbox = Outbox(send)
        self.desk = Desk(routes, self.outbox, guard, self.asks)
        self._guard = guard

    def begin(self, feeds: Sequence[Feed]) -> None:
        self.desk.clear()

    def take(self, feed: Feed, record: ConsumerRecord) -> None:
        value = record.value or b""
        try:
            question = (_decode_small_question if len(value) < 1024 else decode_question)(value)
        except Undecodable as error:
            raise _foreign(record, error) from None
        if pending := self.desk.take(question, record.partition, feed.progress, record.offset):
            pending.cancel = asyncio.create_task(self._work_on(pending)).cancel

    async def _work_on(self, pending: Pending) -> None:
        try:
            await self._settle(pending)
        except Exception as error:
            halt(error)
        self.wake()

    async def _settle(self, pending: Pending) -> None:
        raise NotImplementedError

    def _answer(self, pending: Pending, reply: Reply | None) -> None:
        # A judge or a client library may have swallowed the task's cancellation.
        if pending in self.desk.pending:
            self.desk.answer(pending, reply)


class ClockAgent(_AnsweringAgent):
    asks = (Ask.DEADLINE,)

    async def _settle(self, pending: Pending) -> None:
        while (seconds := _seconds_left(pending.question)) > 0:
            await asyncio.sleep(min(seconds, ASK_AGAIN_SECONDS))
            if seconds > ASK_AGAIN_SECONDS:
                return self.desk.ask_again(pending)
        return self._answer(pending, Expired())


class JudgeAgent(_AnsweringAgent):
    asks = (Ask.JUDGE,)

    def __init__(self, routes: Routes, send: Send, guard: Guard, runner: JudgeRunner | None):
        super().__init__(routes, send, guard)
        self._runner = runner

    async def _settle(self, pending: Pending) -> None:
        question = pending.question
        session = self._guard.session(pending.partition, question.session_id)
        request = judge_request(session, question)
        reply: Reply = JudgeFailed("the worker that was asked runs without a judge")
        if self._runner and request:
            reply = await self._runner.run(request, _seconds_left(question))
        if isinstance(reply, Judged):
            reply = Judged(tuple(map(bounded, reply.findings[:FINDINGS])))
        self._answer(pending, reply)


class LeaseAgent(_AnsweringAgent):
    asks = (Ask.LOOKUP, Ask.ACQUIRE, Ask.COMPLETE, Ask.RELEASE)

    def __init__(
        self,
        routes: Routes,
        send: Send,
        guard: Guard,
        answer: Callable[[Question], Awaitable[Reply | None]],
    ) -> None:
        super().__init__(routes, send, guard)
        self._ask_redis = answer

    async def _settle(self, pending: Pending) -> None:
        self._answer(pending, await self._ask_redis(pending.question))


def _seconds_left(question: Question) -> float:
    return ((question.deadline or 0) - now_ms()) / 1000


def _observe_latency(received_at: int) -> None:
    metrics.DECISION_SECONDS.observe(max(0, now_ms() - received_at) / 1000)


def _foreign(record: ConsumerRecord, error: Undecodable) -> HandrailError:
    return HandrailError(
        f"{record.topic} partition {record.partition} offset {record.offset} is {error}; either "
        "a newer release wrote it, or something other than a worker can write to this topic"
    )
