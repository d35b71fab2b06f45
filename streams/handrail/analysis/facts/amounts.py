"""Reads an amount: its digits, sign, magnitude, unit, bound and period."""

import re
from functools import lru_cache

from handrail.analysis.facts.figures import Amount, Bound, Sense
from handrail.analysis.facts.passages import NO_LABEL, Label, Passage
from handrail.analysis.facts.terms import digits_of, stems_of
from handrail.analysis.lexicon import listed
from handrail.analysis.lexicon.numbers import (
    BOUNDS_AFTER,
    BOUNDS_BEFORE,
    MONEY_SCALES,
    NAME_LABELS,
    PERIODS,
    SCALES,
    SHORT_SCALES,
)
from handrail.analysis.lexicon.units import CURRENCY_SPELLINGS, MONEY_WORDS, UNITS
from handrail.analysis.text.folding import spaced

_PLAIN: tuple[Sense, ...] = (("", 1.0),)
_ALL_SCALES = SCALES | SHORT_SCALES
_CACHED_LABELS = 4_096


def _unit_table() -> dict[str, tuple[Sense, ...]]:
    table: dict[str, tuple[Sense, ...]] = {
        spelling: ((currency, 1.0),) for spelling, currency in CURRENCY_SPELLINGS.items()
    }
    for dimension, sizes in UNITS.items():
        for size, spellings in sizes.items():
            for spelling in listed(spellings):
                table[spelling] = (*table.get(spelling, ()), (dimension, float(size)))
    for spelling, scale in MONEY_SCALES.items():
        table[spelling] += (("", scale),)
    return table


UNIT_SENSES = _unit_table()


def _any_of(spellings: "dict[str, object] | list[str]") -> str:
    return "|".join(map(re.escape, sorted(spellings, key=lambda text: (-len(text), text))))


_NEXT_WORD = re.compile(r"[ -]?([a-z]+|[^\sa-z0-9])").match
_SUFFIXES = {
    match[1]
    for spelling in (*UNIT_SENSES, *_ALL_SCALES, *BOUNDS_AFTER, "/", "a", "an", "per", "each")
    if (match := _NEXT_WORD(spelling))
}
_SCALE = re.compile(rf"[ -]?({_any_of([*_ALL_SCALES, *MONEY_SCALES])})(?![a-z])(?: de\b)?").match
_UNIT = re.compile(rf"[ -]?({_any_of([*UNIT_SENSES])})(?![a-z'])").match
_PERIOD = re.compile(rf"(?: ?/ ?| (?:an?|per|each) )({_any_of([*PERIODS])})\b").match
_BOUND_AFTER = re.compile(rf" ?({_any_of([*BOUNDS_AFTER])})(?![a-z0-9$]| ?[0-9$€£])").match
_SIGN_BEFORE = re.compile(
    r"(?:(?<![a-z])[a-z]{1,3})?[$€£¥₹₩₽₺₪₦₱₴₫฿₿] ?-?$|\b[a-z]{2,3}\.? ?$"
).search
_BOUND_ENDINGS = {phrase.split()[-1] for phrase in BOUNDS_BEFORE}
_BEFORE_MINUS = frozenset(" \n\t([{:=|*,`~")


def readings_of(written: str) -> list[str]:
    """What the digits may mean, the likeliest first. "31.450" may be thousands or a decimal."""
    if written.isdigit():
        return [written]
    written = written.replace(" ", "").replace("'", "")
    whole, mark, last = written.rpartition("," if written.rfind(",") > written.rfind(".") else ".")
    grouped = written.replace(",", "").replace(".", "")
    if not mark or mark in whole:
        return [grouped]
    decimal = f"{whole.replace(',', '').replace('.', '') or 0}.{last}"
    if len(last) != 3 or not whole.isdigit() or len(whole) > 3 or whole[0] == "0":
        return [decimal]
    if mark == ".":
        return [decimal, grouped]
    return [grouped] if last[-1] == "0" else [grouped, decimal]


def read_amount(passage: Passage, start: int, end: int, readings: list[str]) -> Amount:
    """The amount whose number stands here, with all that is written around it."""
    text = passage.block.lowered
    units: tuple[Sense, ...] = ()
    scale, bound, period, is_negative = 1.0, Bound.NONE, "", False
    if start > passage.value_start:
        start, units, is_negative, bound = _read_prefix(passage, start)
    if end < passage.end and (word := _NEXT_WORD(text, end, passage.end)) and word[1] in _SUFFIXES:
        if found := _SCALE(text, end, passage.end):
            if found[1] in _ALL_SCALES:
                scale, end = _ALL_SCALES[found[1]], found.end()
            elif units:
                scale, end = MONEY_SCALES[found[1]], found.end()
        if not units and (found := _UNIT(text, end, passage.end)):
            units, end = UNIT_SENSES[found[1]], found.end()
            if units[0][0] == "EUR" and scale == 1:
                readings = sorted(readings, key=lambda reading: "." in reading)
        if found := _PERIOD(text, end, passage.end):
            period, end = PERIODS[found[1]], found.end()
        if found := _BOUND_AFTER(text, end, passage.end):
            bound = Bound(BOUNDS_AFTER[found[1]])
    if scale != 1 and text[start] == "$":
        readings = readings[:1]
    if is_negative:
        readings = ["-" + reading for reading in readings]
    senses = senses_of(readings, scale, units or _PLAIN)
    if passage.label is not NO_LABEL and scale == 1:
        senses = _under_label(passage.label, readings, units, senses)
    key, numeral = digits_of(readings[0].lstrip("-")), readings[0]
    return Amount(
        passage,
        start,
        end,
        key,
        numeral=numeral,
        scale=scale,
        senses=senses,
        bound=bound,
        period=period,
    )


def senses_of(readings: list[str], scale: float, units: tuple[Sense, ...]) -> tuple[Sense, ...]:
    return tuple(
        [
            ("celsius", (float(reading) - 32) / 1.8)
            if dimension == "fahrenheit"
            else (dimension, float(reading) * scale * size)
            for reading in readings
            for dimension, size in units
        ]
    )


def _read_prefix(passage: Passage, start: int) -> tuple[int, tuple[Sense, ...], bool, Bound]:
    text, first = passage.block.lowered, passage.start
    units: tuple[Sense, ...] = ()
    is_negative = False
    if sign := _SIGN_BEFORE(text, max(first, start - 6), start):
        spelling = sign[0].rstrip(" -.")
        at = sign.start() if spelling in CURRENCY_SPELLINGS else sign.start() + len(spelling) - 1
        if spelling not in CURRENCY_SPELLINGS:
            spelling = spelling[-1]
        if spelling in CURRENCY_SPELLINGS and spelling not in ("yen", "won"):
            units, is_negative, start = UNIT_SENSES[spelling][:1], sign[0][-1] == "-", at
    lead = text[start - 2] if start - 1 > first else " "
    if start > first and text[start - 1] == "-" and (lead in _BEFORE_MINUS or lead > "\x7f"):
        is_negative, start = True, start - 1
    words = text[max(first, start - 24) : start].replace("*", "").replace("(", " ").split()
    if words and words[-1] in _BOUND_ENDINGS:
        for phrase in (" ".join(words[-count:]) for count in (3, 2, 1)):
            if phrase in BOUNDS_BEFORE:
                return start, units, is_negative, Bound(BOUNDS_BEFORE[phrase])
    is_negative |= bool(words) and words[-1] == "negative"
    return start, units, is_negative, Bound.NONE


def _under_label(
    label: Label, readings: list[str], units: tuple[Sense, ...], senses: tuple[Sense, ...]
) -> tuple[Sense, ...]:
    if label.units and not units:
        senses = senses_of(readings, 1, label.units)
    if label.scale != 1 and senses[0][0] != "percent":
        return (*[(dimension, size * label.scale) for dimension, size in senses], *senses)
    return senses


_BRACKETED = re.compile(r"[(\[](?:in )?([^\w\s]?)\s?([a-z/]*)(?: ([a-z]+))?[)\]]|([%$€£])").search
_AMBIGUOUS_IN_A_KEY = listed("min second day days month year week times stone pound cup us")


@lru_cache(_CACHED_LABELS)
def label_of(name: str) -> Label:
    """Reads a key or a column's heading, such as "timeout ms" or "Sales ($m)"."""
    words = spaced(name).split()
    if not words:
        return NO_LABEL
    hints = [words[-1]] if len(words[-1]) > 1 or words[-1] == "s" else []
    if bracketed := _BRACKETED(name.lower()):
        hints = [hint for hint in bracketed.groups() if hint]
    elif "per" in words[1:]:
        hints = [words[words.index("per", 1) - 1]]
    elif words[-1] in _AMBIGUOUS_IN_A_KEY:
        hints = [word for word in words[-1:] if word == "days"]
    units: tuple[Sense, ...] = ()
    scale = 1.0
    for hint in hints:
        if hint in _ALL_SCALES or (units and hint in MONEY_SCALES):
            scale = _ALL_SCALES.get(hint) or MONEY_SCALES[hint]
        elif not units:
            units = UNIT_SENSES.get(hint, ())
    stems = stems_of(words)
    is_name = words[-1].removesuffix("s") in NAME_LABELS and not units
    return Label(" ".join(words), stems, units, scale, is_name, not MONEY_WORDS.isdisjoint(words))
