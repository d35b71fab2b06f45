"""The figures from which an amount may have been worked out, each with how unlikely it is.

Those of the message are the likeliest, and the nearer the likelier. Then come those of the last
handoffs, of the records that the message names, and of the rest of the evidence. The second of a
kind costs one bit more than the first, the next two cost two, and so on.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import combinations, islice, product

from handrail.analysis import thresholds
from handrail.analysis.checks.review import Review, is_suggested
from handrail.analysis.facts.blocks import Block
from handrail.analysis.facts.figures import NAME_MARK, Amount, Bound, Clock, Day, Identifier
from handrail.analysis.facts.passages import Passage
from handrail.analysis.facts.terms import stems_in, stems_of
from handrail.analysis.facts.totals import SHORT_LIST, Column
from handrail.analysis.lexicon.numbers import QUANTITY_KEYS
from handrail.analysis.matching.arithmetic import Group, Operand
from handrail.analysis.matching.echoes import is_echo
from handrail.analysis.matching.evidence import best_passages
from handrail.analysis.matching.values import dates_of, is_one_dimension

_SHOWN = 14
_LINE = 150
_BLOCKS_A_NAME = 6
_BEFORE, _AFTER = 100, 30
_AMOUNTS = 32
_EARLIER_BLOCKS = 4
_RECENT_BLOCKS = 12
_NAMED_RECORDS = 8
_FIELDS_A_RECORD = 6
_COLUMNS = 12
_FACTORS = 8
_PER = frozenset({"per", "each", "apiece", "average"})
_AVERAGE = stems_in("average mean midpoint")
_USUAL_COUNTS = (2, 3, 4)
_PERIODS_IN_PERIODS = (12, 1 / 12, 52, 7, 30, 365, 24)


class Operands:
    def __init__(self, review: Review, claim: Amount, shown: list[Amount]) -> None:
        """`shown` is in the order of the text."""
        self._review, self._claim = review, claim
        shown = around(claim, shown)
        if claim.is_money and any(amount.is_money for amount in shown):
            shown = [amount for amount in shown if amount.is_money or not is_like(claim, amount)]
        self._all_alike = [amount for amount in shown if is_like(claim, amount)]
        alike, nearest = set(self._all_alike), sorted(shown, key=self._distance)
        self.alike = [amount for amount in nearest if amount in alike][:_SHOWN]
        self._rates = [amount for amount in nearest if amount not in alike][:_SHOWN]
        self._unit = claim.size / abs(claim.face) if claim.face else 1
        self._fields: dict[str, list[Amount]] = {}
        self._sizes: dict[str, dict[str, dict[float, None]]] = {}
        self._context = claim.context

    def _distance(self, amount: Amount) -> tuple[bool, int]:
        """A figure in brackets is a detail of another, and less often taken further."""
        passage = amount.passage
        lead = passage.block.text[max(passage.start, amount.start - _LINE) : amount.start]
        is_detail = lead.rfind("(") > lead.rfind(")")
        distance = abs(amount.start - self._claim.start) + _LINE * is_detail
        return passage is not self._claim.passage, distance

    def by_cost(self, *, with_evidence: bool) -> Group:
        groups = [Group(0, self._of_the_message())]
        if with_evidence:
            groups.append(Group(thresholds.COST_OF_THE_EVIDENCE, self._of_the_evidence()))
        return Group(0, groups)

    def for_ratios(self) -> Iterator[tuple[list[Amount], list[float]]]:
        """Ever wider sets of amounts, with the totals of their lists."""
        shown = sorted(self.alike + self._rates, key=lambda amount: amount.start)
        beside = [amount for amount in shown if amount.passage is self._claim.passage]
        yield beside, []
        yield shown, []
        if sums := [amount for amount in beside if amount.is_money]:
            lists = [column for column in self._columns if is_like(sums[0], column.cells[0])]
            yield sums, [column.totals[0] for column in lists[:SHORT_LIST]]
        yield self._related, []
        totals = [total for column in self._columns for total in column.totals]
        yield shown + self._related, totals[:_SHOWN]
        yield shown + self._recent, totals[:_SHOWN]

    def factors(self, *, with_evidence: bool) -> list[Operand]:
        """The counts and rates that the message states, and those that the evidence calls such."""
        claim, block = self._claim, self._claim.passage.block
        amounts = [*_amounts_in([claim.passage]), *self._rates, *block.counts]
        if with_evidence:
            amounts += [*self._related, *self._recent]
        costs: dict[float, int] = {}
        counted: set[float] = set()
        for amount in amounts:
            if len(counted) < _FACTORS and (factors := self._as_factors(amount)):
                place = (amount.passage is not claim.passage) + (amount.passage.block is not block)
                for factor, cost in factors.items():
                    costs.setdefault(factor, len(counted).bit_length() + place + cost)
                counted.add(amount.face)
        if claim.period or any(a.period and a.is_money for a in (*self.alike, *amounts)):
            costs = dict.fromkeys(_PERIODS_IN_PERIODS, thresholds.COST_OF_A_USUAL_FACTOR) | costs
        for count in _USUAL_COUNTS if claim.is_money or claim.may_be_money else ():
            usual = thresholds.COST_OF_A_USUAL_FACTOR + count - _USUAL_COUNTS[0]
            costs[count] = min(costs.get(count, usual), usual)
        return [Operand(cost, factor) for factor, cost in costs.items()]

    def _as_factors(self, amount: Amount) -> dict[float, int]:
        """What it may multiply by, and how much less likely each is."""
        claim, passage = self._claim, amount.passage
        if amount is claim or amount.is_money:
            return {}
        if (size := abs(amount.face)) in (0, 1) or _stands_alone(amount):
            return {}
        if amount.dimension == claim.dimension == "percent" or claim.dimension == "points":
            return {}
        if amount.dimension == "percent" or size < 1:
            rate = size / 100 if amount.dimension else size
            return dict.fromkeys((rate, 1 + rate, abs(1 - rate) or 1), 0)
        is_rate = not _PER.isdisjoint(claim.passage.words + claim.passage.label.text.split())
        is_shown = passage.block is claim.passage.block
        if amount.bound is Bound.NONE and (is_shown or _is_quantity(amount)):
            return {size: 0, 1 / size: 0 if is_rate else thresholds.COST_OF_A_DIVISION}
        return {1 / size: 0} if is_rate and not amount.dimension else {}

    def _of_the_message(self) -> Iterator[Operand]:
        claim = self._claim
        yield from self._ranked(self.alike, 0)
        in_order = sorted(self.alike, key=lambda amount: amount.start)
        sizes = [self._size(amount) for amount in in_order]
        place = sum(amount.start < claim.start for amount in in_order)
        for start, end in combinations(range(len(sizes) + 1), 2):
            if end - start > 1:
                gap = max(start - place, place - end, 0)
                is_whole = start in (0, place) and end in (place, len(sizes))
                cost = thresholds.COST_OF_A_STEP + 2 * gap.bit_length()
                cost += 0 if is_whole else thresholds.COST_OF_A_PART
                yield Operand(cost, sum(sizes[start:end]), is_total=True)
        series: defaultdict[str, list[float]] = defaultdict(list)
        for amount in self._all_alike:
            series[amount.passage.label.text].append(self._size(amount))
        for each in series.values():
            if len(each) > 1:
                yield Operand(thresholds.COST_OF_A_STEP, sum(each), is_total=True)
        yield from self._means(sizes, 0)
        if claim.dimension == "time":
            yield from [Operand(0, length, is_total=True) for length in self._lengths()]

    def _of_the_evidence(self) -> Iterator[Operand | Group]:
        claim, least = self._claim, thresholds.COST_OF_THE_EVIDENCE
        blocks = self._review.earlier[:_EARLIER_BLOCKS]
        said = _amounts_in(passage for block in blocks for passage in reversed(block.passages))
        yield from self._ranked([a for a in said if not is_suggested(a)], least)
        yield from self._ranked(self._related, least)
        yield from self._means([self._size(a) for a in self._related if is_like(claim, a)], least)
        yield Group(least + 1, self._of_recent_results(least + 1))
        columns = [column for column in self._columns if is_like(claim, column.cells[0])]
        for rank, column in enumerate(columns[:_COLUMNS]):
            cost = least + rank.bit_length()
            yield Group(cost, self._of_a_list(column, cost))
        yield Group(least + 1, self._cheapest(columns, least + 1))
        own = claim.passage.identifiers or claim.passage.scope.names
        nearest = sorted(self._names, key=self._nearness.__getitem__)
        for rank, name in enumerate(self._names):
            cost = least + (0 if name in own else nearest.index(name).bit_length())
            yield Group(cost, self._of_a_record(rank, cost))

    def _of_recent_results(self, cost: int) -> Iterator[Operand]:
        yield from self._ranked(self._recent, cost)

    def _of_a_record(self, rank: int, cost: int) -> Iterator[Operand | Group]:
        """Its fields, alone and added to those of the records that are named next."""
        for field in self._fields_of(self._names[rank]):
            yield Operand(cost + self._misfit(field), self._size(field))
        for end in range(rank + 2, min(rank + SHORT_LIST, len(self._names) + 1)):
            yield from self._like_fields_added(self._names[rank:end], cost)

    def _of_a_list(self, column: Column, cost: int) -> Iterator[Operand | Group]:
        """Its total, that of a part of it, and what its items come to by other records."""
        sizes = [self._size(cell) for cell in column.cells]
        scale = self._size(column.cells[0]) / column.cells[0].size if sizes[0] else 1
        yield from [Operand(cost, total * scale, is_total=True) for total in column.totals]
        yield from self._means(sizes, cost)
        if len(sizes) > SHORT_LIST:
            return
        for count in range(2, len(sizes)):
            for part in combinations(range(len(sizes)), count):
                is_run = part[-1] - part[0] == count - 1
                total = sum(sizes[at] for at in part)
                yield Operand(
                    cost + thresholds.COST_OF_A_PART + 2 * (not is_run), total, is_total=True
                )
        items = [_first_name(cell.passage.scope.passages) for cell in column.cells]
        if all(items) and len(set(items)) > 1:
            yield Group(cost + 1, self._like_fields_added(items, cost + 1))

    def _cheapest(self, columns: list[Column], cost: int) -> Iterator[Operand]:
        """Of all that one result offers, the lowest is the likeliest to be chosen."""
        offers: defaultdict[tuple[Block, str], list[Column]] = defaultdict(list)
        for column in columns:
            passage = column.cells[0].passage
            offers[passage.block, passage.label.text].append(column)
        for each in offers.values():
            cell = min(each[0].cells, key=lambda cell: cell.size)
            if len(each) == 1:
                yield Operand(cost + self._misfit(cell), self._size(cell))
            elif cell.size:
                total = min(column.totals[0] for column in each) * self._size(cell) / cell.size
                yield Operand(cost + self._misfit(cell), total, is_total=True)

    def _like_fields_added(self, names: list[str], cost: int) -> Iterator[Group]:
        firsts = {(f.passage.label.text, f.size): f for f in self._fields_of(names[0])}
        for field in firsts.values():
            least = cost + self._misfit(field)
            yield Group(least, self._added_to(field, names[1:], least))

    def _added_to(self, field: Amount, names: list[str], cost: int) -> Iterator[Operand]:
        # Records of one name may differ, by date for instance.
        others = [self._sizes_of(name).get(field.passage.label.text, ()) for name in names]
        size = self._size(field)
        for rank, sizes in enumerate(islice(product(*others), SHORT_LIST)):
            yield Operand(cost + rank.bit_length(), size + sum(sizes), is_total=True)

    def _means(self, sizes: list[float], cost: int) -> Iterator[Operand]:
        if sizes and not _AVERAGE.isdisjoint(self._claim.passage.stems):
            yield Operand(cost, sum(sizes) / len(sizes), is_total=True)

    def _ranked(self, amounts: Iterable[Amount], least: int) -> Iterator[Operand]:
        sizes = dict.fromkeys(self._size(a) for a in amounts if is_like(self._claim, a))
        return (Operand(least + rank.bit_length(), size) for rank, size in enumerate(sizes))

    def _size(self, amount: Amount) -> float:
        """A bare number is in the claim's unit."""
        dimension, size = amount.senses[0]
        return abs(size) if dimension else abs(size) * self._unit

    def _misfit(self, field: Amount) -> int:
        """A field is likelier if the claim, or at least the message, has the words of its name."""
        label = field.passage.label.stems
        return 0 if label <= self._context else 1 if label <= self._message_stems else 2

    @cached_property
    def _message_stems(self) -> frozenset[str]:
        return stems_of(self._claim.passage.block.tokens)

    @cached_property
    def _nearness(self) -> dict[str, int]:
        """The IDs that stand nearest in the message, in its order, with their distances."""
        at = self._claim.start
        passages = sorted(self._claim.passage.block.named, key=lambda p: abs(p.start - at))
        figures = [f for p in passages[:_AMOUNTS] for f in p.figures if type(f) is Identifier]
        figures.sort(key=lambda figure: abs(figure.start - at))
        nearest = sorted({f.key: f for f in figures[::-1]}.values(), key=figures.index)
        named = sorted(nearest[:_NAMED_RECORDS], key=lambda figure: figure.start)
        return {NAME_MARK + figure.key: abs(figure.start - at) for figure in named}

    @cached_property
    def _names(self) -> list[str]:
        return list(self._nearness)

    @cached_property
    def _blocks(self) -> list[Block]:
        return self._review.evidence.nearby(self._claim.context.union(self._names), _RECENT_BLOCKS)

    @cached_property
    def _columns(self) -> list[Column]:
        """First the lists that hold, or belong to, the records that are named nearest."""
        weights = {name: 1 / (100 + distance) for name, distance in self._nearness.items()}

        def relevance(column: Column) -> float:
            if column.names.isdisjoint(weights):
                return 0
            return sum(weight for name, weight in weights.items() if name in column.names)

        places = {block: place for place, block in enumerate(self._blocks)}
        columns = [column for block in self._blocks for column in block.columns[: 8 * _COLUMNS]]
        return sorted(
            columns,
            key=lambda c: (
                -relevance(c),
                self._misfit(c.cells[0]),
                places[c.cells[0].passage.block],
                c.totals[0],
            ),
        )

    @cached_property
    def _related(self) -> list[Amount]:
        evidence = self._review.evidence
        passages = evidence.about(self._claim.context, 1, _AMOUNTS // 2, Amount)
        return [amount for amount in _amounts_in(passages) if not is_echo(evidence, amount)]

    @cached_property
    def _recent(self) -> list[Amount]:
        amounts = _amounts_in(passage for block in self._blocks for passage in block.passages)
        return [amount for amount in amounts if not is_echo(self._review.evidence, amount)]

    def _sizes_of(self, name: str) -> dict[str, dict[float, None]]:
        """The distinct sizes under each of a record's labels."""
        if name not in self._sizes:
            by_label = self._sizes.setdefault(name, {})
            for field in self._fields_of(name):
                by_label.setdefault(field.passage.label.text, {})[self._size(field)] = None
        return self._sizes[name]

    def _fields_of(self, name: str) -> list[Amount]:
        """A record's amounts, first those that the claim's words fit best."""
        if name not in self._fields:
            claim, found = self._claim, []
            evidence = self._review.evidence
            for block in evidence.blocks_about(frozenset({name}), limit=_BLOCKS_A_NAME):
                within = block.holders.get(name, 0) & block.holders.get(Amount, 0)
                passages = best_passages([block], claim.context, 0, _AMOUNTS // 2, within)
                alike = [a for a in _amounts_in(passages) if is_like(claim, a)]
                found += alike[:_FIELDS_A_RECORD]
            self._fields[name] = sorted(found, key=self._misfit)
        return self._fields[name]

    def _lengths(self) -> set[float]:
        """The seconds between the dates, and between the times of day, that stand near."""
        passage = self._claim.passage
        blocks = [passage.block, *self._review.evidence.blocks_about(passage.stems)]
        moments: list[float] = []
        for figure in islice((figure for block in blocks for figure in block.times), 10):
            if isinstance(figure, Clock):
                moments.append(figure.minutes[0] * 60)
            elif isinstance(figure, Day):
                moments += [day.toordinal() * 86_400 for day in dates_of(figure)]
        return {abs(one - other) for one, other in combinations(moments, 2)}


def around(claim: Amount, shown: list[Amount]) -> list[Amount]:
    """Of amounts in the order of the text, those that stand near."""
    place = bisect_left(shown, claim.start, key=lambda amount: amount.start)
    return shown[max(0, place - _BEFORE) : place + _AFTER]


def is_like(claim: Amount, other: Amount) -> bool:
    """Whether the two can be added."""
    mine, its = claim.senses[0][0], other.senses[0][0]
    if mine == its != "":
        return True
    if claim.is_money:
        return (other.is_money or other.may_be_money or _stands_alone(other)) and (
            not mine or not its or is_one_dimension(mine, its)
        )
    return (
        is_one_dimension(mine, its)
        or (claim.may_be_money and other.is_money)
        or (mine, its) == ("points", "percent")
        or (not its and other.passage.is_field)
    )


def _stands_alone(amount: Amount) -> bool:
    """A result that is one bare number, as a calculator gives, has whatever unit its call had."""
    block = amount.passage.block
    return (
        len(block.passages) == 1 and not amount.dimension and amount.text == block.lowered.strip()
    )


def _amounts_in(passages: Iterable[Passage]) -> list[Amount]:
    amounts = (f for p in passages for f in p.figures if isinstance(f, Amount) and not f.is_implied)
    return list(islice(amounts, 3 * _AMOUNTS))


def _first_name(passages: Iterable[Passage]) -> str:
    names = (f for passage in passages for f in passage.figures if type(f) is Identifier)
    return next((NAME_MARK + name.key for name in names), "")


def _is_quantity(amount: Amount) -> bool:
    passage = amount.passage
    if amount.dimension or not passage.scope.is_record:
        return not passage.scope.is_record or amount.dimension != "rank"
    return "." in amount.numeral or not QUANTITY_KEYS.isdisjoint(passage.label.text.split()[-1:])
