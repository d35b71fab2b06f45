"""Arithmetic with time: rates over other periods, durations, and moments moved by them."""

from collections.abc import Iterator
from itertools import combinations

from handrail.analysis.checks.operands import Result
from handrail.analysis.lexicon.numbers import PERIODS
from handrail.analysis.reading.figures import Figure, Role
from handrail.analysis.reading.units import SPELLINGS
from handrail.analysis.reading.words import words_of_name
from handrail.analysis.readings import Mention

_DAY, _MINUTE, _YEAR = (SPELLINGS[unit][0][1] for unit in ("day", "minute", "year"))
_STEPS = {"day": _DAY, "time": _MINUTE, "year": _YEAR}
_IN_A_YEAR = {"hour": 8760, "day": 365, "week": 52, "month": 12, "quarter": 4, "year": 1}
_MINUTES_A_DAY = 1440


def over_periods(figure: Figure, amounts: list[Mention]) -> Iterator[Result]:
    """$10 a month is $120 a year."""
    for amount in amounts:
        period = amount.figure.period or _period_named(amount)
        if period in _IN_A_YEAR and figure.period in _IN_A_YEAR:
            sense = amount.figure.senses[0]
            value = sense.value * _IN_A_YEAR[period] / _IN_A_YEAR[figure.period]
            yield sense.dimension, value, (amount,)


def _period_named(amount: Mention) -> str:
    """The period that a field's key or a sentence's adjective gives, as `annual_fee` does."""
    words = (*words_of_name(amount.passage.setting.name), *amount.passage.words)
    return next(
        (PERIODS[word] for word in words if word.endswith(("ly", "al")) and word in PERIODS), ""
    )


def with_moments(members: list[Mention], amounts: list[Mention]) -> Iterator[Result]:
    """The time between two moments, and a moment moved by a duration."""
    moments = [
        (scale, member)
        for member in members
        if (scale := "year" if member.figure.role is Role.YEAR else member.figure.shape) in _STEPS
    ]
    for (scale, one), (other_scale, other) in combinations(moments, 2):
        if scale == other_scale:
            gap = abs(one.figure.face - other.figure.face)
            yield "time", gap * _STEPS[scale], (one, other)
            if scale == "day":
                yield "time", (gap + 1) * _DAY, (one, other)
            elif scale == "time":
                yield "time", (_MINUTES_A_DAY - gap) * _MINUTE, (one, other)
    for scale, moment in moments:
        for amount in amounts:
            if (length := amount.figure.senses[-1]).dimension == "time":
                for sign in (1, -1):
                    yield (
                        scale,
                        moment.figure.face + sign * length.value / _STEPS[scale],
                        (moment, amount),
                    )
