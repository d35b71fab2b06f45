import pytest
from hypothesis import given
from hypothesis import strategies as st

from handrail.errors import HandrailError
from handrail.runtime.faust_app.writing import ACKNOWLEDGEMENT_TIMEOUT_SECONDS, Writer
from handrail.runtime.worker.outbox import Outbox, OutgoingRecord, Progress


def filled_outbox(happened, refused=None):
    async def send(records):
        ((topic, _),) = records
        if topic == refused:
            raise OSError("refused")
        happened.append(topic)
        return []

    outbox = Outbox(send)
    outbox.afterwards(lambda: happened.append("commit"))
    outbox.put("decisions", 0, OutgoingRecord(b"s", b"decision"))
    outbox.put_first("ledger", 0, OutgoingRecord(b"s:0", b"entry"))
    return outbox


async def test_entries_are_acknowledged_before_decisions_and_both_before_the_commit():
    await filled_outbox(happened := []).flush()
    assert happened == ["ledger", "decisions", "commit"]


@pytest.mark.parametrize(("refused", "before"), [("ledger", []), ("decisions", ["ledger"])])
async def test_nothing_follows_a_write_that_fails(refused, before):
    with pytest.raises(OSError, match="refused"):
        await filled_outbox(happened := [], refused).flush()
    assert happened == before


async def test_what_is_put_during_a_flush_is_not_committed_by_it():
    committed = []

    async def send(records):
        outbox.afterwards(lambda: committed.append(2))

    outbox = Outbox(send)
    outbox.put("log", 0, OutgoingRecord(b"s", b"envelope"))
    outbox.afterwards(lambda: committed.append(1))
    await outbox.flush()
    assert committed == [1] and outbox


@given(st.permutations(range(6)))
def test_the_commit_never_passes_an_open_question(order_of_answers):
    progress, unanswered = Progress(0, ["clock"]), set(range(6))
    for offset in unanswered:
        progress.open(offset)
    progress.finish("clock", 6)
    for offset in order_of_answers:
        progress.close(offset)
        unanswered.remove(offset)
        assert progress.committable == min(unanswered, default=6)


def test_the_commit_waits_for_a_topics_slowest_reader():
    progress = Progress(3, ["clock", "judge"])
    progress.finish("clock", 9)
    assert progress.committable == 3


def test_a_broker_that_stops_acknowledging_stops_the_worker_and_an_idle_one_does_not():
    writer = Writer(Outbox(None))
    for _ in range(2 * ACKNOWLEDGEMENT_TIMEOUT_SECONDS):
        writer.tick()
    writer.wake()
    with pytest.raises(HandrailError, match="acknowledged no write"):
        for _ in range(ACKNOWLEDGEMENT_TIMEOUT_SECONDS + 1):
            writer.tick()
