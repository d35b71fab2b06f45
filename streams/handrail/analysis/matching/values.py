"""Whether two figures have the same value, in any spelling, unit or rounding."""

from collections.abc import Iterator
from datetime import date

from handrail.analysis import thresholds
from handrail.analysis.facts.figures import Amount, Bound, Clock, Day, Figure, Identifier
from handrail.analysis.lexicon.units import CURRENCIES, CURRENCY_FAMILIES

PRECISION = 1e-12
_DIGITS_TO_IGNORE_A_MAGNITUDE = 2
_MINUTES_BETWEEN_ZONES = 30


def is_same(claim: Figure, given: Figure) -> bool:
    """Signs are compared apart, since words may carry one."""
    match claim, given:
        case Amount(), Amount():
            return any(abs(mine - its) <= mine * PRECISION for mine, its in sizes(claim, given))
        case Day(), Day():
            return _is_same_day(claim, given)
        case Clock(), Clock():
            is_other_zone = given.has_zone and (claim.has_zone or given.is_implied)
            shift = claim.minutes[0] - given.minutes[0]
            return not set(claim.minutes).isdisjoint(given.minutes) or (
                is_other_zone
                and shift % _MINUTES_BETWEEN_ZONES == 0
                and claim.text[-3:] != given.text[-3:]
            )
    return isinstance(claim, Identifier) and claim.key == given.key


def is_comparable(claim: Figure, given: Figure) -> bool:
    """Whether the one could stand in the other's place."""
    match claim, given:
        case Amount(), Amount():
            if claim.is_money or given.is_money:
                bare = given if claim.is_money else claim
                return bare.is_money or bare.may_be_money
            return claim.dimension == given.dimension or (
                not given.dimension and given.passage.is_field
            )
        case Day(), Day():
            if claim.weekday or claim.quarter:
                return bool(
                    given.weekday or given.readings[0][2] if claim.weekday else given.quarter
                )
            return any(
                mine and its for mine, its in zip(claim.readings[0], given.readings[0], strict=True)
            )
    return type(claim) is type(given)


def is_one_dimension(one: str, other: str) -> bool:
    if one == other:
        return True
    if one not in CURRENCIES or other not in CURRENCIES:
        return False
    families = CURRENCY_FAMILIES
    return (
        "money" in (one, other) or other in families.get(one, ()) or one in families.get(other, ())
    )


def sizes(claim: Amount, given: Amount) -> Iterator[tuple[float, float]]:
    """The two sizes under each reading that lets them be compared."""
    if claim.period and given.period and claim.period != given.period:
        return
    for mine, my_size in claim.senses:
        for its, its_size in given.senses:
            if is_one_dimension(mine, its):
                yield abs(my_size), abs(its_size)
            elif not its and not (mine in CURRENCIES and _counts_something(given)):
                yield abs(my_size), abs(its_size)
                yield abs(claim.face) / (100 if mine == "percent" else 1), abs(its_size)
            elif not mine:
                yield abs(my_size), abs(given.face)
                yield abs(my_size), abs(its_size) / (100 if its == "percent" else 1)
    # A table's caption may say "in millions", far from its cells.
    is_cell = given.scale == 1 and given.passage.is_field and given.dimension != "percent"
    if claim.scale >= 1_000 and is_cell and len(given.key) >= _DIGITS_TO_IGNORE_A_MAGNITUDE:
        for magnitude in (1e3, 1e6, 1e9):
            yield abs(claim.face), abs(given.face) * magnitude


def _counts_something(given: Amount) -> bool:
    """The 40 of "step 40" is no sum of money."""
    return given.is_implied and len(given.numeral) < 3 and given.passage.value != given.text


def tolerance_of(claim: Amount) -> float:
    """Half of its last significant digit, as a share of the figure."""
    digits, _, decimals = claim.numeral.lstrip("-").partition("e")[0].partition(".")
    if claim.bound is Bound.ABOUT:
        decimals = decimals.rstrip("0")
    step = 10.0 ** -len(decimals) if decimals else 10.0 ** (len(digits) - len(digits.rstrip("0")))
    return step / 2 / (float(f"{digits}.{decimals}") or 1) * (1 + 1e-9)


def is_rounded(claim: Amount, given: Amount) -> bool:
    tolerance = tolerance_of(claim)
    if claim.bound is Bound.ABOUT:
        # "Nearly" and "just over" lean to one side, so they may be a whole step away.
        tolerance = min(2 * tolerance, thresholds.MAX_ROUNDING_AFTER_ABOUT)
    elif claim.scale != 1 or "." in given.numeral or claim.senses[0][1] != claim.face != given.face:
        tolerance = min(tolerance, thresholds.MAX_ROUNDING_OF_DECIMALS)
    else:
        tolerance = min(tolerance, thresholds.MAX_ROUNDING_OF_A_WHOLE_NUMBER)
    factor = thresholds.MAX_FACTOR_TO_A_BOUND
    is_round = len(claim.key) < len(given.key) or len(claim.key) <= 2
    for mine, its in sizes(claim, given):
        if claim.bound is Bound.ABOVE:
            fits = is_round and mine <= its <= mine * factor
        elif claim.bound is Bound.BELOW:
            fits = is_round and its <= mine <= its * factor
        else:
            fits = abs(mine - its) <= mine * tolerance
        if fits:
            return True
    return False


def dates_of(day: Day) -> Iterator[date]:
    for year, month, number in day.readings:
        try:
            yield date(year or 2000, month, number)
        except ValueError:
            continue


def _is_same_day(claim: Day, given: Day) -> bool:
    """Whether the evidence gives every part of the claim."""
    if claim.weekday:
        weekdays = [day.isoweekday() for day in dates_of(given) if given.readings[0][0]]
        return claim.weekday in (given.weekday, *weekdays)
    if claim.quarter:
        return claim.quarter in (given.quarter, (given.readings[0][1] + 2) // 3)
    return any(
        all(not part or part == other for part, other in zip(mine, its, strict=True))
        for mine in claim.readings
        for its in given.readings
    )
