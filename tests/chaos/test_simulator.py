from collections import Counter

import pytest

from tests.chaos.safeguards import REMOVALS, UPGRADE_REMOVALS, without
from tests.chaos.simulator import Simulation, first_failure


def test_the_guarantees_hold_through_two_thousand_schedules_of_faults():
    seen = Counter()
    assert first_failure(range(2_000), seen) is None
    # Schedules that met no trouble would prove nothing.
    troubles = ["crash", "pause", "repeated entries", "dead letters", "reuse/key_completed"]
    troubles += ["block/approval_timeout", "block/judge_failed", "block/lease_timeout"]
    troubles += ["block/analysis_failed", "block/over_budget", "erased sessions"]
    troubles += ["archived sessions", "archiver crashes"]
    assert {name: seen[name] for name in troubles if seen[name] < 50} == {}


@pytest.mark.parametrize("safeguard", REMOVALS)
def test_a_safeguard_taken_out_is_noticed_and_the_failure_names_its_seed(safeguard):
    with without(safeguard):
        failure = first_failure(range(500))
    assert failure.startswith("seed ")


@pytest.mark.parametrize("seed", range(8))
def test_the_guarantees_hold_with_an_upgrade_at_every_step(seed):
    whole = Simulation(seed, upgrade_at=10**9)
    assert whole.run() == []
    for step in range(whole.steps):
        assert first_failure([seed], upgrade_at=lambda _, step=step: step) is None


def test_the_guarantees_hold_through_upgrades_in_many_schedules():
    seen = Counter()
    assert first_failure(range(500), seen, lambda seed: seed % 100) is None
    assert min(seen["stopped by NewerEngine"], seen["markers and void entries"]) > 50


@pytest.mark.parametrize("safeguard", UPGRADE_REMOVALS)
def test_an_upgrade_without_its_safeguard_is_noticed(safeguard):
    with without(safeguard):
        assert first_failure(range(500), upgrade_at=lambda seed: seed % 100).startswith("seed ")


def test_a_seed_gives_the_same_topics_every_time():
    first, second = Simulation(7), Simulation(7)
    assert first.run() == second.run() == []
    assert first.kafka.records() == second.kafka.records()
