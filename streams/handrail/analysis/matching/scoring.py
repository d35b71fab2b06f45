"""The one function that says whether two figures are about the same thing."""

from math import sqrt

from handrail.analysis import thresholds
from handrail.analysis.facts.figures import NAME_MARK, Amount, Figure
from handrail.analysis.facts.terms import Terms, stem_of
from handrail.analysis.lexicon.units import CURRENCIES

_NOUN_CHARACTERS = 24


def score(claim: Figure, given: Figure) -> float:
    """How much of the claim's subject is said of the evidence's figure, or stands around it."""
    subject = subject_of(claim)
    said_of, context = given.subject, given.context
    points = 0.0
    for term in sorted(subject & context):
        weight = thresholds.IDENTIFIER_WEIGHT if term[0] == NAME_MARK else 1
        points += weight if term in said_of else weight * thresholds.CONTEXT_WEIGHT
    points /= sqrt(len(subject) or 1)
    if isinstance(claim, Amount) and isinstance(given, Amount):
        measure = _measure(claim)
        points += thresholds.SAME_UNIT_BONUS * bool(measure and measure == _measure(given))
    return points


def subject_of(claim: Figure) -> Terms:
    """A figure with no words of its own is about what its sentence or its section is."""
    return claim.subject or claim.context


def _measure(amount: Amount) -> str:
    """Its unit, or else the noun that it counts."""
    if amount.dimension:
        return "" if amount.dimension in CURRENCIES else amount.dimension
    end = min(amount.passage.end, amount.end + _NOUN_CHARACTERS)
    following = amount.passage.block.spaced[amount.end : end].split()
    return stem_of(following[0]) if following else ""
