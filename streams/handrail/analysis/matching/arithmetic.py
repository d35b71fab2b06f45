"""Whether a figure follows from others by arithmetic, and how much that proves.

With enough operands and steps, any number can be reached. So the search works out the likeliest
results first, and counts the other figures of that size that it reaches on the way. That share is
the chance that a wrong figure would have passed, and the search gives up when it is too large.

A cost says how unlikely something is, in bits: one more halves the odds.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import permutations
from math import inf
from typing import NamedTuple

from msgspec import Struct

from handrail.analysis import thresholds

_WINDOW = 1.3
"""Figures within this factor of the target count as of its size."""
_UNITS_A_TOLERANCE = 50
_ROUND = 10
_MAX_RESULTS = 12_000


class Operand(NamedTuple):
    cost: int
    size: float
    is_total: bool = False
    """It was itself worked out, so the figure may be just this."""


class Group(NamedTuple):
    """Operands that cost at least this much. They are read only if the search gets so far."""

    cost: int
    members: Iterable["Operand | Group"]


class Target(Struct, frozen=True):
    size: float
    tolerance: float
    """How far a result may lie from it and still be written so."""

    @property
    def spellings(self) -> float:
        """How many figures of its size could be written with as many digits."""
        return max(1, self.size * (_WINDOW - 1 / _WINDOW) / (2 * self.tolerance))

    def is_among(self, results: list[float], limit: float) -> bool:
        """Whether one of these sorted results is it, and few enough others are of its size."""

        def count(low: float, high: float) -> int:
            return bisect_right(results, high) - bisect_left(results, low)

        return bool(count(self.size - self.tolerance, self.size + self.tolerance)) and (
            count(self.size / _WINDOW, self.size * _WINDOW) - 1 <= limit * self.spellings
        )


def is_reached(
    target: Target,
    operands: Group,
    factors: Iterable[Operand],
    limit: float,
    most_terms: int,
) -> bool:
    search = _Search(target, operands, factors, most_terms)
    tally = _Tally(target)
    for cost in range(thresholds.MAX_COST + 1):
        results = search.results_at(cost)
        before = tally.chance
        is_hit = tally.add(results)
        # On average it is found halfway through the results of one cost.
        if is_hit or tally.chance > limit or search.tried > _MAX_RESULTS:
            return is_hit and (before + tally.chance) / 2 <= limit
    return False


class _Search:
    """Values are whole numbers of a small unit. Each has a bit for every operand that it uses."""

    def __init__(
        self, target: Target, operands: Group, factors: Iterable[Operand], most_terms: int
    ) -> None:
        self._unit = target.tolerance / _UNITS_A_TOLERANCE
        self._most_terms = most_terms
        self._factors = [(f.cost, f.size, 1 << at) for at, f in enumerate(factors)]
        self._next_bit = 1 << len(self._factors)
        self._waiting: defaultdict[int, list[Operand | Group]] = defaultdict(list)
        self._waiting[operands.cost].append(operands)
        self._by_cost: list[list[tuple[int, int]]] = []
        self._latest: dict[int, int] = {}
        self._seen = {0}
        self.tried = 0

    def results_at(self, cost: int) -> list[int]:
        if cost:
            self._keep(self._latest)
        given: dict[int, int] = {}
        worked: dict[int, int] = {}
        for operand in self._due(self._waiting.pop(cost, ()), cost):
            if (units := operand.size / self._unit) < inf:
                (worked if operand.is_total else given).setdefault(round(units), self._next_bit)
                self._next_bit <<= 1
        self._add_steps(cost, worked)
        self._latest = worked | given
        return list(worked)

    def _keep(self, values: dict[int, int]) -> None:
        """Those that are new, and have room for another term, are the next steps' operands."""
        seen, most = self._seen, self._most_terms
        self._by_cost.append(
            [pair for pair in values.items() if pair[0] not in seen and pair[1].bit_count() < most]
        )
        seen.update(values)

    def _due(self, members: Iterable[Operand | Group], cost: int) -> Iterator[Operand]:
        for member in members:
            if member.cost > cost:
                self._waiting[member.cost].append(member)
            elif isinstance(member, Group):
                yield from self._due(member.members, cost)
            else:
                yield member

    def _add_steps(self, cost: int, worked: dict[int, int]) -> None:
        both, most, add = cost - thresholds.COST_OF_A_STEP, self._most_terms, worked.setdefault
        for smaller in range(both // 2 + 1):
            ones, others = self._by_cost[smaller], self._by_cost[both - smaller]
            self.tried += len(ones) * len(others)
            if self.tried > _MAX_RESULTS:
                return
            for one, mine in ones:
                for other, its in others:
                    if not mine & its and (used := mine | its).bit_count() <= most:
                        add(one + other, used)
                        add(abs(one - other), used)
        for its_cost, factor, its in self._factors:
            for one, mine in self._by_cost[both - its_cost] if its_cost <= both else ():
                if not mine & its and (product := one * factor) < inf:
                    add(round(product), mine | its)


class _Tally:
    """Counts the other figures that the search has reached, as they would be written."""

    def __init__(self, target: Target) -> None:
        self._size = target.size / target.tolerance * _UNITS_A_TOLERANCE
        self._spellings = target.spellings
        self._own = round(self._size / (2 * _UNITS_A_TOLERANCE))
        self._others: set[int] = set()
        self.chance = 0.0

    def add(self, results: list[int]) -> bool:
        """Returns whether one of them is the target."""
        low, high = self._size / _WINDOW, self._size * _WINDOW
        near = [result for result in results if low <= result <= high]
        self._others.update([round(result / (2 * _UNITS_A_TOLERANCE)) for result in near])
        self._others.discard(self._own)
        self.chance = len(self._others) / self._spellings
        if self._own % _ROUND == 0:
            # Round operands give round results, and a wrong figure would be as round as this one.
            as_round = sum(other % _ROUND == 0 for other in self._others)
            self.chance = max(
                self.chance,
                thresholds.WEIGHT_OF_ROUND_RESULTS * as_round * _ROUND / self._spellings,
            )
        return any(abs(result - self._size) <= _UNITS_A_TOLERANCE for result in near)


def shares(operands: list[float], trend: int) -> list[float]:
    """Percentages of one figure in another, and changes. A rise is measured from the smaller."""
    results = set()
    for part, whole in permutations(filter(None, operands), 2):
        if not trend:
            results.update([100 * part / whole, 100 * part / (part + whole)])
        if trend * (part - whole) >= 0:
            results.add(100 * abs(part - whole) / whole)
    return sorted(results)
