"""The parts of the Faust runtime that need no broker. tests/stream drives the rest."""

from types import SimpleNamespace

import pytest
from aiokafka import TopicPartition

from handrail.errors import HandrailError
from handrail.kafka.topics import Topics
from handrail.runtime.faust_app.agents import check_nothing_skipped
from handrail.runtime.faust_app.app import App
from handrail.runtime.faust_app.fetching import (
    BACKLOG_BYTES,
    FetchBacklog,
    PartitionCursor,
    RecordBatch,
)
from handrail.runtime.faust_app.recovery import check_assignment
from handrail.runtime.worker.startup import claim_folder

TOPICS = Topics()


@pytest.fixture
async def app(tmp_path):
    (tmp_path / "tables").mkdir()
    return App(TOPICS, partitions=2, folder=tmp_path, consumer_options={}, embedded=False)


def records(*offsets, value=b"entry"):
    return [
        SimpleNamespace(topic=TOPICS.ledger, offset=offset, key=b"s:%d" % offset, value=value)
        for offset in offsets
    ]


async def test_an_entry_goes_to_the_outbox_and_is_not_counted_as_held_before_it_is_written(app):
    table = app.ledger
    assert table.entries_held(0) == 0
    table.write(0, [(b"s:0", b"entry")])
    assert (table.read(0, b"s:0"), table.entries_held(0)) == (b"entry", 0)


async def test_a_restore_goes_on_from_what_the_table_holds(app):
    assert app.ledger.restore(0, records(0, 1)) == 2
    assert app.ledger.restore(0, records(1, 2)) == 1
    assert (app.ledger.entries_held(0), app.ledger.read(0, b"s:2")) == (3, b"entry")


async def test_a_gap_in_the_changelog_stops_the_restore(app):
    with pytest.raises(HandrailError, match="has a gap"):
        app.ledger.restore(0, records(0, 2))


async def test_a_table_that_disagrees_with_its_changelog_stops_the_restore(app):
    app.ledger.restore(0, records(0, 1))
    with pytest.raises(HandrailError, match="holds entries that"):
        app.ledger.restore(0, records(1, 2, value=b"another ledger's entry"))


@pytest.mark.parametrize("numbers", [(0, 1, 0), (2, 2, 2)], ids=["apart", "added"])
def test_an_assignment_that_would_move_sessions_stops_the_worker(numbers):
    names = (TOPICS.log, TOPICS.ledger, TOPICS.questions)
    with pytest.raises(HandrailError, match="would fork"):
        check_assignment(TOPICS, 2, list(map(TopicPartition, names, numbers)))


def test_a_gap_in_an_input_topic_is_honest_and_a_dropped_run_is_not():
    partition = TopicPartition(TOPICS.handoffs, 0)
    cursor = PartitionCursor(
        partition, 0, ["sequencer"], generation=1, backlog=FetchBacklog(), deliver=None
    )
    check_nothing_skipped(RecordBatch(cursor, 0, records(3, 7), 0), "sequencer")
    with pytest.raises(HandrailError, match="was not given offset 8"):
        check_nothing_skipped(RecordBatch(cursor, 10, records(10), 0), "sequencer")


def test_the_sequencer_is_paused_while_the_guard_is_behind():
    guard = FetchBacklog()
    sequencer = FetchBacklog(downstream=guard)
    guard.fetched_bytes = 2 * BACKLOG_BYTES
    assert sequencer.full
    guard.handled_bytes = guard.fetched_bytes
    assert not sequencer.full


async def test_a_crash_in_one_of_fausts_own_services_stops_the_worker(app, monkeypatch):
    reasons = []
    monkeypatch.setattr("handrail.runtime.faust_app.app.halt", reasons.append)
    await app.consumer.crash(error := RuntimeError())
    assert error in reasons


def test_workers_that_share_a_data_folder_each_get_a_private_one(tmp_path):
    folders = [claim_folder(tmp_path, "handrail") for _ in range(2)]
    assert [folder.name for folder in folders] == ["handrail-0", "handrail-1"]
    assert {folder.stat().st_mode & 0o777 for folder in folders} == {0o700}
