"""Dates, weekdays, quarters and times of day.

A date is filed under every part that it gives, so "in March" follows from "12 March 2025" and not
the other way round. 03/04/2025 is filed both ways.
"""

import re
from collections.abc import Iterator
from datetime import date
from decimal import Decimal

from handrail.analysis.lexicon import calendar
from handrail.analysis.lexicon.numbers import ORDINALS
from handrail.analysis.lexicon.units import UNITS
from handrail.analysis.reading.figures import Figure, Form, Key, Role, blanked, key_of
from handrail.analysis.reading.words import any_of

_THROUGH = r" ?(?:-{1,2}|to|through|thru|until|till) ?"
_DAY = r"(?:3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th)?"
_MEASURES = any_of({*UNITS["time"]["86400"].split(), "%", "percent", "million", "am", "pm"})
_MONTH = re.compile(rf"{any_of(calendar.MONTHS)}\b", re.ASCII)
_DAYS_BEFORE = re.compile(
    rf"(?<![\w.,:$])(?:({_DAY})(?:{_THROUGH}| and ))?({_DAY})(?: of | |-)$", re.ASCII
)
_DAY_ENDS = rf"(?!\w|[.,:]\d| ?{_MEASURES}(?!\w)| ?[ap]\.m)"
_DAYS_AFTER = re.compile(
    rf"(?: ?\.)? (?:the )?({_DAY}){_DAY_ENDS}"
    rf"(?:(?:{_THROUGH}| and )({_DAY}){_DAY_ENDS}(?! {any_of(calendar.MONTHS)}\b))?",
    re.ASCII,
)
_DAY_ENDINGS = tuple(
    end + gap for end in (*"0123456789", "st", "nd", "rd", "th", "of") for gap in " -"
)
_YEAR_AFTER = re.compile(r"\.?(?: ?, ?| of |[ -])((?:1[5-9]|2[01])\d\d)(?!\w|[.,]\d)", re.ASCII)
_SPELLED_DAYS = ORDINALS | {
    f"{tens}-{word}": base + day
    for tens, base in (("twenty", 20), ("thirty", 30))
    for word, day in ORDINALS.items()
    if day < 10 and base + day <= 31
}
_SPELLED_BEFORE = re.compile(rf"\b({any_of(_SPELLED_DAYS)}) of $")
_SPELLED_AFTER = re.compile(rf" (?:the )?({any_of(_SPELLED_DAYS)})(?=[,.;]|$)")
_NUMERIC = re.compile(
    r"(?<![\w./-])(?:(?P<year>[12]\d{3})(?P<a>[-/.])(?P<month>\d\d?)(?P=a)(?P<day>\d\d?)(?:t(?=\d))?"
    r"|(?P<one>\d\d?)(?P<b>[-/]|\.(?=\d\d?\.\d{4}))(?P<other>\d\d?)(?P=b)(?P<last>[12]\d{3}|\d\d)"
    r"|(?P<whole>(?:19|20)\d\d)-(?P<of>0[1-9]|1[0-2]))(?:(?<=t)|(?!\w|[./-]\d))",
    re.ASCII,
)
MAY_HOLD_DATE = re.compile(r"[-/.](?<=[0-9].)[0-9][0-9]?(?:[-/.][0-9]|(?<=[0-9]{4}-..))").search
_WEEKDAY = any_of(calendar.WEEKDAYS)
_WEEKDAYS = re.compile(
    rf"\b(?:({_WEEKDAY})(?:{_THROUGH}({_WEEKDAY}))?|({any_of(calendar.DAY_GROUPS)}))\b", re.ASCII
)
_QUARTER = re.compile(r"\b(first|second|third|fourth|1st|2nd|3rd|4th)[ -](?:fiscal )?quarter\b")
_HALF_DAY = r" ?([ap])(?:m\b|\.m\b\.?)"
_TIME = re.compile(
    r"(?<![\w:.,$])(\d\d?)(?:(?::|\.(?=\d\d ?[ap]\.?m))(\d\d|0)(?::\d\d(?:\.\d{1,9})?)?(?!\d))?"
    rf"(?:{_HALF_DAY}|( o'clock)|(?=(?:{_THROUGH}| and )\d\d?(?::\d\d)?{_HALF_DAY}))?"
    r"(?:z\b|(?<=:\d\d:\d\d)[+-]\d\d:?\d\d(?![:\d]))?",
    re.ASCII,
)
MAY_HOLD_TIME = re.compile(r"[0-9](?::[0-9]| ?[ap]\.?m\b| o'c)").search
_NAMED_TIME = re.compile(rf"\b(?:12 )?({any_of(calendar.NAMED_TIMES)})\b")
_NOON = 720

Day = tuple[int | None, int, int | None]


def read_numeric_dates(text: str) -> list[Figure]:
    figures = []
    for match in _NUMERIC.finditer(text):
        readings: list[Day]
        if match["year"]:
            readings = [(int(match["year"]), int(match["month"]), int(match["day"]))]
        elif match["whole"]:
            readings = [(int(match["whole"]), int(match["of"]), None)]
        else:
            year, one, other = int(match["last"]), int(match["one"]), int(match["other"])
            year += 0 if year > 99 else 2000 if year < 70 else 1900
            readings = [(year, one, other), (year, other, one)]
        if valid := [day for day in readings if 1 <= day[1] <= 12 and (day[2] or 1) <= 31]:
            figures.append(_date(*match.span(), valid))
    return figures


def read_named_dates(text: str, cased: str, places: list[int]) -> list[Figure]:
    figures: list[Figure] = []
    for place in places:
        floor = figures[-1].end if figures else 0
        if place >= floor and (name := _MONTH.match(text, place)):
            figures += _around_month(text, cased, name, floor)
    return figures


def _around_month(text: str, cased: str, name: re.Match[str], floor: int) -> Iterator[Figure]:
    start, end = name.span()
    reach = max(floor, start - 24)
    days: list[int | None] = []
    after = _DAYS_AFTER.match(text, end) or _SPELLED_AFTER.match(text, end)
    before = None
    if not after and text[max(0, start - 4) : start].endswith(_DAY_ENDINGS):
        before = _DAYS_BEFORE.search(text, reach, start) or _SPELLED_BEFORE.search(
            text, reach, start
        )
    if written := after or before:
        days = [
            _SPELLED_DAYS.get(day) or int(day.rstrip("stndrh")) for day in written.groups() if day
        ]
        start, end = min(start, written.start()), max(end, written.end())
    year = _YEAR_AFTER.match(text, end)
    capital = cased[name.start()] != name[0][0]
    if name[0] in ("may", "march", "mar") and not (capital or year or after):
        return
    if not days and not year:
        previous = text[reach:start].replace("-", " ").split()[-1:]
        led = bool(previous) and previous[0] in calendar.BEFORE_MONTHS
        if name[0] not in calendar.FULL_MONTHS or name[0] in calendar.AMBIGUOUS_MONTHS:
            if capital:
                figure = _date(start, end, [(None, calendar.MONTHS[name[0]], None)])
                figure.role = (
                    Role.STATED if led and name[0] in calendar.FULL_MONTHS else Role.IMPLIED
                )
                yield figure
            return
    for day in days or [None]:
        reading = (int(year[1]) if year else None, calendar.MONTHS[name[0]], day)
        yield _date(start, year.end() if year else end, [reading])


def _date(start: int, end: int, readings: list[Day]) -> Figure:
    keys: list[Key] = []
    implies: list[Key] = []
    number = 0
    for year, month, day in readings:
        keys.append(f"date:{year or ''}-{month}-{day or ''}")
        implies += [f"date:-{month}-", f"id:q{(month + 2) // 3}"]
        if year:
            implies += [f"date:{year}-{month}-", key_of(Decimal(year))]
        if day:
            implies += [f"date:-{month}-{day}", f"day:{day}"]
            try:
                # Without a year, days are counted in a leap year, where every date exists.
                whole = date(year or 4, month, day)
            except ValueError:
                continue
            number = number or whole.toordinal()
            if year:
                implies.append(f"weekday:{whole.weekday()}")
    shape = "day" if readings[0][2] else "month"
    return Figure(
        Form.DATE, start, end, tuple(keys), tuple(implies), shape=shape, face=Decimal(number)
    )


def read_weekdays(text: str, cased: str, first_place: int) -> list[Figure]:
    figures = []
    for match in _WEEKDAYS.finditer(text, first_place):
        first, last, group = match.groups()
        if group:
            implies = tuple(f"weekday:{day}" for day in calendar.DAY_GROUPS[group])
            figures.append(Figure(Form.DATE, *match.span(), (), implies, Role.IMPLIED))
            continue
        # "Sun", "sat" and "wed" are words too.
        short = "day" not in first and not last
        if short and cased[match.start()] == first[0]:
            continue
        opening = calendar.WEEKDAYS[first]
        length = (calendar.WEEKDAYS[last or first] - opening) % 7
        days = tuple(f"weekday:{(opening + step) % 7}" for step in range(length + 1))
        role = Role.IMPLIED if short else Role.STATED
        figures.append(Figure(Form.DATE, *match.span(1), days[:1], days[1:-1], role, "weekday"))
        if last:
            figures.append(Figure(Form.DATE, *match.span(2), days[-1:], shape="weekday"))
    return figures


def read_quarters(text: str) -> list[Figure]:
    return [
        Figure(Form.IDENTIFIER, *m.span(), (f"id:q{ORDINALS.get(m[1], m[1][0])}",), shape="q")
        for m in _QUARTER.finditer(text)
    ]


def read_times(text: str) -> list[Figure]:
    figures = [
        _time(*match.span(), [calendar.NAMED_TIMES[match[1]]])
        for match in _NAMED_TIME.finditer(text)
    ]
    for match in _TIME.finditer(blanked(text, figures)):
        hours, minutes, half, oclock, later_half = match.groups()
        hour, minute = int(hours), int(minutes or 0)
        if hour > 24 or minute > 59 or not (minutes or half or oclock or later_half):
            continue
        readings = [hour % 24 * 60 + minute]
        if half and hour <= 12:
            readings = [hour % 12 * 60 + minute + (_NOON if half == "p" else 0)]
        elif 1 <= hour <= 12 and hours[0] != "0" and match[0].count(":") < 2 and minutes != "0":
            readings.append((readings[0] + _NOON) % (2 * _NOON))
        figures.append(_time(*match.span(), readings))
    return figures


def _time(start: int, end: int, minutes: list[int]) -> Figure:
    keys = tuple(f"time:{minute}" for minute in minutes)
    return Figure(Form.TIME, start, end, keys, shape="time", face=Decimal(minutes[0]))
