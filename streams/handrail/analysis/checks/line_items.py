"""Quantities times prices: what one line of an order comes to, and what all of them do."""

from collections.abc import Iterator
from decimal import Decimal
from itertools import islice, product

from handrail.analysis.checks.claims import Claim
from handrail.analysis.checks.matching import is_money
from handrail.analysis.checks.operands import figures_in
from handrail.analysis.lexicon.numbers import PRICE_KEYS, QUANTITY_KEYS
from handrail.analysis.reading.words import words_of, words_of_name
from handrail.analysis.readings import Mention, Reading

_COLUMNS = 48
_LINES = 200


def line_totals(claim: Claim) -> Iterator[tuple[str, Decimal]]:
    """A dimension and a value, for each list of quantities and prices near the claim."""
    for source in claim.evidence.about(claim.passage.stems) or claim.evidence.recent:
        columns = product(_columns(source, QUANTITY_KEYS), _columns(source, PRICE_KEYS))
        for quantities, prices in islice(columns, 4):
            counts = {cell.passage.setting.record: cell.figure.face for cell in quantities}
            lines = [
                counts[record] * price.figure.senses[0].value
                for price in prices
                if (record := price.passage.setting.record) in counts
            ]
            if len(lines) > 1:
                yield prices[0].figure.senses[0].dimension, sum(lines, Decimal(0))


def is_rate(mention: Mention) -> bool:
    if mention.passage.text.endswith(("@ ", " x "), 0, mention.figure.start):
        return True
    after = words_of(mention.passage.text[mention.figure.end :][:24])[:2]
    named = words_of_name(mention.passage.setting.name)
    return bool(mention.figure.period) or not {"each", "per", "apiece", "price"}.isdisjoint(
        after + named
    )


def scaled_rates(claim: Claim, mention: Mention) -> Iterator[tuple[str, Decimal]]:
    """A price, for as many as the claim itself supposes: "three nights would be $357"."""
    if not is_money(mention.figure):
        return
    counts = [
        other.figure.face
        for other in figures_in([claim.passage])
        if not is_money(other.figure) and other.figure.face > 1 and not other.figure.step
    ]
    for price in figures_in(dict.fromkeys(claim.aligned[:2] + claim.record)) if counts else ():
        if price.figure.senses and is_rate(price):
            sense = price.figure.senses[0]
            yield from ((sense.dimension, sense.value * count) for count in counts)


def _columns(source: Reading, keys: frozenset[str]) -> list[list[Mention]]:
    return [
        cells
        for name, cells in islice(source.columns.items(), _COLUMNS)
        if len(cells) <= _LINES and not keys.isdisjoint(words_of_name(name))
    ]
