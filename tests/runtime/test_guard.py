"""The guard on the simulator's disk and broker."""

import json
import random
from unittest.mock import patch

import pytest

from handrail.analysis import Analyser
from handrail.core.analysis import Analysis
from handrail.core.entries import ENGINE
from handrail.core.envelopes import Origin
from handrail.core.policy import Policy
from handrail.errors import HandrailError
from handrail.ledger.codecs import decode_decision, decode_entry, decode_envelope
from handrail.ledger.engine_markers import MARKER_KEY
from handrail.runtime.worker import guard, sequencer, waiting_sessions
from handrail.runtime.worker.ledger_copy import NewerEngine
from tests.chaos.checker import Checker
from tests.chaos.simulated_worker import TOPICS, Disk, Kafka, Worker, run_as_engine
from tests.stream.events import call, handoff, source


@pytest.fixture
def kafka():
    yield Kafka(partitions=1)
    run_as_engine(ENGINE)


def started(kafka, engine=ENGINE, policy=""):
    run_as_engine(engine)
    worker = Worker(kafka, Disk(), Policy(policy), random.Random(0), engine)
    worker.assign([0])
    return worker


def read_all(worker, *events):
    """Read whatever can be read, and write nothing but what the sequencer has stamped."""
    run_as_engine(worker.engine)
    for event in events:
        worker.kafka.append(TOPICS.for_event(event["type"]), 0, None, json.dumps(event).encode())
        worker.read((TOPICS.for_event(event["type"]), 0))
    while "sequencer" in worker.unflushed():
        worker.flush("sequencer")
    while (TOPICS.log, 0) in worker.unread():
        worker.read((TOPICS.log, 0))


def work_through(worker, *events, analyse=True):
    run_as_engine(worker.engine)
    for event in events:
        worker.kafka.append(TOPICS.for_event(event["type"]), 0, None, json.dumps(event).encode())
    while worker.unread() or worker.unflushed() or (analyse and worker.analyses):
        for place in worker.unread():
            worker.read(place)
        for name in worker.unflushed():
            worker.flush(name)
        for key in list(worker.analyses) if analyse else ():
            worker.analyse(key, Analyser())


def decided(kafka):
    decisions = (decode_decision(record.value) for record in kafka.logs[TOPICS.decisions, 0])
    return list(dict.fromkeys((each.session_id, each.event_id, each.reason) for each in decisions))


def faults(kafka):
    return Checker(TOPICS, kafka.records(), grace_ms=60_000).faults


def test_a_skipped_log_offset_stops_the_worker(kafka):
    work_through(started(kafka), source("s"))
    envelope = decode_envelope(kafka.logs[TOPICS.log, 0][0].value)
    with pytest.raises(HandrailError, match="must never be compacted"):
        started(kafka).guard.take(0, 1, envelope, Policy())


def test_a_session_waits_for_its_analysis_with_no_hold_and_holds_up_no_other(kafka):
    worker = started(kafka)
    drift = handoff("s", text="The budget is $50,000.")
    work_through(worker, source("s"), drift, handoff("s", "next"), source("t"), analyse=False)
    assert decided(kafka) == [("s", "a", "accepted"), ("t", "a", "accepted")]
    assert worker.progress[TOPICS.log, 0].committable == 1
    work_through(worker)
    assert decided(kafka)[2:] == [("s", "b", "drift"), ("s", "next", "session_frozen")]
    assert worker.progress[TOPICS.log, 0].committable == len(kafka.logs[TOPICS.log, 0])


def test_the_first_answer_on_the_log_wins_and_the_entry_records_it(kafka):
    first = started(kafka)
    work_through(first, source("s"), handoff("s"), analyse=False)
    second = started(kafka)
    read_all(second)
    second.analyse(("s", 1), lambda request: Analysis("quick"))
    while second.unflushed():
        second.flush(second.unflushed()[0])
    first.analyse(("s", 1), lambda request: Analysis("slow", failure="it died"))
    work_through(first)
    work_through(second)
    assert second.guard.entry(0, "s", 1).analysis == Analysis("quick")
    assert faults(kafka) == []


def test_a_backlog_waits_on_disk_and_only_so_many_sessions_ask_at_once(kafka, monkeypatch):
    monkeypatch.setattr(guard, "SUSPENDED_STEPS", 3)
    monkeypatch.setattr(waiting_sessions, "IN_MEMORY_BYTES", 0)
    worker = started(kafka)
    events = [each for n in range(20) for each in (source(f"s{n}"), handoff(f"s{n}"))]
    work_through(worker, *events, analyse=False)
    assert (len(worker.analyses), len(worker.guard.waiting)) == (3, 20)
    work_through(worker)
    assert (len(decided(kafka)), worker.guard.waiting, faults(kafka)) == (40, {}, [])


def test_an_upgrade_that_leaves_nothing_unfinished_writes_no_marker(kafka):
    old = started(kafka, ENGINE - 1)
    work_through(old, source("s"), handoff("s"))
    old.commit()
    work_through(started(kafka), handoff("s", "later", parents=["b"]))
    entries = [decode_entry(record.value) for record in kafka.logs[TOPICS.ledger, 0]]
    assert [entry.header.engine for entry in entries] == [ENGINE - 1, ENGINE - 1, ENGINE]
    assert faults(kafka) == []


def test_an_old_worker_that_wakes_after_an_upgrade_forks_nothing_and_publishes_nothing(kafka):
    old = started(kafka, ENGINE - 1)
    read_all(old, source("s"))
    work_through(started(kafka))
    published = len(kafka.logs[TOPICS.decisions, 0])
    run_as_engine(old.engine)
    with pytest.raises(NewerEngine):
        while True:
            old.flush("guard")
    run_as_engine(ENGINE)
    assert [record.key for record in kafka.logs[TOPICS.ledger, 0]] == [
        MARKER_KEY,
        *[b"s:000000"] * 2,
    ]
    assert (len(kafka.logs[TOPICS.decisions, 0]), faults(kafka)) == (published, [])


def test_an_envelope_that_the_old_engine_left_half_written_is_finished(kafka):
    old = started(kafka, ENGINE - 1, "[tools.publish]")
    work_through(old, call("s"))
    read_all(old, source("s"))
    # The source's entry reaches the broker. That of the call, which it releases, does not.
    old.flush("guard"), old.flush("guard")
    assert len(kafka.logs[TOPICS.ledger, 0]) == 2
    work_through(started(kafka, policy="[tools.publish]"))
    assert (decided(kafka)[-1], faults(kafka)) == (("s", "c", "accepted"), [])


@pytest.mark.parametrize("topic", [TOPICS.log, TOPICS.ledger])
def test_a_worker_stops_at_a_newer_engines_record_before_it_writes(kafka, topic):
    work_through(started(kafka, ENGINE + 1), source("s"))
    if topic == TOPICS.log:
        kafka.logs[TOPICS.ledger, 0].clear()
    written = len(kafka.logs[TOPICS.ledger, 0])
    with pytest.raises(NewerEngine, match="run the newer release"):
        work_through(started(kafka))
    assert len(kafka.logs[TOPICS.ledger, 0]) == written


def test_a_fault_in_reading_a_record_makes_a_dead_letter_that_quotes_nothing(kafka):
    worker = started(kafka)
    with patch.object(sequencer, "read_event", side_effect=KeyError("an agent's words")):
        worker.sequencer.take(Origin(TOPICS.handoffs, 0, 0), b"{}")
    work_through(worker)
    (letter,) = kafka.logs[TOPICS.dead_letters, 0]
    assert b"KeyError" in letter.value and b"words" not in letter.value
