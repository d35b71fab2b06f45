import asyncio
from pathlib import Path

import pytest
from msgspec.structs import replace

from handrail import audit
from handrail.core.entries import ENGINE
from handrail.kafka.topics import partition_for
from handrail.ledger.codecs import encode_entry
from handrail.ledger.engine_markers import MARKER_KEY, encode_marker
from handrail.ledger.follower import AsyncFollower, LedgerFollower
from handrail.ledger.reader import LedgerDamage, LedgerReader
from handrail.ledger.retained import ledger_key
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


def test_one_sessions_damage_is_not_reported_to_a_reader_of_another(stack, tmp_path):
    with LedgerReader(stack.connection, "a") as ledger:
        assert list(ledger.read()) == []
    lines = (Path(__file__).parents[1] / "golden/open-work-1.jsonl").read_bytes().splitlines(True)
    (tmp_path / "ledger.jsonl").write_bytes(b"".join([lines[0][:-20], b"\n", *lines[1:]]))
    assert audit.verify(tmp_path / "ledger.jsonl", "frozen").ok
    (fault,) = audit.verify(tmp_path / "ledger.jsonl").faults
    assert (fault.session_id, fault.seq, fault.place) == ("given-up", 0, "ledger.jsonl line 1")


def test_a_marker_is_skipped_and_so_is_an_older_engines_entry_after_it(stack):
    with LedgerFollower(stack.connection, from_end=True) as follower:
        partition = partition_for("marked", 4)
        stack.send(stack.topics.ledger, encode_marker(ENGINE), key=MARKER_KEY, partition=partition)
        stack.decide(source("marked"))
        (entry,) = follower.read()
        void = replace(entry, header=replace(entry.header, engine=ENGINE - 1, seq=1))
        key = ledger_key("marked", 1)
        stack.send(stack.topics.ledger, encode_entry(void), key=key, partition=partition)
        assert list(follower.read()) == []
    assert audit.verify(stack.connection, "marked").entries == 1
