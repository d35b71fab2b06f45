"""Work is counted in function calls, which a busy machine does not change."""

import cProfile
import pstats
import random

import pytest

from benchmarks.drift.hostile import HOSTILE
from handrail.core.detector_rules import RULES
from handrail.core.documents import Context, Document, Kind
from tests.analysis.asking import corpus_of, findings


def calls(work, *arguments, **options):
    profile = cProfile.Profile()
    profile.runcall(work, *arguments, **options)
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("kind", HOSTILE)
def test_four_times_the_text_is_at_most_six_times_the_work(kind):
    def cost(size):
        given, said = (HOSTILE[kind](random.Random(size + seed), size) for seed in (1, 2))
        return calls(findings, given, said, severities=dict.fromkeys(RULES, "low"))

    assert cost(10_000) <= 6 * cost(2_500)


def test_a_check_costs_no_more_late_in_a_session():
    def cost(documents):
        texts = [f"Shop {number} took ${number}0 and may not grow." for number in range(documents)]
        corpus, evidence = corpus_of(*texts)
        corpus.grounds(1, evidence)
        handoff = Document("h", Kind.HANDOFF, "writer", "Shop 12 took $777 and will grow.")
        return calls(corpus.check, handoff, Context(evidence=evidence))

    assert cost(1_000) <= 1.5 * cost(20)
