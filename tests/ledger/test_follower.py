import asyncio

import pytest

from handrail.kafka.topics import partition_for
from handrail.ledger.follower import AsyncFollower, LedgerFollower
from handrail.ledger.reader import LedgerDamage
from handrail.ledger.records import ledger_key
from tests.stream.events import source

pytestmark = pytest.mark.stream


@pytest.fixture(scope="module")
def stack(start_module_stack):
    stack = start_module_stack("")
    stack.decide(source("early"))
    stack.send(
        stack.topics.ledger,
        b"not an entry",
        key=ledger_key("a:b", 7),
        partition=partition_for("a:b", 4),
    )
    return stack


def test_damage_is_raised_with_its_place_and_its_session(stack):
    with LedgerFollower(stack.connection) as follower, pytest.raises(LedgerDamage) as raised:
        list(follower.read())
    assert (raised.value.session_id, raised.value.seq) == ("a:b", 7)
    assert "offset" in raised.value.place


def test_a_follower_from_the_end_gives_only_what_comes_later(stack):
    with LedgerFollower(stack.connection, from_end=True) as follower:
        stack.decide(source("late"))
        assert [entry.header.session_id for entry in follower.read()] == ["late"]


def test_on_its_thread_it_reads_to_the_noted_end_and_goes_past_damage(stack):
    damage, entries = [], []

    async def follow():
        follower = AsyncFollower(LedgerFollower(stack.connection, on_damage=damage.append))
        await follower.open()
        await follower.note_end()
        while follower.behind:
            entries.extend(await follower.read())
        await follower.close()

    asyncio.run(follow())
    assert "early" in {entry.header.session_id for entry in entries}
    assert len(damage) == 1
