"""Each test spoils one thing in the topics of a sound run."""

from functools import cache

import pytest
from msgspec.structs import replace

from handrail.ledger.codecs import (
    decode_decision,
    decode_stored_entry,
    encode_decision,
    encode_entry,
)
from tests.chaos.checker import Checker
from tests.chaos.simulated_worker import TOPICS
from tests.chaos.simulator import Simulation


@cache
def sound_run():
    for seed in range(5_000):
        simulation = Simulation(seed)
        simulation.run()
        if all(
            simulation.counts[each]
            for each in ("block/over_budget", "dead letters", "erased sessions")
        ):
            return simulation.kafka.records()
    raise AssertionError("no schedule had a budget used up, a dead letter and an erasure")


@pytest.fixture
def records():
    return {topic: list(found) for topic, found in sound_run().items()}


def kinds_of_fault(records):
    faults = Checker(TOPICS, records, grace_ms=60_000).faults
    return {fault.partition(":")[0] for fault in faults}


def test_a_sound_run_has_no_fault(records):
    assert kinds_of_fault(records) == set()


@pytest.mark.parametrize(
    ("topic", "fault"),
    [
        (TOPICS.decisions, "no final decision"),
        (TOPICS.ledger, "decision without its entry"),
        (TOPICS.log, "replay differs"),
    ],
)
def test_lost_records_are_found(records, topic, fault):
    assert fault in kinds_of_fault(records | {topic: []})


def test_a_lost_dead_letter_is_found(records):
    assert kinds_of_fault(records | {TOPICS.dead_letters: []}) & {
        "no dead letter",
        "no final decision",
    }


def test_a_decision_that_comes_again_differently_is_found(records):
    record = records[TOPICS.decisions][0]
    other = replace(decode_decision(record.value), message="Something else.")
    records[TOPICS.decisions].append(replace(record, value=encode_decision(other)))
    assert kinds_of_fault(records) == {"differing decisions"}


def test_a_fork_is_found(records):
    record = records[TOPICS.ledger][0]
    other = replace(decode_stored_entry(record.value), hash="0" * 64, ciphertext=b"")
    records[TOPICS.ledger].append(replace(record, value=encode_entry(other)))
    assert kinds_of_fault(records) == {"differing entries"}


def test_a_key_that_outlives_its_erasure_is_found(records):
    records[TOPICS.keys] = [record for record in records[TOPICS.keys] if record.value]
    assert kinds_of_fault(records) == {"a key outlived its erasure"}


def test_a_hold_that_outlasts_its_deadline_is_found(records):
    for topic in (TOPICS.ledger, TOPICS.decisions):
        records[topic] = [replace(r, timestamp=r.timestamp + 600_000) for r in records[topic]]
    assert kinds_of_fault(records) == {"hold past its deadline"}


def test_a_side_effect_granted_to_other_sessions_too_is_found(records):
    for entry, record in Checker(TOPICS, records, grace_ms=60_000)._ledger.values():
        if entry.header.verdict == "allow" and entry.lease:
            for session_id in ("second", "third"):
                twin = replace(entry, header=replace(entry.header, session_id=session_id))
                records[TOPICS.ledger].append(replace(record, value=encode_entry(twin)))
    assert {"granted twice", "budget passed"} <= kinds_of_fault(records)
