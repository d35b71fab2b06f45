"""How sure the local model must be before it objects. `benchmarks/judge.py` measures these."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from handrail.analysis.judges.claims import JudgedClaim
from handrail.analysis.judges.model import EntailmentScores

CONTRADICTED = 0.9
"""From here on, a finding says "contradicts" rather than "does not support"."""

_SHARED_SUPPORT = 1.0
"""Divided by the square of the count of claims, or a long faithful text would trip on one."""
_LEAST_SUPPORT = 0.005
"""Padding a handoff cannot lower the threshold past this."""
_MOST_SUPPORT, _MOST_SUPPORT_IN_ONE_READING = 0.3, 0.1


class Threshold(NamedTuple):
    support: float = 0
    contradiction: float = math.inf

    def doubts(self, scores: EntailmentScores) -> bool:
        return scores.entailment < self.support or scores.contradiction >= self.contradiction


def threshold_for(
    claim: JudgedClaim, *, claims: int, fields: bool, short: bool, seen_whole: bool
) -> Threshold:
    """`short` evidence fits the first excerpt, and evidence `seen_whole` fits the wide one."""
    if claim.restates_figure:
        # The model cannot add or convert, and takes 10:30 pm for a denial of 22:30.
        return Threshold(contradiction=0.995)
    if not claim.needs_support:
        return Threshold(contradiction=CONTRADICTED)
    if fields:
        # Prose seldom shares a record's words, so an excerpt may miss the field that supports it.
        return Threshold(support=0.002 if seen_whole else 0, contradiction=0.95)
    most = _MOST_SUPPORT_IN_ONE_READING if short else _MOST_SUPPORT
    return Threshold(support=min(max(_SHARED_SUPPORT / claims**2, _LEAST_SUPPORT), most))


def pooled(readings: Sequence[EntailmentScores]) -> EntailmentScores:
    """Support is the mean of the log-odds, since a wide excerpt both finds more and blurs more."""
    log_odds = fmean(_log_odds(reading.entailment) for reading in readings)
    return EntailmentScores(1 / (1 + math.exp(-log_odds)), min(r.contradiction for r in readings))


def _log_odds(chance: float) -> float:
    chance = min(max(chance, 1e-4), 1 - 1e-4)
    return math.log(chance / (1 - chance))
