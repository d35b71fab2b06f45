"""Figures that follow from the evidence by one step of arithmetic.

Among enough numbers, some pair gives any result. So the operands must belong together (one
sentence, one row, one column, or the handoff's own list), their units must fit, and the claim must
either show them or use a word for the operation.
"""

import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import chain, combinations, permutations

from handrail.analysis.checks.claims import Claim
from handrail.analysis.checks.excuses import is_ratio
from handrail.analysis.checks.line_items import is_rate, line_totals, scaled_rates
from handrail.analysis.checks.matching import comparable, equal, rounds
from handrail.analysis.checks.operands import Group, Result, groups_for
from handrail.analysis.checks.subjects import Rival, counted, subject, word_before
from handrail.analysis.checks.timing import over_periods, with_moments
from handrail.analysis.lexicon.meaning import OPPOSITES
from handrail.analysis.lexicon.numbers import DIFFERENCE_WORDS, RATIO_WORDS, SUM_WORDS
from handrail.analysis.reading.figures import Figure, Form, Role, Sense
from handrail.analysis.reading.units import MONEY, ONE, same_dimension
from handrail.analysis.reading.words import Stems, stems_of, words_of, words_of_name
from handrail.analysis.readings import Mention

_CHANGES = stems_of(" ".join(OPPOSITES[0]).split())
_CUES = SUM_WORDS | DIFFERENCE_WORDS | RATIO_WORDS
_SUBSETS_UP_TO = 6
_FEW_ROWS = 10
_PART_OF = re.compile(r"[0-9] (?:[a-z]+ )?(?:out of|of|in) (?:the )?$")


def follows(claim: Claim, mention: Mention, rival: Rival | None) -> bool:
    figure, passage = mention.figure, claim.passage
    if figure.role in (Role.NAME, Role.ORDINAL) or figure.form is Form.IDENTIFIER:
        return False
    if not claim.handoff.searches_left:
        return False
    cues = _CUES.intersection((*passage.words, *words_of_name(passage.setting.name)))
    cues |= _CUES & passage.setting.around
    if not _CHANGES.isdisjoint(passage.stems) or passage.text.endswith("+", 0, figure.start):
        cues |= {"change"}
    if is_ratio(figure) or _is_whole_of_part(mention):
        cues |= {"total"}
    restates = rival is not None and _restates(mention, rival, cues)
    for group in groups_for(claim, mention, bool(rival and (rival.shared or rival.counts_same))):
        # "The total" may be one record's, or that of a whole column of totals.
        if restates and not (group.whole and ("total" in cues or _is_of_all(mention, group))):
            continue
        for dimension, value, operands in _results(mention, group, cues):
            if not _gives(figure, dimension, value) or _outranked(rival, operands, group):
                continue
            # $248 times 1 explains no $248.
            if not any(equal(mention, operand) for operand in operands):
                return True
    totals = chain(line_totals(claim), scaled_rates(claim, mention))
    if not restates and any(_gives(figure, *total) for total in totals):
        return True
    claim.handoff.searches_left -= 1
    return False


def _is_of_all(mention: Mention, column: Group) -> bool:
    """Whether the claim counts what every row is, and singles none out: "5 items"."""
    about = [cell.passage.setting.around for cell in column.members]
    noun = counted(mention)
    return bool(about and noun) and all(noun & around for around in about)


def _is_whole_of_part(mention: Mention) -> bool:
    """Whether it is the 148 of "3 of 148"."""
    start = mention.figure.start
    return bool(_PART_OF.search(mention.passage.text, max(0, start - 30), start))


def _restates(mention: Mention, rival: Rival, cues: frozenset[str]) -> bool:
    """Whether the claim says just what the evidence says of another number."""
    given = rival.mention.passage
    said = {*given.words, *words_of(given.setting.name), "change", "by"}
    mine = subject(mention)
    if rival.repeated or (word_before(mention) == "by" != word_before(rival.mention)):
        return False
    is_share = any(sense.dimension == "percent" for sense in mention.figure.senses)
    if is_share and not comparable(mention.figure, rival.mention.figure):
        return False
    if is_rate(rival.mention) and given.setting.named and given.setting.named.isdisjoint(mine):
        return False
    return bool(mine) and mine <= subject(rival.mention) and cues <= said


def _outranked(rival: Rival | None, operands: tuple[Mention, ...], group: Group) -> bool:
    """Whether a figure that the handoff left out explains the claim better than this sum."""
    if rival is None or rival.repeated or group.shown:
        return False
    unused = not any(equal(operand, rival.mention) for operand in operands)
    return unused and rival.shared + rival.counts_same >= 3


def _gives(figure: Figure, dimension: str, value: Decimal) -> bool:
    if figure.form is not Form.AMOUNT:
        return dimension == figure.shape and value == figure.face
    if figure.role is Role.YEAR:
        return dimension in ("year", "") and value == figure.face
    for sense in figure.senses:
        dimensions = (sense.dimension, dimension)
        is_bare = "" in dimensions and "percent" not in dimensions and "share" not in dimensions
        if same_dimension(*dimensions) or is_bare:
            claimed, size = (abs(sense.value), sense.size) if dimension else (abs(figure.face), ONE)
            # A result may lose its decimals. If it could lose more, any sum would fit $190.
            cut = bool(value % 1) and abs(claimed - abs(value)) < size
            if claimed == abs(value) or rounds(figure, claimed, abs(value), size, cut):
                return True
    return False


def _results(mention: Mention, group: Group, cues: frozenset[str]) -> Iterator[Result]:
    figure = mention.figure
    amounts = [m for m in group.members if m.figure.senses and m.figure.role is not Role.YEAR]
    yield from with_moments(group.members, amounts)
    if figure.form is not Form.AMOUNT:
        if word_before(mention) in ("from", "starting", "effective"):
            days = (member for member in group.members if member.figure.shape == "day")
            yield from (
                ("day", day.figure.face + 1, (day,)) for day in days if "end" in subject(day)
            )
        return
    adds = group.shown or not cues.isdisjoint(SUM_WORDS)
    subtracts = group.shown or not cues.isdisjoint(DIFFERENCE_WORDS)
    divides = group.shown or not cues.isdisjoint(RATIO_WORDS)
    if adds or divides or group.whole or figure.senses[0].dimension == "percent":
        yield from _totals(amounts, subject(mention), adds and not group.whole, divides)
    if group.whole:
        if amounts and (len(amounts) > _FEW_ROWS or counted(mention) & amounts[0].passage.stems):
            yield "", Decimal(len(amounts)), ()
        return
    if figure.period:
        yield from over_periods(figure, amounts)
    for pair in permutations(amounts, 2):
        one, other = (_sense(operand, figure) for operand in pair)
        if _alike(one, other):
            if subtracts and one.value > other.value:
                for dimension in _of_difference(one.dimension or other.dimension):
                    yield dimension, one.value - other.value, pair
            if subtracts or _are_listed(pair, counted(mention)):
                yield one.dimension or other.dimension, one.value + other.value, pair
            if other.value and mention.passage.text.startswith(" of ", figure.end):
                yield "percent", one.value / other.value * 100, pair
            if other.value:
                yield from _ratios(figure, one, other, pair, subtracts, divides)
        if other.dimension == "percent" != one.dimension:
            part = one.value * other.value / 100
            for value in (part, one.value - part, one.value + part):
                yield one.dimension, value, pair
        elif other.dimension not in MONEY and (
            one.dimension or not other.dimension or is_rate(pair[0])
        ):
            count = pair[1].figure.face
            if adds or divides or is_rate(pair[0]):
                yield one.dimension, one.value * count, pair
            if divides and count:
                yield one.dimension, one.value / count, pair


def _sense(mention: Mention, wanted: Figure | None = None) -> Sense:
    """An operand's reading: "256Mi" is memory if the result is."""
    senses = mention.figure.senses
    dimension = wanted.senses[0].dimension if wanted and len(senses) > 1 else ""
    return next((s for s in senses if dimension and s.dimension == dimension), senses[0])


def _alike(one: Sense, other: Sense) -> bool:
    return same_dimension(one.dimension, other.dimension)


def _of_difference(dimension: str) -> tuple[str, ...]:
    return ("points",) if dimension == "percent" else (dimension,)


def _are_listed(pair: tuple[Mention, ...], noun: Stems) -> bool:
    """Whether two counts invite a sum: "11 rebels and six soldiers" are 17 people, not rebels."""
    one, other = pair
    between = words_of(one.passage.text[one.figure.end : other.figure.start])
    return (
        one.passage is other.passage
        and not one.figure.senses[0].dimension
        and noun.isdisjoint(counted(one)) == noun.isdisjoint(counted(other))
        and not {"and", "plus"}.isdisjoint(between[-2:])
    )


def _ratios(
    figure: Figure, one: Sense, other: Sense, pair: tuple[Mention, ...], change: bool, divides: bool
) -> Iterator[Result]:
    ratio = one.value / other.value
    if ratio < 1 and one.dimension != "percent":
        yield "percent", ratio * 100, pair
        if not one.dimension:
            yield "percent", (1 - ratio) * 100, pair
            yield "percent", ratio / (1 + ratio) * 100, pair
    elif not one.dimension or divides:
        yield "percent", ratio / (1 + ratio) * 100, pair
    if change and not _runs_backwards(pair):
        yield "percent", (ratio - 1) * 100, pair
    if divides and ratio > 1 and not figure.senses[0].dimension:
        yield "", ratio, pair


def _runs_backwards(pair: tuple[Mention, ...]) -> bool:
    """A change is a share of where it came from, so that cannot be the first operand."""
    return pair[0].passage.text.endswith("from ", 0, pair[0].figure.start)


def _totals(amounts: list[Mention], about: Stems, subsets: bool, means: bool) -> Iterator[Result]:
    kinds: dict[str, list[Mention]] = {}
    for amount in amounts:
        kinds.setdefault(_sense(amount).dimension, []).append(amount)
    for dimension, terms in kinds.items():
        sizes = range(2, len(terms)) if subsets and len(terms) <= _SUBSETS_UP_TO else ()
        for size in (len(terms), *sizes) if len(terms) > 1 else ():
            for chosen in combinations(terms, size):
                total = sum((_sense(term).value for term in chosen), Decimal(0))
                yield dimension, total, chosen
                if means and size == len(terms):
                    yield dimension, total / size, chosen
        if 2 < len(terms) <= _SUBSETS_UP_TO and dimension != "percent":
            whole = sum(_sense(term).value for term in terms)
            for term in terms if whole else ():
                if about & subject(term):
                    yield "percent", _sense(term).value / whole * 100, tuple(terms)
        if subsets and len(terms) > 2:
            values = sorted(_sense(term).value for term in terms)
            yield dimension, values[-1] - sum(values[:-1]), tuple(terms)
