"""Whether one figure gives another: exactly, in another unit, rounded, or as a bound."""

from collections.abc import Iterator
from decimal import Decimal

from handrail.analysis.lexicon.meaning import OPPOSITES
from handrail.analysis.lexicon.numbers import NEGATIVE_WORDS
from handrail.analysis.reading.figures import Figure, Form, Role, Sense
from handrail.analysis.reading.units import MONEY, ONE, SPELLINGS, same_dimension
from handrail.analysis.reading.words import stem, words_of_name
from handrail.analysis.readings import Mention

# How far a rounded figure may be from the true one, as a share of it.
_UNMARKED = Decimal("0.01")
_SHORTENED = Decimal("0.05")
_HEDGED = Decimal("0.2")
_LOOSE = Decimal("0.03")
# Two short numbers often share a digit by chance.
_DIGITS_OF_SLIP = 3
_FALLING = frozenset(OPPOSITES[0][1].split())
_FALLING_STEMS = frozenset(map(stem, _FALLING)) - {""}
_RATIOS = ("percent", "share")
_WEEK_AND_MONTH = (SPELLINGS["week"][0][1], SPELLINGS["month"][0][1])

Pair = tuple[Decimal, Decimal, Decimal, bool]
"""A claimed value and a given one in one unit; the claim's unit in it; whether it was converted."""


def _paired(claim: Figure, given: Figure) -> Iterator[Pair]:
    for mine in claim.senses:
        for theirs in given.senses:
            if mine.dimension == theirs.dimension == "share":
                continue
            if same_dimension(mine.dimension, theirs.dimension) or (
                mine.dimension in _RATIOS and theirs.dimension in _RATIOS
            ):
                yield mine.value, theirs.value, mine.size, mine.size != theirs.size
            elif not theirs.dimension and mine.dimension != "share":
                yield from _against_bare(claim, mine, theirs)
            elif not mine.dimension and theirs.dimension != "share":
                yield mine.value, given.face, ONE, False
                if theirs.dimension in MONEY:
                    yield mine.value, theirs.value, ONE, False


def _against_bare(claim: Figure, mine: Sense, theirs: Sense) -> Iterator[Pair]:
    yield claim.face, theirs.value, ONE, False
    if mine.dimension in ("time", "data") and mine.size > 1 and claim.face > 1:
        # A field such as `expires_in` counts seconds, and one such as `size` bytes.
        yield mine.value, theirs.value, ONE, False
    if mine.dimension == "percent" and (abs(theirs.value) < 1 or theirs.value % 1):
        yield mine.value, theirs.value * 100, ONE, False


def equal(claim: Mention, given: Mention) -> bool:
    mine, theirs = claim.figure, given.figure
    if mine.form is not Form.AMOUNT or theirs.form is not Form.AMOUNT:
        if mine.form is Form.AMOUNT and mine.senses[0].dimension:
            return False
        return any(key in theirs.keys or key in theirs.implies for key in mine.keys)
    if mine.period and theirs.period and mine.period != theirs.period:
        return False
    if mine.senses == theirs.senses or mine.keys[0] in theirs.implies:
        return True
    return any(
        value == other or (value == -other and _sign_in_words(claim if other < 0 else given))
        for value, other, _, _ in _paired(mine, theirs)
    )


def _sign_in_words(unsigned: Mention) -> bool:
    passage, figure = unsigned.passage, unsigned.figure
    if passage.text == f"({passage.text[figure.start : figure.end]})":
        return True
    if not NEGATIVE_WORDS.isdisjoint((*passage.words, *words_of_name(passage.setting.name))):
        return True
    # "Fell 4%" gives a change, and "fell to 4%" a level.
    is_level = passage.text.endswith(" to ", 0, figure.start) and not figure.bound
    return not (is_level or _FALLING_STEMS.isdisjoint(passage.stems))


def approximates(claim: Mention, given: Mention) -> bool:
    """Whether the claim honestly rounds the given amount, or truly bounds it."""
    mine, theirs = claim.figure, given.figure
    if mine.role in (Role.YEAR, Role.NAME, Role.ORDINAL) or mine.bound == "exactly":
        return False
    if theirs.role not in (Role.STATED, Role.CASUAL):
        return False
    if mine.period and theirs.period and mine.period != theirs.period:
        return False
    if _by_calendar(mine, theirs) or _by_calendar(theirs, mine):
        return True
    for value, other, size, converted in _paired(mine, theirs):
        if (value < 0) != (other < 0) and not _sign_in_words(claim if other < 0 else given):
            continue
        if theirs.shape == "fraction" and abs(value - other) < 1:
            return True
        if rounds(mine, abs(value), abs(other), size, converted or theirs.step is not None):
            return {mine.bound, theirs.bound} != {"above", "below"}
    return False


def _by_calendar(short: Figure, long: Figure) -> bool:
    """A month is taken as four weeks."""
    if not (short.senses and long.senses):
        return False
    units = (short.senses[-1].size, long.senses[-1].size)
    return units == _WEEK_AND_MONTH and short.face == 4 * long.face


def last_place(figure: Figure) -> Decimal:
    """The place of its last significant digit: 1000 for 5,000, and 0.1 for 5.0."""
    return figure.step or ONE.scaleb(int(figure.face.normalize().as_tuple().exponent))


def rounds(claim: Figure, value: Decimal, true: Decimal, size: Decimal, shortened: bool) -> bool:
    """Whether `value`, written as `claim`, may stand for `true`. Both are 0 or more."""
    if not value or not true:
        return value == true
    error = abs(value - true)
    if claim.shape == "fraction":
        return error <= 3 or (claim.bound in ("above", "below") and _bounds(claim, value, true))
    step = last_place(claim) * size
    # "More than 47" for 52 is true, but nobody rounds so: the number was changed.
    is_round = value < 100 * step and (step > size or claim.scaled or not claim.face % 5)
    if claim.bound in ("above", "below"):
        return (is_round or error < step) and _bounds(claim, value, true)
    if claim.bound == "about":
        # "About $3.50" has a zero only because prices have two decimals.
        step *= 10 if claim.step and not value % (10 * step) else 1
        near = error <= true * _LOOSE and (is_round or error < step)
        return near or (2 * error <= step and error <= true * _HEDGED)
    if size != 1 and shortened and error <= true * _LOOSE and error < step:
        return True
    limit = _SHORTENED if shortened or claim.scaled else _UNMARKED
    return 2 * error <= step and error <= true * limit


def _bounds(claim: Figure, value: Decimal, true: Decimal) -> bool:
    low, high = (value, true) if claim.bound == "above" else (true, value)
    return low <= high <= low * Decimal("1.5")


def is_slip(one: Figure, other: Figure) -> bool:
    """Whether two amounts differ by one digit, or by the order of two: $1,899 and $3,899."""
    mine, theirs = (f"{figure.face.normalize():f}" for figure in (one, other))
    if len(mine) != len(theirs) or len(mine.strip("0.-")) < _DIGITS_OF_SLIP:
        return False
    changed = sum(a != b for a, b in zip(mine, theirs, strict=True))
    return changed == 1 or (changed == 2 and sorted(mine) == sorted(theirs))


def is_money(figure: Figure) -> bool:
    return any(sense.dimension in MONEY for sense in figure.senses)


def comparable(one: Figure, other: Figure) -> bool:
    """Whether one could have been written in the other's place."""
    if one.form is not other.form or other.role in (Role.IMPLIED, Role.LABEL) or other.echo:
        return False
    if one.form is not Form.AMOUNT:
        return one.shape == other.shape
    if one.role is not other.role and (
        Role.YEAR in (one.role, other.role) or Role.ORDINAL in (one.role, other.role)
    ):
        return False
    return any(
        mine.dimension == theirs.dimension
        or (mine.dimension in MONEY and theirs.dimension in MONEY)
        for mine in one.senses
        for theirs in other.senses
    )
