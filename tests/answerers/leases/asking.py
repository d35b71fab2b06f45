"""Questions about leases, and a ledger that a test writes by hand."""

import asyncio

from handrail.clock import now_ms
from handrail.core.envelopes import Expired
from handrail.core.leases import Charge, Lease
from handrail.core.questions import Ask, Question
from tests.core.story import Story


def charge(amount, limit="100", per="", budget="refunds", window_ms=60_000, **fields):
    return Charge(budget=budget, per=per, amount=amount, limit=limit, window_ms=window_ms, **fields)


def lease(session="s1", key="k", lock=None, **fields):
    defaults = {"deployment": "default", "seq": 1, "call_id": "c", "binding": "b"}
    defaults["duration_ms"] = 600_000
    return Lease(session_id=session, key=key, lock=lock, **defaults | fields)


def question(ask, lease, **fields):
    names = {"session_id": lease.session_id, "seq": lease.seq, "event_id": lease.call_id}
    return Question(ask=ask, lease=lease, **names, **fields)


def acquire(lease, wait_ms=120_000):
    return question(Ask.ACQUIRE, lease, deadline=now_ms() + wait_ms)


def lookup(lease, wait_ms=120_000):
    return question(Ask.LOOKUP, lease, deadline=now_ms() + wait_ms)


def complete(lease, result="done"):
    return question(Ask.COMPLETE, lease, result=None if lease.key is None else result)


def release(lease):
    return question(Ask.RELEASE, lease)


def doubt(lease):
    return question(Ask.DOUBT, lease)


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


class ListLedger:
    """Reads a list of entries as a follower reads the topic, two at a time."""

    def __init__(self, entries):
        self._entries, self._next = entries, 0

    async def open(self):
        pass

    async def note_end(self):
        self._end = len(self._entries)
        self.behind = self._end - self._next

    async def read(self):
        batch = self._entries[self._next : self._next + 2]
        self._next += len(batch)
        self.behind = max(0, self._end - self._next)
        await asyncio.sleep(0 if batch else 0.005)
        return batch

    async def close(self):
        pass


POLICY = """
[tools.refund]
side_effect = true
access = "allow"
lock = "order:{order}"
"""


class Call:
    """One session's refund, held for its lease."""

    def __init__(self, ledger, session, key="k", order=1, now=None, policy=""):
        self.story = Story(POLICY + policy, session)
        self.story.now, self.story.entries = now or now_ms(), ledger
        self.story.source()
        self.decision = self.story.call("refund", {"order": order}, idempotency_key=key)
        (self.question,) = (asked for asked in self.story.asked if asked.ask is Ask.ACQUIRE)

    def hear(self, reply):
        self.decision = self.story.answer(self.decision, reply or Expired())
        return reply

    async def ask(self, leases):
        return self.hear(await leases.answer(self.question))

    def finish(self, **fields):
        self.story.result(self.decision, **fields)
        return self.story.asked[0]
