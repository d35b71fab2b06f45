from collections import Counter

import pytest

from tests.chaos.safeguards import REMOVALS, without
from tests.chaos.simulator import Simulation, first_failure


def test_the_guarantees_hold_through_two_thousand_schedules_of_faults():
    seen = Counter()
    assert first_failure(range(2_000), seen) is None
    # Schedules that met no trouble would prove nothing.
    troubles = ["crash", "pause", "repeated entries", "dead letters", "reuse/key_completed"]
    troubles += ["block/approval_timeout", "block/judge_failed", "block/lease_timeout"]
    assert {name: seen[name] for name in troubles if seen[name] < 50} == {}


@pytest.mark.parametrize("safeguard", REMOVALS)
def test_a_safeguard_taken_out_is_noticed_and_the_failure_names_its_seed(safeguard):
    with without(safeguard):
        failure = first_failure(range(500))
    assert failure.startswith("seed ")


def test_a_seed_gives_the_same_topics_every_time():
    first, second = Simulation(7), Simulation(7)
    assert first.run() == second.run() == []
    assert first.kafka.records() == second.kafka.records()
