"""A wide search for how a figure might have been worked out, in up to two steps.

Any number can be reached from enough others. So a hit counts only if few other results lie near
the figure, given how many digits it has: $103.40 is hard to hit by chance, and $100 is easy.
The search is in floating point, whose four operations give the same bits everywhere.
"""

from collections.abc import Iterator
from itertools import chain, islice, permutations

from handrail.analysis.checks.claims import Claim
from handrail.analysis.checks.matching import last_place
from handrail.analysis.checks.operands import figures_in, supported
from handrail.analysis.reading.figures import Figure, Form, Role
from handrail.analysis.reading.units import MONEY
from handrail.analysis.readings import Mention

_CHANCE = 0.1
"""The most that a wrong figure's chance of being hit may be."""
_OPERANDS = 14
_SHORT_EVIDENCE = 40
_PASSAGES_BACK = 6
_HEDGED = 0.02
_LARGEST = 1e30

Term = tuple[str, float]
"""A kind ("money", "percent", another dimension, or "" for a count) and a value."""


def may_be_worked_out(claim: Claim, mention: Mention) -> bool:
    figure = mention.figure
    if figure.form is not Form.AMOUNT or figure.role is not Role.STATED or not figure.face:
        return False
    if not claim.handoff.searches_left:
        return False
    kind, value = _term(figure)
    # Whole counts are too dense for a hit to mean anything.
    if not 0 < value < _LARGEST or not (kind or figure.step):
        return False
    size = float(figure.senses[0].size)
    last_digit = float(last_place(figure))
    # A round number that nothing marks as rounded must be met exactly.
    is_rounded = figure.bound or figure.scaled or figure.step
    slack = size * (last_digit if is_rounded else 1) / 2
    slack = max(slack, value * _HEDGED) if figure.bound else slack
    window = max(size * last_digit, 2 * slack)

    terms = _terms(claim, mention)
    first = list(dict.fromkeys(_one_step(terms)))
    for results in (first, _second_step(first, terms, kind)):
        near = {found for its, found in results if its == kind and value / 2 < found < value * 2}
        if len(near) * window > _CHANCE * 1.5 * value:
            return False
        if any(abs(found - value) <= slack for found in near):
            return True
    return False


def _term(figure: Figure) -> Term:
    sense = figure.senses[0]
    kind = "money" if sense.dimension in MONEY else sense.dimension
    return "percent" if kind == "points" else kind, abs(float(sense.value))


def _terms(claim: Claim, mention: Mention) -> list[Term]:
    """The handoff's own sound figures, then those of the evidence that is nearest to it."""
    passages = claim.handoff.reading.passages
    shown = supported(
        claim, mention, passages[max(0, claim.number - _PASSAGES_BACK) : claim.number + 1]
    )
    short = [r.passages for r in claim.evidence.recent if len(r.passages) <= _SHORT_EVIDENCE]
    given = figures_in(chain(claim.aligned[:3], *short))
    figures = (m.figure for m in chain(reversed(shown), given))
    terms = (_term(f) for f in figures if f.senses and f.role is not Role.YEAR and f.face)
    return list(islice(dict.fromkeys(term for term in terms if 0 < term[1] < _LARGEST), _OPERANDS))


def _one_step(terms: list[Term]) -> Iterator[Term]:
    for (kind, value), (other_kind, other) in permutations(terms, 2):
        if kind == other_kind:
            yield from ((kind, value + other), (kind, value - other))
            if kind != "percent":
                ratio = value / other
                yield from (
                    ("", ratio),
                    ("percent", ratio * 100),
                    ("percent", abs(ratio - 1) * 100),
                )
        elif other_kind == "percent":
            part = value * other / 100
            yield from ((kind, part), (kind, value + part), (kind, value - part))
        elif not other_kind and kind != "percent":
            yield from ((kind, value * other), (kind, value / other))


def _second_step(first: list[Term], terms: list[Term], wanted: str) -> Iterator[Term]:
    """A sum of money with one more amount added or taken away, as in 4 × $62.50 + $28."""
    values = [value for kind, value in terms if kind == wanted]
    for kind, found in first:
        if kind == wanted == "money" and found > 0:
            for value in values:
                yield from ((kind, found + value), (kind, abs(found - value)))
