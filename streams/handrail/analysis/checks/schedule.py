"""Which rules a claim needs. Most can object only if one of a few words is there."""

from collections.abc import Callable, Iterator
from functools import lru_cache

from handrail.analysis.checks import causes, hedges, multiples, outcomes, plans, quantifiers, states
from handrail.analysis.checks.authority import check_acts, check_approvals
from handrail.analysis.checks.claims import Claim, Objection
from handrail.analysis.checks.negation import ANY_NEGATOR, check_negation
from handrail.analysis.checks.reports import ACT_CUES, APPROVAL_CUES
from handrail.analysis.lexicon.meaning import (
    ASSOCIATIONS,
    CERTAIN,
    DELIBERATIONS,
    HEDGES,
    INTENTIONS,
)
from handrail.analysis.lexicon.numbers import MULTIPLES

Check = Callable[[Claim], Iterator[Objection]]
Words = frozenset[str]

_NONE: Words = frozenset()
# A rule, the words that wake it in the claim, and those that wake it in the aligned evidence.
_AUTHORITY: tuple[tuple[Check, Words, Words], ...] = (
    (check_acts, ACT_CUES, _NONE),
    (check_approvals, APPROVAL_CUES, _NONE),
    (outcomes.check_successes, outcomes.GOOD_WORDS, _NONE),
    (outcomes.check_failures, frozenset({"failed"}), _NONE),
    (outcomes.check_nones, frozenset({"no"}), _NONE),
    (states.check_states, states.END_STATES, _NONE),
)
_MEANING: tuple[tuple[Check, Words, Words], ...] = (
    (check_negation, ANY_NEGATOR, ANY_NEGATOR),
    (causes.check_reasons, causes.CAUSAL_WORDS, _NONE),
    (hedges.check_hedges, CERTAIN, HEDGES),
    (multiples.check_multiples, frozenset(MULTIPLES), _NONE),
    (plans.check_plans, _NONE, INTENTIONS | DELIBERATIONS),
    (quantifiers.check_quantifiers, quantifiers.WIDE_WORDS, _NONE),
    (causes.check_links, _NONE, ASSOCIATIONS),
    (causes.check_open_causes, causes.CAUSAL_WORDS, _NONE),
)
_IN_CLAIM = _NONE.union(*(words for _, words, _ in _AUTHORITY + _MEANING))
_IN_EVIDENCE = _NONE.union(*(words for _, _, words in _MEANING))


def checks_for(claim: Claim, *, authority: bool) -> tuple[Check, ...]:
    theirs = _NONE
    for passage in claim.aligned[:3]:
        if passage.cues is None:
            passage.cues = _IN_EVIDENCE.intersection(passage.words) or _NONE
        if passage.cues:
            theirs |= passage.cues
    return _woken(_IN_CLAIM.intersection(claim.passage.words), theirs, authority)


@lru_cache(maxsize=1024)
def _woken(mine: Words, theirs: Words, authority: bool) -> tuple[Check, ...]:
    return tuple(
        check
        for check, in_claim, in_evidence in (_AUTHORITY + _MEANING if authority else _MEANING)
        if mine & in_claim or theirs & in_evidence
    )
