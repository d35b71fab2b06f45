"""The totals that a list of records implies."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from handrail.analysis.facts.figures import Amount
from handrail.analysis.facts.passages import Passage, Scope
from handrail.analysis.lexicon.numbers import QUANTITY_KEYS


def totals_of(passages: Iterable[Passage]) -> Iterator[tuple[Scope, Amount]]:
    """For each list of records or rows: the sum of each field, and of quantity times price."""
    columns: dict[tuple[Scope, str], list[tuple[Amount, float]]] = defaultdict(list)
    quantities: dict[Scope, float] = {}
    for passage in passages:
        figure, outer = passage.figures[0] if passage.figures else None, passage.scope.outer
        if isinstance(figure, Amount) and passage.scope.is_record and outer:
            columns[outer, passage.label.text].append((figure, figure.size))
            if not QUANTITY_KEYS.isdisjoint(passage.label.text.split()[-1:]):
                quantities[passage.scope] = figure.size
    for (outer, _), cells in columns.items():
        first = cells[0][0]
        sums = {sum(size for _, size in cells)} if len(cells) > 1 else set()
        if first.is_money and first.passage.scope in quantities:
            sums.add(sum(size * quantities.get(cell.passage.scope, 1) for cell, size in cells))
        for total in sorted(sums):
            yield outer, replace(first, senses=((first.dimension, total),))
