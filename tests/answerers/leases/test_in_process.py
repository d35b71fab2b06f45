"""The queues of an in-process guard, with a stand-in for its engine."""

import pytest

from handrail.answerers.leases import in_process
from handrail.answerers.leases.in_process import InProcessLeases
from handrail.answerers.leases.memory import MemoryLeases
from handrail.core.envelopes import Granted, InDoubt, OverBudget
from tests.answerers.leases.asking import acquire, charge, complete, doubt, lease, now_ms, release


class Engine:
    def __init__(self):
        self.replies, self.alarms = [], []
        self.answer = InProcessLeases(self).answer

    def is_open(self, question):
        return True

    def record(self, question, reply):
        self.replies.append((question.lease, reply))

    def later(self, at_ms, action):
        self.alarms.append((at_ms, action))


@pytest.fixture
def engine():
    return Engine()


@pytest.mark.parametrize(
    "shapes",
    [[("k", None)], [(None, "l")], [("k", "l")], [("k", "l"), (None, "l")]],
    ids=["a key", "a lock", "both", "mixed"],
)
def test_400_calls_that_each_fail_are_asked_about_a_few_times_each(engine, shapes, monkeypatch):
    asked, answer = [], MemoryLeases.answer
    monkeypatch.setattr(MemoryLeases, "answer", lambda *given: asked.append(1) or answer(*given))
    for number in range(400):
        engine.answer(acquire(lease(f"s{number}", *shapes[number % len(shapes)])))
    for turn in range(400):
        holder, reply = engine.replies[turn]
        assert (len(engine.replies), reply.fence) == (turn + 1, turn + 1)
        engine.answer(release(holder))
    assert len(asked) < 400 * 7 and len(engine.alarms) <= 400


def test_an_unknown_outcome_ends_every_wait_at_once(engine):
    first = lease("s1", lock="l")
    for each in (first, lease("s2"), lease("s3"), lease("s4", None, "l")):
        engine.answer(acquire(each))
    engine.answer(doubt(first))
    assert [reply for _, reply in engine.replies[1:]] == [InDoubt("s1", "c")] * 3


def test_a_lease_that_runs_out_ends_every_wait_though_the_first_waiter_left(engine, monkeypatch):
    for name in ("s1", "s2", "s3", "s4"):
        engine.answer(acquire(lease(name, duration_ms=60_000)))
    engine.answer(release(lease("s2", duration_ms=60_000)))
    ((at_ms, ring),) = engine.alarms
    monkeypatch.setattr(in_process, "now_ms", lambda: max(at_ms, now_ms()))
    ring()
    assert [reply for _, reply in engine.replies[1:]] == [InDoubt("s1", "c")] * 2


def test_a_waiter_that_is_over_its_budget_passes_the_lock_on(engine):
    amounts = enumerate(("60", "60", "40"))
    calls = [lease(f"s{n}", None, "l", charges=(charge(amount),)) for n, amount in amounts]
    for each in calls:
        engine.answer(acquire(each))
    engine.answer(complete(calls[0]))
    assert [type(reply) for _, reply in engine.replies] == [Granted, OverBudget, Granted]
