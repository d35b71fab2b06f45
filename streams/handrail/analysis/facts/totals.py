"""The totals that a list of records implies."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec import Struct

from handrail.analysis.facts.figures import Amount
from handrail.analysis.facts.passages import Passage, Section
from handrail.analysis.facts.terms import Terms
from handrail.analysis.lexicon.numbers import QUANTITY_KEYS

SHORT_LIST = 5


class Column(Struct, frozen=True):
    """One field of each record or row of a list."""

    scope: Section
    cells: list[Amount]
    totals: list[float]
    """Of the cells, and of each cell times its record's quantity."""
    names: Terms
    """What the list belongs to, and the names of its first few records."""


def columns_of(passages: Iterable[Passage]) -> Iterator[Column]:
    columns: dict[tuple[Section, str], list[Amount]] = defaultdict(list)
    quantities: dict[Section, float] = {}
    for passage in passages:
        figure, outer = passage.figures[0] if passage.figures else None, passage.scope.outer
        # An item of a YAML list is a paragraph of fields.
        if isinstance(figure, Amount) and outer and (passage.scope.is_record or passage.is_field):
            columns[outer, passage.label.text].append(figure)
            # In [{"prices": {"gold": 5}}, ...] the list is one level further out.
            if passage.scope.heading and outer.is_record and outer.outer:
                heading = " ".join(sorted(passage.scope.heading))
                columns[outer.outer, f"{heading}: {passage.label.text}"].append(figure)
            if not QUANTITY_KEYS.isdisjoint(passage.label.text.split()[-1:]):
                quantities[passage.scope] = figure.size
    for (outer, _), cells in columns.items():
        totals = {sum(cell.size for cell in cells)} if len(cells) > 1 else set()
        if cells[0].is_money and cells[0].passage.scope in quantities:
            totals.add(sum(cell.size * quantities.get(cell.passage.scope, 1) for cell in cells))
        if totals:
            names = [cell.passage.scope.names for cell in cells[:SHORT_LIST]]
            yield Column(outer, cells, sorted(totals), outer.terms.union(*names))
