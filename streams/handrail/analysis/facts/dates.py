"""Reads dates and times of day."""

import re
from datetime import UTC, datetime

from handrail.analysis.facts.figures import Clock, Day, Figure
from handrail.analysis.facts.passages import Passage
from handrail.analysis.lexicon.calendar import MONTHS, ZONES

YEARS = range(1800, 2100)
_UNIX_SECONDS = range(9 * 10**8, 41 * 10**8)
_MINUTES_A_DAY = 1_440

_MONTH = "|".join(sorted(MONTHS, key=lambda name: (-len(name), name)))
_YEAR = r"(?:(?: ?,)?(?: del?| of)?[ -]((?:1[89]|20)\d\d)(?![\d:]))?"
_NTH = r"(?:st|nd|rd|th|er|\.|°)?"
_END = r"(?![\d%]|[.,:/]\d)"
_YEAR_FIRST = re.compile(
    r"(\d{4}) ?[-/.年년] ?(\d\d?)"
    r"(?: ?[-/.月월] ?(\d\d?)(?!\d)[日일]?t?|[月월])"
).match
_YEAR_MONTH = re.compile(rf"(\d{{4}})-(0[1-9]|1[0-2]){_END}").match
_YEAR_LAST = re.compile(rf"(\d\d?)([-/.])(\d\d?)\2((?:19|20)\d\d|(?<=/)\d\d){_END}").match
_NO_YEAR = re.compile(rf"(\d\d?)/(\d\d?|20\d\d){_END}|(\d\d?) ?[月월] ?(\d\d?) ?[日일号]").match
_DAY_FIRST = re.compile(
    rf"(\d\d?){_NTH}(?: ?(?:-|to|and) ?(\d\d?){_NTH})?"
    rf"(?: of| de)?[ -]?({_MONTH})(?![a-z])\.?{_YEAR}"
).match
_AFTER_MONTH = re.compile(
    rf"(\d\d?){_NTH}{_END}"
    rf"(?: ?(?:-|to|and|&) ?(\d\d?){_NTH}{_END}(?! ?[ap]m))?{_YEAR}"
).match
_CLOCK = re.compile(
    r"(\d\d?)(?::(\d\d)(?::\d\d(?:\.\d+)?)?(?!\d))?(?: ?([ap])\.?m\b\.?)?"
    rf"((?<=:\d\d:\d\d)[+-]\d\d:?\d\d(?!:)| ?\(?(?:{'|'.join(sorted(ZONES))})\b)?"
).match


def day_key(year: int, month: int, day: int) -> str:
    return f"{month:02}-{day:02}" if day else str(year)


def day_at(passage: Passage, start: int, end: int, *readings: tuple[int, int, int]) -> list[Figure]:
    """A date with those of the readings that a calendar could hold, or none."""
    valid = tuple([each for each in readings if each[1] <= 12 and each[2] <= 31])
    return [Day(passage, start, end, day_key(*valid[0]), readings=valid)] if valid else []


def read_date(passage: Passage, start: int, digits_end: int) -> list[Figure]:
    """The date or time whose first digits stand here, if there is one."""
    text, limit = passage.block.lowered, passage.end
    if digits_end - start == 4:
        found = _YEAR_FIRST(text, start, limit) or _YEAR_MONTH(text, start, limit)
        if not found or int(found[1]) not in YEARS:
            return []
        day = int(found[3]) if found.lastindex == 3 else 0
        return day_at(passage, start, found.end(), (int(found[1]), int(found[2]), day))
    if found := _YEAR_LAST(text, start, limit):
        first, second, year = int(found[1]), int(found[3]), int(found[4])
        year += 2000 * (year < 100)
        return day_at(passage, start, found.end(), (year, first, second), (year, second, first))
    if (found := _CLOCK(text, start, limit)) and (found[2] or found[3]):
        return _clock(passage, found)
    if (found := _DAY_FIRST(text, start, limit)) and _is_month(passage, found.start(3), found[3]):
        return _days(passage, start, found, MONTHS[found[3]], found[4])
    if found := _NO_YEAR(text, start, limit):
        first, second = int(found[1] or found[3]), int(found[2] or found[4])
        if second in YEARS:
            return day_at(passage, start, found.end(), (second, first, 0))
        days = day_at(passage, start, found.end(), (0, first, second), (0, second, first))
        # "1/2" and "4/5" are fractions as often as they are dates.
        for each in days:
            each.is_implied = found[1] is not None
        return days
    return []


def read_after_month(passage: Passage, start: int, month: str) -> list[Figure]:
    """The rest of "March 12, 2025" or "March 2025"."""
    text = passage.block.lowered
    first = text.rfind(month.lower(), passage.start, start)
    if first < 0 or not _is_month(passage, first, month):
        return []
    if found := _AFTER_MONTH(text, start, passage.end):
        return _days(passage, first, found, MONTHS[month], found[3])
    year = text[start : start + 5].rstrip(" .,;:)*|\n\"'?!")
    if year.isascii() and year.isdigit() and int(year) in YEARS:
        return day_at(passage, first, start + 4, (int(year), MONTHS[month], 0))
    return []


def unix_time(passage: Passage, start: int, end: int, digits: str) -> list[Figure]:
    """The date that a count of seconds or milliseconds since 1970 would be."""
    if len(digits) not in (10, 13) or int(digits[:10]) not in _UNIX_SECONDS:
        return []
    time = datetime.fromtimestamp(int(digits[:10]), UTC)
    (day,) = day_at(passage, start, end, (time.year, time.month, time.day))
    day.is_implied = True
    minutes = (time.hour * 60 + time.minute,)
    return [day, Clock(passage, start, end, "", True, minutes=minutes, has_zone=True)]


def _is_month(passage: Passage, start: int, name: str) -> bool:
    """In "5 may fail" it is a verb."""
    return name != "may" or passage.block.text[start] == "M" or passage.block.text.islower()


def _days(
    passage: Passage, start: int, found: re.Match[str], month: int, year: str | None
) -> list[Figure]:
    end = found.end() - found[0].endswith(".")
    return [
        figure
        for day in (found[1], found[2])
        if day
        for figure in day_at(passage, start, end, (int(year or 0), month, int(day)))
    ]


def _clock(passage: Passage, found: re.Match[str]) -> list[Figure]:
    hour, minute, half = int(found[1]), int(found[2] or 0), found[3]
    if hour > (12 if half else 24) or minute > 59:
        return []
    hours = [hour % 12 + 12 * (half == "p")] if half else [hour]
    if not half and hour <= 12 and found[1][0] != "0":
        hours.append(hour + 12)
    minutes = tuple([(each * 60 + minute) % _MINUTES_A_DAY for each in hours])
    start, end = found.span()
    return [Clock(passage, start, end, f":{minutes[0]}", minutes=minutes, has_zone=bool(found[4]))]
