"""Chooses the operands from which an amount may have been worked out, the likeliest first."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise, permutations

from handrail.analysis import thresholds
from handrail.analysis.checks.review import Review, is_suggested
from handrail.analysis.facts.figures import NAME_MARK, Amount, Bound, Clock, Day, Figure, Identifier
from handrail.analysis.facts.passages import Passage
from handrail.analysis.facts.terms import POLES, stem_of, stems_in
from handrail.analysis.lexicon.numbers import QUANTITY_KEYS, WORKING_WORDS
from handrail.analysis.matching import arithmetic
from handrail.analysis.matching.arithmetic import MAX_FACTORS, MAX_OPERANDS, Target
from handrail.analysis.matching.echoes import is_echo
from handrail.analysis.matching.evidence import best_passages
from handrail.analysis.matching.values import dates_of, is_one_dimension, tolerance_of

_SHOWN_OPERANDS = 10
_EARLIER_BLOCKS = 3
_RELATED_PASSAGES = 16
_NAMED_RECORDS = 8
_FEW = 4
_DIGITS_OF_A_TYPO = 5
_SUMS_COMPARED = 100
_PER = frozenset({"per", "each", "apiece", "average"})
_POOLS_OF_THE_MESSAGE = 2
_AVERAGE = stems_in("average mean midpoint")
_BLOCKS_TOTALLED = 6
_USUAL_FACTORS = [2.0, 3.0, 4.0]
_PERIODS_IN_PERIODS = [12, 1 / 12, 52, 7, 30, 365, 24]
_TREND_AXIS = POLES[stem_of("rose")][0]

Pool = tuple[list[Amount], list[float]]
"""Operands, and the totals of the lists that they come from."""


def is_announced(claim: Amount, besides: Sequence[str] = ()) -> bool:
    """Whether the writer says that it was worked out."""
    passage = claim.passage
    words = {*passage.words, *passage.label.text.split()}.difference(besides)
    if passage.scope.is_record:
        words.update(passage.scope.passages[0].words)
    return not WORKING_WORDS.isdisjoint(words) or "=" in passage.text or "+" in passage.text


def is_derived(review: Review, claim: Amount, traced: list[Amount]) -> bool:
    """Each search that is tried adds to the chance that a wrong figure would pass."""
    is_told = review.is_foreign or is_announced(claim)
    limit = thresholds.MAX_CHANCE_IF_ANNOUNCED if is_told else thresholds.MAX_CHANCE
    if claim.bound is not Bound.NONE and claim.is_money:
        limit = thresholds.MAX_CHANCE_OF_A_ROUGH_FIGURE
    targets = _targets(claim)
    if not targets:
        return False
    pools = _pools(review, claim, traced)
    has_slipped = _has_slipped_a_place(review, claim, traced)
    is_retold = not (
        is_told or review.is_at_work or claim.dimension in ("percent", "points", "multiple")
    )
    if has_slipped or (
        is_retold
        and not claim.is_money
        and claim.bound is Bound.NONE
        and len(claim.numeral) <= 2
        and not claim.period
    ):
        pools = islice(pools, _POOLS_OF_THE_MESSAGE)
    searches: list[tuple[list[float], list[float]]] = []
    risk = 0.0
    for amounts, totals in pools:
        allowed = max(limit, thresholds.MAX_CHANCE_IF_SHOWN * (not searches))
        if not claim.is_money and _is_ratio(claim, targets[0], amounts, totals, allowed):
            return True
        operands, factors = _operands(claim, amounts, totals), _factors(claim, amounts)
        results = arithmetic.sums_and_products(operands, factors) + totals
        if not _AVERAGE.isdisjoint(claim.passage.stems) and operands:
            results.append(sum(operands) / len(operands))
        if claim.dimension == "time":
            results += _lengths(review, claim)
        results.sort()
        if any(arithmetic.chance_in_one_step(t, results) <= allowed - risk for t in targets):
            return True
        risk += thresholds.WEIGHT_OF_EARLIER_SEARCHES * arithmetic.density(targets[0], results)
        searches.append((operands, factors))
    if has_slipped or not (claim.is_money or len(claim.key) > 2):
        return False
    return any(
        arithmetic.chance_in_two_steps(target, *search) <= limit - risk
        for search in searches
        for target in targets
    )


def _targets(claim: Amount) -> list[Target]:
    """A table may give its figures in thousands or millions."""
    tolerance = claim.size * tolerance_of(claim)
    if claim.bound is Bound.NONE and claim.scale == 1 and "." not in claim.numeral:
        tolerance = min(tolerance, 0.5 * claim.size / (abs(claim.face) or 1))
    magnitudes = (1, 1e3, 1e6) if claim.scale != 1 else (1,)
    is_finite = 0 < tolerance < float("inf")
    return [Target(claim.size / size, tolerance / size) for size in magnitudes if is_finite]


def _has_slipped_a_place(review: Review, claim: Amount, traced: list[Amount]) -> bool:
    """Whether it has a known sum's digits, or all but one. Arithmetic seldom gives that."""
    known = (*traced, *[f for block in review.earlier for f in block.figures.get(claim.key, ())])
    if claim.is_money and len(claim.key) >= _DIGITS_OF_A_TYPO:
        near = (
            a
            for b in review.evidence.nearby(claim.context, _BLOCKS_TOTALLED)
            for _, a in b.amounts[-_SUMS_COMPARED:]
        )
        if any(
            len(a.numeral) == len(claim.numeral)
            and sum(map(str.__ne__, a.numeral, claim.numeral)) == 1
            and a.key[-1] == claim.key[-1]
            for a in near
        ):
            return True
    return claim.is_money and any(
        isinstance(other, Amount)
        and other.key == claim.key
        and _is_like(claim, other)
        and (len(claim.key) > 1 or claim.size == other.size * 10 >= 1_000)
        for other in chain(known, review.evidence.occurrences(claim))
    )


def _pools(review: Review, claim: Amount, traced: list[Amount]) -> Iterator[Pool]:
    yield [amount for amount in traced if amount.passage is claim.passage], []
    nearest = sorted(traced, key=lambda amount: abs(amount.start - claim.start))
    alike = [amount for amount in nearest if _is_like(claim, amount)][:_SHOWN_OPERANDS]
    rates = [amount for amount in nearest if not _is_like(claim, amount)][:_SHOWN_OPERANDS]
    shown = sorted(alike + rates, key=lambda amount: amount.start)
    yield shown, []
    evidence = review.evidence
    said = _amounts_in(p for block in review.earlier[:_EARLIER_BLOCKS] for p in block.passages)
    earlier = [amount for amount in said if _is_like(claim, amount) and not is_suggested(amount)]
    said_last = list({amount.size: amount for amount in earlier}.values())
    yield alike[:2] + said_last[: _FEW + 1], []
    names = _names_near(claim)
    blocks = evidence.nearby(claim.context.union(names), _BLOCKS_TOTALLED)
    totals = [each for block in blocks for each in block.totals if _is_like(claim, each[1])]
    totals.sort(key=lambda each: -len(each[0].terms.union(each[1].context).intersection(names)))
    sums = list(dict.fromkeys(total.size for _, total in totals))
    yield alike[:2], sums[:_FEW]
    # Records that are named side by side have their like fields added up.
    fields = [_fields_of(review, name, claim) for name in names]
    for one, other in pairwise(fields):
        twins = [(a, b) for a in one for b in other if a.passage.label.text == b.passage.label.text]
        yield [], list(dict.fromkeys(a.size + b.size for a, b in twins))[:_FEW]
    yield list(dict.fromkeys(amount for each in fields for amount in each[:2])), []
    yield shown + earlier, []
    related = evidence.about(claim.context, 1, _RELATED_PASSAGES, Amount)
    given = [amount for amount in _amounts_in(related) if not is_echo(evidence, amount)]
    yield given, []
    yield shown + given, sums[:_SHOWN_OPERANDS]
    recent = _amounts_in(passage for block in blocks for passage in block.passages)
    yield (
        shown + [amount for amount in recent if not is_echo(evidence, amount)],
        sums[:_SHOWN_OPERANDS],
    )


def _names_near(claim: Amount) -> list[str]:
    """The IDs that stand nearest in the message, in its order."""
    passages = sorted(claim.passage.block.named, key=lambda p: abs(p.start - claim.start))
    figures = [f for p in passages[:_RELATED_PASSAGES] for f in p.figures if type(f) is Identifier]
    nearest = list({figure.key: figure for figure in figures[::-1]}.values())
    nearest.sort(key=lambda figure: abs(figure.start - claim.start))
    return [NAME_MARK + f.key for f in sorted(nearest[:_NAMED_RECORDS], key=lambda f: f.start)]


def _fields_of(review: Review, name: str, claim: Amount) -> list[Amount]:
    """A record's amounts, first those that the claim's words fit best."""
    amounts: list[Amount] = []
    for block in review.evidence.blocks_about(frozenset({name})):
        within = block.holders.get(name, 0) & block.holders.get(Amount, 0)
        found = _amounts_in(best_passages([block], claim.context, 0, _RELATED_PASSAGES, within))
        amounts += [amount for amount in found if _is_like(claim, amount)][:_FEW]
    return sorted(amounts, key=lambda amount: amount.passage.label.stems.isdisjoint(claim.context))


def _amounts_in(passages: Iterable[Passage]) -> list[Amount]:
    amounts = (f for p in passages for f in p.figures if isinstance(f, Amount) and not f.is_implied)
    return list(islice(amounts, 4 * MAX_OPERANDS))


def _is_like(claim: Amount, other: Amount) -> bool:
    mine, its = claim.dimension, other.dimension
    if claim.is_money:
        return (other.is_money or other.may_be_money) and (
            not mine or not its or is_one_dimension(mine, its)
        )
    return (
        is_one_dimension(mine, its)
        or (mine, its) == ("points", "percent")
        or (not its and other.passage.is_field)
    )


def _operands(claim: Amount, amounts: list[Amount], totals: list[float]) -> list[float]:
    unit = claim.size / abs(claim.face)
    sizes = [
        a.size if a.dimension else a.size * unit for a in amounts if _is_like(claim, a) and a.size
    ]
    # Equal neighbours are kept, as two items at one price.
    if len(sizes) > _SHOWN_OPERANDS:
        sizes = list(dict.fromkeys(sizes))[:MAX_OPERANDS]
    return sizes + totals


def _factors(claim: Amount, amounts: list[Amount]) -> list[float]:
    """The counts and rates that the message states, and those that the evidence calls such."""
    factors: list[float] = []
    block = claim.passage.block
    is_rate = _is_rate(claim)
    for amount in [*_amounts_in([claim.passage]), *amounts, *block.counts]:
        size, passage = abs(amount.face), amount.passage
        if amount is claim or amount.is_money or size in (0, 1):
            continue
        if amount.dimension == claim.dimension == "percent" or claim.dimension == "points":
            continue
        if amount.dimension == "percent" or size < 1:
            rate = size / 100 if amount.dimension else size
            factors += [rate, 1 + rate, abs(1 - rate) or 1]
        elif amount.bound is Bound.NONE and (passage.block is block or _is_quantity(amount)):
            factors += [size, 1 / size]
        elif is_rate and not amount.dimension:
            factors.append(1 / size)
    if claim.period or any(
        amount.period and amount.is_money for amount in amounts[:_SHOWN_OPERANDS]
    ):
        factors += _PERIODS_IN_PERIODS
    return list(dict.fromkeys(factors))[:MAX_FACTORS] + _USUAL_FACTORS * claim.is_money


def _is_quantity(amount: Amount) -> bool:
    passage = amount.passage
    if amount.dimension or not passage.scope.is_record:
        return not passage.scope.is_record or amount.dimension != "rank"
    return "." in amount.numeral or not QUANTITY_KEYS.isdisjoint(passage.label.text.split()[-1:])


def _is_ratio(
    claim: Amount, target: Target, amounts: list[Amount], totals: list[float], limit: float
) -> bool:
    sizes = [a.size for a in amounts if a.dimension != "percent" or claim.dimension != "percent"]
    sizes = list(dict.fromkeys(sizes))[:MAX_OPERANDS] + totals
    if claim.dimension == "percent":
        poles = [POLES[stem] for stem in claim.passage.stems if stem in POLES]
        trends = {side for axis, side in poles if axis == _TREND_AXIS}
        trend = 1 - 2 * trends.pop() if len(trends) == 1 and len(sizes) == 2 else 0
        shares = arithmetic.shares(sizes, trend)
        return (
            arithmetic.chance_in_one_step(target, shares) <= thresholds.MAX_CHANCE_OF_A_ROUGH_FIGURE
        )
    if claim.dimension == "multiple":
        target, limit = (
            Target(claim.size, claim.size * thresholds.MAX_ROUNDING_AFTER_ABOUT),
            MAX_OPERANDS,
        )
    elif claim.dimension or ("." not in claim.numeral and claim.text[-1].isdigit()):
        return False
    like = [
        (a.size, b.size)
        for a, b in permutations(amounts[:MAX_OPERANDS], 2)
        if claim.dimension != "multiple" or a.dimension == b.dimension
    ]
    ratios = sorted({one / other for one, other in like if other})
    return arithmetic.chance_in_one_step(target, ratios) <= limit


def _lengths(review: Review, claim: Figure) -> list[float]:
    """The seconds between the dates, and between the times of day, that stand near."""
    blocks = [claim.passage.block, *review.evidence.blocks_about(claim.passage.stems)]
    moments: list[float] = []
    for figure in islice((figure for block in blocks for figure in block.times), _SHOWN_OPERANDS):
        if isinstance(figure, Clock):
            moments.append(figure.minutes[0] * 60)
        elif isinstance(figure, Day):
            moments += [day.toordinal() * 86_400 for day in dates_of(figure)]
    return list({abs(one - other) for one in moments for other in moments})


def _is_rate(claim: Amount) -> bool:
    return not _PER.isdisjoint(claim.passage.words + claim.passage.label.text.split())
