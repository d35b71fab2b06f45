"""Whether a figure follows from others by arithmetic, and how much that proves.

With enough operands and steps, any number can be reached. So a search also counts how many other
figures of that size it reaches. That share is the chance that a wrong figure would have passed.
"""

from bisect import bisect_left, bisect_right
from itertools import accumulate, combinations, islice, permutations
from math import gcd

from msgspec import Struct

MAX_OPERANDS = 24
MAX_FACTORS = 10
_MAX_TERMS_OF_A_SUM = 12
_COARSEST_GRID = 10
_WINDOW = 1.3
"""Figures within this factor of the target count as of its size."""
NOT_REACHED = float("inf")


class Target(Struct, frozen=True):
    size: float
    tolerance: float
    """How far a result may lie from it and still be written so."""

    def chance(self, results: list[float], shift: float = 0, factor: float = 1) -> tuple[bool, int]:
        """Whether one of these sorted results reaches it, and how many are of its size."""

        def count(low: float, high: float) -> int:
            start = bisect_left(results, (low - shift) / factor)
            return bisect_right(results, (high - shift) / factor, start) - start

        hits = count(self.size - self.tolerance, self.size + self.tolerance)
        return hits > 0, count(self.size / _WINDOW, self.size * _WINDOW)

    def spellings(self, grid: float) -> float:
        """How many figures of its size could be written with as many digits."""
        return max(1, self.size * (_WINDOW - 1 / _WINDOW) / max(grid, 2 * self.tolerance))


def chance_in_one_step(target: Target, results: list[float], grid: float = 0) -> float:
    is_reached, rivals = target.chance(results)
    return (rivals - 1) / target.spellings(grid) if is_reached else NOT_REACHED


def chance_in_two_steps(target: Target, operands: list[float], factors: list[float]) -> float:
    """A sum or a difference is multiplied, or one more operand is added or taken away."""
    added, results = sums(operands), sums_and_products(operands, factors)
    tries = [target.chance(added, factor=factor) for factor in factors]
    for operand in set(operands):
        tries += [target.chance(results, operand), target.chance(results, -operand)]
        if operand > target.size:
            tries.append(Target(operand - target.size, target.tolerance).chance(results))
    if not any(is_reached for is_reached, _ in tries):
        return NOT_REACHED
    # A sum is found once for each of its terms.
    return sum(rivals for _, rivals in tries) / 2 / target.spellings(grid_of(operands))


def sums_and_products(operands: list[float], factors: list[float]) -> list[float]:
    products = [operand * factor for operand in operands for factor in factors]
    return sorted({*sums(operands), *products})


def shares(operands: list[float], trend: int) -> list[float]:
    """Percentages of one figure in another, and changes. A rise is measured from the smaller."""
    results = set()
    for part, whole in permutations(filter(None, operands), 2):
        if not trend:
            results.update([100 * part / whole, 100 * part / (part + whole)])
        if trend * (part - whole) >= 0:
            results.add(100 * abs(part - whole) / whole)
    return sorted(results)


def sums(operands: list[float]) -> list[float]:
    """Of any two and of neighbours, and the difference of any two."""
    pairs = list(combinations(operands, 2))
    results = {one + other for one, other in pairs} | {abs(one - other) for one, other in pairs}
    for start in range(len(operands) - 2):
        results.update(islice(accumulate(operands[start : start + _MAX_TERMS_OF_A_SUM]), 2, None))
    return sorted(results)


def grid_of(operands: list[float]) -> int:
    """Round operands give only round results, among which a coincidence is likelier."""
    is_whole = all(operand % 1 == 0 for operand in operands)
    return gcd(*map(int, operands), _COARSEST_GRID) if is_whole else 0


def density(target: Target, results: list[float]) -> float:
    """The share of the figures of the target's size that these results reach."""
    return target.chance(results)[1] / target.spellings(0)
