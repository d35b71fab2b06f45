"""One suite for both stores' budgets."""

import asyncio
import uuid
from contextlib import closing
from decimal import Decimal
from fractions import Fraction
from itertools import count

import pytest
import redis
from hypothesis import given, settings
from hypothesis import strategies as st

from handrail.answerers.leases.grants import Busy
from handrail.answerers.leases.memory import MemoryLeases
from handrail.answerers.leases.rebuild import Rebuild
from handrail.answerers.leases.store import RedisLeases
from handrail.clock import now_ms
from handrail.core.envelopes import Completed, Free, Granted, OverBudget
from handrail.core.questions import Ask
from handrail.runtime.embedded.redis_server import RedisServer
from tests.answerers.leases.asking import ListLedger, charge, lease, question
from tests.operations.commands import handrail, rows


class InMemory:
    def __init__(self, url):
        self.now, self._numbers = now_ms(), count()
        self._answer = MemoryLeases().answer

    def tell(self, ask, lease, result=None):
        return self._answer(question(ask, lease, result=result), self.now)

    def lease(self, *charges, key=None, **fields):
        return lease(f"s{next(self._numbers)}", key, charges=charges, **fields)

    def spend(self, *charges, **fields):
        """The lease if it was granted, or else the reply."""
        mine = self.lease(*charges, **fields)
        reply = self.tell(Ask.ACQUIRE, mine)
        return mine if isinstance(reply, Granted) else reply

    def used(self, **fields):
        return self.tell(Ask.LOOKUP, self.lease(charge("1", limit="0", **fields))).used

    def close(self):
        pass


class InRedis(InMemory):
    def __init__(self, url):
        super().__init__(url)
        self.prefix, self._runner = uuid.uuid4().hex, asyncio.Runner()
        self._store = RedisLeases(url, self.prefix)
        self._runner.run(Rebuild(self._store, ListLedger([])).run())

    def _answer_from_redis(self, asked, now):
        if asked.ask in (Ask.LOOKUP, Ask.ACQUIRE):
            return self._store.take(asked, now)
        return self._store.record([(asked, now)])

    def tell(self, ask, lease, result=None):
        asked = question(ask, lease, result=result)
        return self._runner.get_loop().run_until_complete(self._answer_from_redis(asked, self.now))

    def close(self):
        self._runner.run(self._store.aclose())
        self._runner.close()


@pytest.fixture(scope="module")
def url():
    with RedisServer() as server:
        yield server.url


@pytest.fixture(params=[InMemory, InRedis])
def store(request, url):
    with closing(request.param(url)) as opened:
        yield opened


def test_a_budget_can_be_spent_to_the_last_cent_and_no_further(store):
    for _ in range(3):
        store.spend(charge("0.1", limit="0.30"))
    assert store.spend(charge("0.000000000000000000001", limit="0.3")) == OverBudget(
        "refunds", "0.3"
    )


def test_amounts_past_a_doubles_precision_stay_exact(store):
    limit = "9007199254740993"
    store.spend(charge("9007199254740992", limit))
    store.spend(charge("1", limit))
    assert store.spend(charge("1", limit)) == OverBudget("refunds", limit)


def test_each_charge_leaves_the_window_at_its_own_time(store):
    store.spend(charge("60"))
    store.now += 20_000
    store.spend(charge("30"))
    store.now += 39_999
    assert store.used() == "90"
    store.now += 1
    assert store.used() == "30"
    store.now += 20_000
    assert store.used() == "0"


def test_each_budget_value_and_deployment_has_its_own_total(store):
    store.spend(charge("1", budget="a", per="b:c"))
    store.spend(charge("2", budget="a:b", per="c"))
    store.spend(charge("4", budget="a", per="b:c"), deployment="other")
    assert (store.used(budget="a", per="b:c"), store.used(budget="a:b", per="c")) == ("1", "2")


def test_a_refused_call_takes_no_key_no_lock_and_none_of_its_other_budgets(store):
    refused = store.spend(charge("1"), charge("101", budget="large"), key="k", lock="l")
    assert (refused, store.used()) == (OverBudget("large", "0"), "0")
    assert store.spend(charge("1"), key="k", lock="l").key == "k"


def test_a_call_that_waits_or_reuses_a_result_is_not_charged(store):
    first = store.spend(charge("100"), key="k")
    assert isinstance(store.spend(charge("100"), key="k"), Busy)
    store.tell(Ask.COMPLETE, first, "paid")
    assert (store.spend(charge("100"), key="k"), store.used()) == (Completed("paid"), "100")


def test_a_look_up_takes_nothing(store):
    assert store.tell(Ask.LOOKUP, store.lease(charge("100"), key="k")) == Free()
    assert store.used() == "0"


def test_an_approved_charge_passes_the_limit_and_counts(store):
    store.spend(charge("250", approved=True))
    assert store.spend(charge("1")) == OverBudget("refunds", "250")


@pytest.mark.parametrize(
    ("told", "used"),
    [
        ([Ask.ACQUIRE], "47"),
        ([Ask.COMPLETE, Ask.ACQUIRE], "47"),
        ([Ask.DOUBT], "47"),
        ([Ask.RELEASE, Ask.RELEASE, Ask.ACQUIRE], "7"),
        ([Ask.DOUBT, Ask.RELEASE, Ask.DOUBT], "7"),
        ([Ask.RELEASE, Ask.COMPLETE, Ask.RELEASE, Ask.COMPLETE], "47"),
    ],
    ids=["asked twice", "ran", "unknown", "did not run", "settled", "ran after all"],
)
def test_a_charge_is_returned_only_if_the_call_did_not_run_and_only_once(store, told, used):
    store.spend(charge("7"))
    mine = store.spend(charge("40"))
    for ask in told:
        store.tell(ask, mine)
    assert store.used() == used


def test_a_zombies_acquire_after_the_release_takes_nothing(store):
    mine = store.lease(charge("40"))
    store.tell(Ask.RELEASE, mine)
    assert (store.tell(Ask.ACQUIRE, mine), store.used()) == (None, "0")


def test_a_release_after_the_window_takes_nothing_from_later_charges(store):
    old = store.spend(charge("40"))
    store.now += 60_000
    store.spend(charge("50"))
    store.tell(Ask.RELEASE, old)
    assert store.used() == "50"


def test_a_new_limit_or_a_shorter_window_applies_at_once(store):
    store.spend(charge("60"))
    store.now += 10_000
    assert store.spend(charge("1", limit="50")) == OverBudget("refunds", "60")
    assert store.used(window_ms=10_000) == "0"


def test_more_charges_than_one_script_drops_can_leave_together(store):
    for _ in range(600):
        store.spend(charge("0.1"))
    store.now += 1
    store.spend(charge("5"))
    store.now += 59_999
    assert store.used() == "5"


digits = st.text("099", max_size=30) | st.text("0123456789", max_size=30)
amounts = st.builds(lambda whole, part: f"{whole or 0}.{part}".rstrip("."), digits, digits)
moves = st.tuples(st.booleans(), st.integers(0, 4), st.sampled_from([0, 0, 0, 25_000]))


@settings(max_examples=40)
@pytest.mark.parametrize("kind", [InMemory, InRedis])
@given(st.lists(amounts, min_size=5, max_size=5), amounts, st.lists(moves, max_size=15))
def test_a_total_is_the_exact_sum_of_what_ran_within_the_window(url, kind, prices, limit, moves):
    counted = {}
    with closing(kind(url)) as store:
        for spending, number, passed in moves:
            store.now += passed
            recent = [mine for mine, time in counted.items() if time > store.now - 60_000]
            total = sum(Fraction(mine.charges[0].amount) for mine in recent)
            assert Fraction(Decimal(store.used())) == total
            if spending:
                reply = store.spend(charge(prices[number], limit))
                fits = total + Fraction(prices[number]) <= Fraction(limit)
                assert isinstance(reply, OverBudget) != fits
                counted |= {reply: store.now} if fits else {}
            elif number < len(counted):
                store.tell(Ask.RELEASE, undone := list(counted)[number])
                del counted[undone]


def test_redis_runs_no_more_commands_for_a_full_window_than_for_an_empty_one(url):
    def commands_for_a_charge():
        before = client.info("commandstats")
        store.spend(charge("0.1"))
        calls = {name: each["calls"] for name, each in client.info("commandstats").items()}
        return sum(n - before[name]["calls"] for name, n in calls.items() if "_z" in name)

    with closing(InRedis(url)) as store, redis.Redis.from_url(url) as client:
        store.tell(Ask.RELEASE, store.spend(charge("1")))
        at_first = commands_for_a_charge()
        for _ in range(200):
            store.spend(charge("0.1"))
        assert commands_for_a_charge() == at_first
        (account,) = client.keys(f"*{store.prefix}:budget:*")
        assert client.pttl(account) > 60_000


def test_leases_list_shows_what_is_used_now(url):
    with closing(InRedis(url)) as store:
        options = ["leases", "list", "--redis", url, "--prefix", store.prefix]
        day = 86_400_000
        store.now -= day + 1
        store.spend(charge("70", per="ann", window_ms=day))
        store.now += day // 2
        store.spend(charge("12.50", per="ann", window_ms=day))
        store.tell(Ask.RELEASE, store.spend(charge("9", per="bob", window_ms=day)))
    assert rows(*options, "--budgets") == [
        {
            "state": "budget",
            "deployment": "default",
            "budget": "refunds",
            "per": "ann",
            "used": "12.5",
            "limit": "100",
            "window_seconds": 86_400,
        }
    ]
    assert "refunds for ann  12.5 of 100 used in the last 86,400 s" in handrail(*options).stdout
