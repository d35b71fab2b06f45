"""Finds every figure of a passage. Each reader runs only if a cheap test says that it may match."""

import re
from decimal import Decimal
from operator import attrgetter

from handrail.analysis.lexicon import calendar
from handrail.analysis.lexicon.numbers import IMPLIED_COUNTS
from handrail.analysis.reading import dates, identifiers, units
from handrail.analysis.reading.amounts import AmountReader, measured
from handrail.analysis.reading.figures import Figure, Form, Role, blanked
from handrail.analysis.reading.pairs import joined
from handrail.analysis.reading.spelled import OPENERS
from handrail.analysis.reading.words import any_of

_DIGIT = re.compile(r"[0-9]").search
_PUNCTUATED_DIGITS = re.compile(r"[0-9](?:[-/.: ][0-9]| ?[ap]\.?m| o'c)").search
_MONTH_WORDS = frozenset(calendar.MONTHS)
_DAY_WORDS = frozenset({*calendar.WEEKDAYS, *calendar.DAY_GROUPS})
_TIME_WORDS = frozenset(calendar.NAMED_TIMES)
_SPANS = frozenset(
    {"minute", "hour", "day", "week", "fortnight", "month", "year", "decade", "century"}
)
_ONE_SPAN = re.compile(rf"\b(?:an?|last|past|next|per|every) ({any_of(_SPANS)})\b")
_LOOSE_WORDS = _SPANS | frozenset(IMPLIED_COUNTS)
_CUES = _MONTH_WORDS | _DAY_WORDS | _TIME_WORDS | OPENERS | _LOOSE_WORDS
_START = attrgetter("start")


def read_figures(
    text: str, cased: str, words: list[str], unit: units.Unit, scale: int
) -> list[Figure]:
    """The figures of `text`, which is `cased` in lower case, in their order."""
    cues = _CUES.intersection(words)
    digit = _DIGIT(text)
    figures: list[Figure] = []
    if identifiers.MAY_HOLD_ADDRESS(text):
        text = _take(figures, text, identifiers.read_addresses(text))
    if not digit and not cues:
        return figures
    if digit and _PUNCTUATED_DIGITS(text, digit.start()):
        if dates.MAY_HOLD_DATE(text):
            text = _take(figures, text, dates.read_numeric_dates(text))
        if identifiers.MAY_HOLD_TELEPHONE(text):
            text = _take(figures, text, identifiers.read_telephones(text))
        if dates.MAY_HOLD_TIME(text):
            cues |= _TIME_WORDS
    if cues:
        if not cues.isdisjoint(_TIME_WORDS):
            text = _take(figures, text, dates.read_times(text))
        if months := cues & _MONTH_WORDS:
            places = _places(text, months)[::-1]
            text = _take(figures, text, dates.read_named_dates(text, cased, places))
        if days := cues & _DAY_WORDS:
            first = max(0, min(map(text.find, days)))
            text = _take(figures, text, dates.read_weekdays(text, cased, first))
        if "quarter" in cues:
            text = _take(figures, text, dates.read_quarters(text))
    if figures and digit:
        digit = _DIGIT(text)
    openers = cues & OPENERS
    if digit or openers:
        reader = AmountReader(text, not units.PERIOD_WORDS.isdisjoint(words), unit, scale)
        figures += _amounts(reader, digit, _places(text, openers) if openers else [])
    if not cues.isdisjoint(_LOOSE_WORDS):
        figures += _loose(text, cues, figures)
    if len(figures) > 1:
        figures.sort(key=_START)
    return figures


def _take(figures: list[Figure], text: str, found: list[Figure]) -> str:
    figures += found
    return blanked(text, found)


def _amounts(reader: AmountReader, digit: re.Match[str] | None, words: list[int]) -> list[Figure]:
    """Reads from left to right, at each digit and at each of these places, which run backwards."""
    text = reader.text
    figures: list[Figure] = []
    floor = 0
    while digit or words:
        if words and (not digit or words[-1] < digit.start()):
            place = words.pop()
            found = reader.at_word(place, floor) if place >= floor else []
        else:
            assert digit is not None
            found = reader.at_digit(digit.start(), floor)
        if found:
            figures += found
            floor = found[0].end
            if digit and digit.start() < floor:
                digit = _DIGIT(text, floor)
    return joined(text, figures) if len(figures) > 1 else figures


def _places(text: str, words: frozenset[str]) -> list[int]:
    places = []
    for word in words:
        start = text.find(word)
        while start >= 0:
            end = start + len(word)
            if not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()):
                places.append(start)
            start = text.find(word, end)
    return sorted(places, reverse=True)


def _loose(text: str, cues: frozenset[str], figures_before: list[Figure]) -> list[Figure]:
    figures = [
        identifiers.implied(Decimal(IMPLIED_COUNTS[word]), start, start + len(word))
        for word in sorted(cues.intersection(IMPLIED_COUNTS))
        if (start := text.find(word)) >= 0
    ]
    for figure in figures:
        figure.shape = "multiple" if figure.face > 1 else ""
    if not cues.isdisjoint(_SPANS):
        for match in _ONE_SPAN.finditer(text):
            span = Figure(Form.AMOUNT, *match.span(), role=Role.IMPLIED, face=units.ONE)
            # In "$9 a month" and "half an hour" it belongs to the figure before it.
            is_free = all(
                not f.period and not f.start <= span.start < f.end for f in figures_before
            )
            if match[0].startswith("a") and is_free:
                span.role, span.shape = Role.CASUAL, "span"
            figures.append(measured(span, units.SPELLINGS[match[1]]))
    return figures
