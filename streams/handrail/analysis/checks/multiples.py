"""A claim that something doubled or halved, against the two figures that it moved between."""

from collections.abc import Iterator
from decimal import Decimal

from handrail.analysis.checks.claims import Claim, Objection
from handrail.analysis.checks.matching import comparable
from handrail.analysis.lexicon.numbers import MULTIPLES
from handrail.analysis.reading.figures import Role
from handrail.analysis.reading.words import stem

_LEEWAY = Decimal("0.2")


def check_multiples(claim: Claim) -> Iterator[Objection]:
    mine = claim.passage
    word = next(word for word in mine.words if word in MULTIPLES)
    if not claim.aligned or claim.evidence.knows(stem(word)) or "not" in mine.words:
        return
    other = claim.aligned[0]
    amounts = [figure for figure in other.figures if figure.senses and figure.role is Role.STATED]
    if len(amounts) != 2 or "from" not in other.words or not comparable(*amounts):
        return
    if len(mine.clauses) > 1 and not any(figure.keys == amounts[1].keys for figure in mine.figures):
        return
    old, new = amounts if other.text.endswith("from ", 0, amounts[0].start) else amounts[::-1]
    if old.senses[0].value:
        error = new.senses[0].value / old.senses[0].value / Decimal(MULTIPLES[word]) - 1
        if abs(error) > _LEEWAY and not (error > 0 and "than" in mine.words):
            yield claim.contrast(
                "figure_changed", mine.entire, other, other.entire, "misstates a change"
            )
