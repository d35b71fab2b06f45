"""Opening hours in prose, against a record that gives them day by day."""

import re
from collections.abc import Iterator
from itertools import groupby

from handrail.analysis.checks.claims import Claim, Objection, shown, source_of
from handrail.analysis.lexicon.calendar import FULL_WEEKDAYS, NOT_EVERY_DAY
from handrail.analysis.reading.figures import Figure, Form
from handrail.analysis.reading.passages import Passage
from handrail.analysis.reading.words import stems_of

_WEEK = frozenset(f"weekday:{day}" for day in range(7))
_DAY_STEMS = stems_of(FULL_WEEKDAYS)
_EVERY_DAY = re.compile(r"\b(?:daily|every ?day|(?:seven|7) days a week)\b")
_OPEN = frozenset({"open", "opens", "operates", "operating"})
_FEWEST_DAYS = 3
_FIGURES = 32

Hours = dict[str, list[Passage]]
"""The fields for each weekday's key."""


def check_hours(claim: Claim) -> Iterator[Objection]:
    mine = claim.passage
    if _OPEN.isdisjoint(mine.words) and "hours" not in mine.words:
        return
    if not NOT_EVERY_DAY.isdisjoint(mine.words) or len(mine.figures) > _FIGURES:
        return
    hours = _hours(claim)
    if len(hours) < _FEWEST_DAYS or claim.proposes(0):
        return
    for day, spells in sorted(_times_by_day(mine).items()):
        fields = hours.get(day)
        if fields and any(_fits(times, field) for times in spells for field in fields):
            continue
        said, name = mine.whole(), list(FULL_WEEKDAYS)[int(day[-1])].title()
        if fields:
            given = fields[0].whole()
            says = f"says {shown(said)}; for {name} {source_of(fields[0])} says {shown(given)}"
            yield Objection("figure_changed", says, said, given)
            return
        if not _OPEN.isdisjoint(mine.words):
            says = f"says {shown(said)}, but no source or tool result gives hours for {name}"
            yield Objection("figure_unsupported", says, said)
            return


def _hours(claim: Claim) -> Hours:
    """Empty unless the evidence is a timetable: some day's key must have times as its value."""
    hours: Hours = {}
    for field in claim.evidence.holding(_DAY_STEMS):
        if (day := FULL_WEEKDAYS.get(field.setting.name.lower())) is not None:
            hours.setdefault(f"weekday:{day}", []).append(field)
    figures = (figure for fields in hours.values() for figure in fields[0].figures)
    return hours if any(figure.form is Form.TIME for figure in figures) else {}


def _times_by_day(passage: Passage) -> dict[str, list[list[Figure]]]:
    """For each day named, the times before it and those after it, since either may be its own."""
    marks = [f for f in passage.figures if f.form is Form.TIME or _days(f)]
    if every := _EVERY_DAY.search(passage.text):
        marks.append(Figure(Form.DATE, *every.span(), implies=tuple(_WEEK)))
    marks.sort(key=lambda figure: figure.start)
    runs = [list(run) for _, run in groupby(marks, key=lambda figure: figure.form)]
    found: dict[str, list[list[Figure]]] = {}
    for place, run in enumerate(runs):
        beside = runs[max(0, place - 1) : place] + runs[place + 1 : place + 2]
        for day in frozenset().union(*map(_days, run)):
            found.setdefault(day, []).extend(beside or [[]])
    return found


def _days(figure: Figure) -> frozenset[str]:
    is_named = figure.form is Form.DATE and figure.shape in ("weekday", "")
    return _WEEK.intersection(figure.keys + figure.implies if is_named else ())


def _fits(times: list[Figure], field: Passage) -> bool:
    """A longer run of times is shared among several days, so one pair of it must fit."""
    given = {key for figure in field.figures if figure.form is Form.TIME for key in figure.keys}
    right = sum(not given.isdisjoint(time.keys) for time in times)
    return not given or right >= min(2, len(times))
