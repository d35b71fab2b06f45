"""The guard on the simulator's disk and broker."""

import json
import random
from unittest.mock import patch

import pytest

from handrail.core import recording
from handrail.core.envelopes import Origin
from handrail.core.policy import Policy
from handrail.errors import HandrailError
from handrail.ledger.codecs import decode_decision, decode_entry, decode_envelope
from handrail.runtime.worker import sequencer
from handrail.runtime.worker.sessions import Sessions
from tests.chaos.simulated_worker import TOPICS, Disk, Kafka, Worker
from tests.stream.events import handoff, source


@pytest.fixture
def kafka():
    return Kafka(partitions=1)


def started(kafka):
    worker = Worker(kafka, Disk(), Policy(), random.Random(0))
    worker.assign([0])
    return worker


def work_through(worker, *events):
    for event in events:
        worker.kafka.append(TOPICS.handoffs, 0, None, json.dumps(event).encode())
    while worker.unread() or worker.unflushed():
        for place in worker.unread():
            worker.read(place)
        for name in worker.unflushed():
            worker.flush(name)


def test_a_skipped_log_offset_stops_the_worker(kafka):
    work_through(started(kafka), source("s"))
    envelope = decode_envelope(kafka.logs[TOPICS.log, 0][0].value)
    with pytest.raises(HandrailError, match="must never be compacted"):
        started(kafka).guard.take(0, 1, envelope, Policy())


def test_an_older_engines_entries_stand_when_their_events_come_again(kafka):
    with patch.object(recording, "ENGINE", 0):
        work_through(started(kafka), source("s"), handoff("s"))
    work_through(started(kafka), handoff("s", "later", "The budget is $9k.", ["b"]))
    distinct = dict.fromkeys(record.value for record in kafka.logs[TOPICS.ledger, 0])
    entries = [decode_entry(value) for value in distinct]
    assert [entry.header.engine for entry in entries] == [0, 0, recording.ENGINE]
    assert entries[2].header.previous == entries[1].hash


def with_a_small_cache(kafka):
    worker = started(kafka)
    worker.guard._sessions = Sessions(worker.disk, 1 << 20)
    return worker, worker.guard._sessions._cache


def test_a_session_that_has_left_the_cache_is_rebuilt_from_the_table(kafka):
    worker, cached = with_a_small_cache(kafka)
    work_through(worker, *(source(f"s{number}") for number in range(100)))
    assert "s0" not in cached and len(cached) < 50
    work_through(worker, handoff("s0", text="The budget is $9k."))
    assert decode_decision(kafka.logs[TOPICS.decisions, 0][-1].value).verdict == "freeze"


def test_a_session_larger_than_the_cache_is_not_driven_out_by_the_next_event(kafka):
    worker, cached = with_a_small_cache(kafka)
    work_through(worker, source("small"), source("large", text="x" * 400_000), source("next"))
    assert list(cached) == ["small", "large", "next"]


def test_a_fault_in_reading_a_record_makes_a_dead_letter_that_quotes_nothing(kafka):
    worker = started(kafka)
    with patch.object(sequencer, "read_event", side_effect=KeyError("an agent's words")):
        worker.sequencer.take(Origin(TOPICS.handoffs, 0, 0), b"{}")
    work_through(worker)
    (letter,) = kafka.logs[TOPICS.dead_letters, 0]
    assert b"KeyError" in letter.value and b"words" not in letter.value
