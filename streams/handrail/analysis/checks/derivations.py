"""Whether an amount that the evidence does not give was worked out from figures that it does."""

from collections.abc import Sequence
from itertools import chain, islice, permutations

from handrail.analysis import thresholds
from handrail.analysis.checks.operands import Operands, around, is_like
from handrail.analysis.checks.review import Review
from handrail.analysis.facts.figures import Amount, Bound, Figure
from handrail.analysis.facts.terms import POLES, stem_of
from handrail.analysis.lexicon.numbers import WORKING_WORDS
from handrail.analysis.matching import arithmetic
from handrail.analysis.matching.arithmetic import Target, is_reached
from handrail.analysis.matching.values import tolerance_of

_FAILED_SEARCHES_A_BLOCK = 64
"""A search that fails is slow. A text that needs more is not doing arithmetic."""
_ONE_STEP = 2
_MANY_STEPS = 5
_RATIO_OPERANDS = 24
_SETS_OF_THE_MESSAGE = 2
_DIGITS_OF_A_TYPO = 5
_BLOCKS_COMPARED = 6
_SUMS_COMPARED = 100
_TREND_AXIS = POLES[stem_of("rose")][0]


def is_announced(claim: Amount, besides: Sequence[str] = ()) -> bool:
    """Whether the writer says that it was worked out."""
    passage = claim.passage
    words = {*passage.words, *passage.label.text.split()}.difference(besides)
    if passage.scope.is_record:
        words.update(passage.scope.passages[0].words)
    return not WORKING_WORDS.isdisjoint(words) or "=" in passage.text or "+" in passage.text


def is_derived(
    review: Review,
    claim: Amount,
    traced: list[Amount],
    rival: Figure | None,
    *,
    is_vouched: bool = False,
) -> bool:
    """A figure is vouched for if the message's own arithmetic bears it out."""
    targets = _targets(claim)
    if not targets or review.failed_searches > _FAILED_SEARCHES_A_BLOCK:
        return False
    limit = _chance_allowed(review, claim, is_vouched)
    shown_limit = max(limit, thresholds.MAX_CHANCE_IF_SHOWN)
    beside = [amount for amount in around(claim, traced) if amount.passage is claim.passage]
    if beside and _follows(Operands(review, claim, beside), targets, shown_limit, _ONE_STEP):
        return True
    operands = Operands(review, claim, traced)
    if not claim.is_money:
        is_found = _is_derived_quantity(review, claim, operands, limit)
    elif _has_slipped(review, claim, traced, rival) or _has_a_zero_too_many(claim, operands):
        is_found = _follows(operands, targets, thresholds.MAX_CHANCE_IF_SLIPPED, _ONE_STEP)
    else:
        is_found = _follows(operands, targets, limit, _MANY_STEPS, with_evidence=True)
    review.failed_searches += not is_found
    return is_found


def _chance_allowed(review: Review, claim: Amount, is_vouched: bool) -> float:
    if claim.bound is not Bound.NONE and claim.is_money:
        return thresholds.MAX_CHANCE_OF_A_ROUGH_FIGURE
    if is_vouched:
        return thresholds.MAX_CHANCE_IF_VOUCHED
    is_told = review.is_foreign or is_announced(claim)
    chance = thresholds.MAX_CHANCE_IF_ANNOUNCED if is_told else thresholds.MAX_CHANCE
    return chance * thresholds.CHANCE_FACTOR_AT_WORK if review.is_at_work else chance


def _is_derived_quantity(review: Review, claim: Amount, operands: Operands, limit: float) -> bool:
    """A summary that gives a short number in passing has worked nothing out from its source."""
    with_evidence = (
        review.is_at_work
        or review.is_foreign
        or claim.dimension in ("percent", "points", "multiple")
        or claim.bound is not Bound.NONE
        or bool(claim.period)
        or len(claim.numeral) > 2
        or is_announced(claim)
    )
    targets = _targets(claim)
    sets = islice(operands.for_ratios(), None if with_evidence else _SETS_OF_THE_MESSAGE)
    for at, (amounts, totals) in enumerate(sets):
        allowed = limit if at else max(limit, thresholds.MAX_CHANCE_IF_SHOWN)
        if _is_ratio(claim, targets[0], amounts, totals, allowed):
            return True
    terms = _MANY_STEPS if len(claim.key) > 2 else _ONE_STEP
    return _follows(operands, targets, limit, terms, with_evidence=with_evidence)


def is_in_a_sum(review: Review, claim: Amount, others: list[Amount]) -> bool:
    """Whether it is one step from other figures of the message, traced or not."""
    operands = Operands(review, claim, others)
    factors = operands.factors(with_evidence=False)
    # It may be an operand too, so a step may have to be undone.
    factors += [factor._replace(size=1 / factor.size) for factor in factors if factor.size > 1]
    return any(
        is_reached(
            target, operands.by_cost(with_evidence=False), factors, thresholds.MAX_CHANCE, _ONE_STEP
        )
        for target in _targets(claim)
    )


def _follows(
    operands: Operands,
    targets: list[Target],
    limit: float,
    terms: int,
    *,
    with_evidence: bool = False,
) -> bool:
    factors = operands.factors(with_evidence=with_evidence)
    return any(
        is_reached(target, operands.by_cost(with_evidence=with_evidence), factors, limit, terms)
        for target in targets
    )


def _targets(claim: Amount) -> list[Target]:
    """A table may give its figures in thousands or millions."""
    tolerance = claim.size * tolerance_of(claim)
    if claim.bound is Bound.NONE and claim.scale == 1 and "." not in claim.numeral:
        tolerance = min(tolerance, 0.5 * claim.size / (abs(claim.face) or 1))
    magnitudes = (1, 1e3, 1e6) if claim.scale != 1 else (1,)
    is_finite = 1e-100 < tolerance < float("inf") and claim.face != 0
    return [Target(claim.size / size, tolerance / size) for size in magnitudes if is_finite]


def _has_a_zero_too_many(claim: Amount, operands: Operands) -> bool:
    """Whether a tenth of it is plainly worked out in the message."""
    if len(claim.key) < 2 or not claim.numeral.removesuffix(".00").endswith("0"):
        return False
    tenths = [Target(target.size / 10, target.tolerance) for target in _targets(claim)]
    return _follows(operands, tenths, thresholds.MAX_CHANCE, _ONE_STEP)


def _has_slipped(review: Review, claim: Amount, traced: list[Amount], rival: Figure | None) -> bool:
    """Whether it has a known sum's digits, or all but one. Arithmetic seldom gives that."""
    if isinstance(rival, Amount) and rival.key == claim.key:
        return True
    if len(claim.key) >= _DIGITS_OF_A_TYPO:
        blocks = review.evidence.nearby(claim.context, _BLOCKS_COMPARED)
        if any(
            len(given.numeral) == len(claim.numeral)
            and sum(map(str.__ne__, given.numeral, claim.numeral)) == 1
            and given.key[-1] == claim.key[-1]
            for block in blocks
            for _, given in block.amounts[-_SUMS_COMPARED:]
        ):
            return True
    earlier = [figure for block in review.earlier for figure in block.figures.get(claim.key, ())]
    return any(
        isinstance(other, Amount)
        and other.key == claim.key
        and is_like(claim, other)
        and (len(claim.key) > 1 or claim.size == other.size * 10 >= 1_000)
        for other in chain(around(claim, traced), earlier, review.evidence.occurrences(claim))
    )


def _is_ratio(
    claim: Amount, target: Target, amounts: list[Amount], totals: list[float], limit: float
) -> bool:
    if claim.dimension == "percent":
        sizes = list(dict.fromkeys(a.size for a in amounts if a.dimension != "percent"))
        sizes = sizes[:_RATIO_OPERANDS] + totals
        poles = [POLES[stem] for stem in claim.passage.stems if stem in POLES]
        trends = {side for axis, side in poles if axis == _TREND_AXIS}
        trend = 1 - 2 * trends.pop() if len(trends) == 1 and len(sizes) == 2 else 0
        shares = arithmetic.shares(sizes, trend)
        return target.is_among(shares, thresholds.MAX_CHANCE_OF_A_ROUGH_FIGURE)
    if claim.dimension == "multiple":
        target = Target(claim.size, claim.size * thresholds.MAX_ROUNDING_AFTER_ABOUT)
        limit = float("inf")
    elif claim.dimension or ("." not in claim.numeral and claim.text[-1].isdigit()):
        return False
    ratios = {
        one.size / other.size
        for one, other in permutations(amounts[:_RATIO_OPERANDS], 2)
        if other.size and (claim.dimension != "multiple" or one.dimension == other.dimension)
    }
    return target.is_among(sorted(ratios), limit)
