"""What stands beside a number: its currency, its unit and its period."""

import re
from decimal import Decimal

from handrail.analysis.lexicon import listed
from handrail.analysis.lexicon.numbers import MONEY_SCALES, PERIODS, SCALES, SHORT_SCALES
from handrail.analysis.lexicon.units import (
    CURRENCY_CODES,
    CURRENCY_FAMILIES,
    CURRENCY_NAMES,
    CURRENCY_SIGNS,
    UNITS,
)
from handrail.analysis.reading.words import any_of, words_of_name

Unit = tuple[tuple[str, Decimal], ...]
"""Each dimension that a spelling may have, with its size."""

ONE = Decimal(1)
BARE: Unit = (("", ONE),)
CODES = {code.lower(): code for code in CURRENCY_CODES}
MONEY = frozenset({"money", *CURRENCY_CODES, *CURRENCY_SIGNS.values(), *CURRENCY_NAMES.values()})


def _spellings() -> dict[str, Unit]:
    found: dict[str, Unit] = {}
    for name, currency in (CURRENCY_SIGNS | CURRENCY_NAMES | CODES).items():
        found[name] = ((currency, ONE),)
    for dimension, sizes in UNITS.items():
        for size, names in sizes.items():
            for name in listed(names):
                found[name] = (*found.get(name, ()), (dimension, Decimal(size)))
    return found


SPELLINGS = _spellings()
NEXT_WORD = re.compile(r"[ -]?([a-zµ]+[23]?(?![a-z0-9])|[a-z]+|[%°$€£¥¢₹₽])")
_PHRASES = [name for name in SPELLINGS if not re.fullmatch(r"[a-zµ]+[23]?|.", name)]
_PHRASE_OPENERS = frozenset(opener[1] for name in _PHRASES if (opener := NEXT_WORD.match(name)))
_PHRASE = re.compile(any_of(_PHRASES).replace(r"\ ", "[ -]") + r"(?![a-z])")
_PREFIX = re.compile(rf"(?:(?<![a-z])({any_of({*CURRENCY_SIGNS, *CODES})})|([$€£¥])) ?$")
PREFIX_ENDS = frozenset({name[-1] for name in CURRENCY_SIGNS if not name[-1].isalpha()} - {"."})
PREFIX_WORDS = frozenset({*CODES, "rs", "rs."})
_PERIOD = re.compile(
    rf"(?: [a-z]+| per [a-z]+|/[a-z]+)??(?:(?: ?/ ?| per | an? | each | every )({any_of(PERIODS)})"
    r"| (hourly|daily|weekly|monthly|yearly|annually))\b(?! (?:ago|earlier|later|after|before|-))"
)
PERIOD_WORDS = frozenset(PERIODS)
_HEADING_SIGN = re.compile(r"[%$€£¥₹]")
_HEADING_SCALE = re.compile(r"[$€£¥ (](k|m|mm|bn|b)\)?$")
_NOT_IN_HEADINGS = listed("min day month year hour second x times stone pc point pound")


def currency_before(text: str, end: int) -> tuple[int, Unit] | None:
    if end > 1 and text[end - 2] == " " and text[end - 1] in PREFIX_ENDS:
        return end - 1, SPELLINGS[text[end - 1]]
    match = _PREFIX.search(text, max(0, end - 7), end)
    return (match.start(), SPELLINGS[match[1] or match[2]]) if match else None


def unit_at(text: str, word: re.Match[str]) -> tuple[int, Unit] | None:
    """The unit that starts with this match of `NEXT_WORD`, and where it ends."""
    if word[1] == "%" and not text.startswith(" p", word.end()):
        return word.end(), SPELLINGS["%"]
    if word[1] in _PHRASE_OPENERS and (phrase := _PHRASE.match(text, word.start(1))):
        spelling = phrase[0].replace("-", " ")
        return phrase.end(), SPELLINGS[spelling]
    unit = SPELLINGS.get(word[1])
    return (word.end(), unit) if unit else None


def unit_follows(text: str, start: int) -> bool:
    word = NEXT_WORD.match(text, start)
    return bool(word and len(word[1]) > 1 and unit_at(text, word))


def period_at(text: str, start: int) -> str:
    match = _PERIOD.match(text, start)
    return PERIODS[match[1] or match[2]] if match else ""


def unit_of_heading(heading: str) -> tuple[Unit, int]:
    """The unit and scale of the bare numbers under a heading like "Sales ($m)" or `timeout_ms`."""
    words = words_of_name(heading)
    sign = _HEADING_SIGN.search(heading)
    named = [w for w in words[-2:] if len(w) > 1 and w in SPELLINGS and w not in _NOT_IN_HEADINGS]
    if "per" in words[-2:]:
        named = []
    unit = SPELLINGS[sign[0]] if sign else SPELLINGS[named[-1]] if named else BARE
    scale = next((SHORT_SCALES[w] for w in words if w.endswith("s") and w in SHORT_SCALES), 1)
    scale = next((SCALES[w] for w in words[1:] if w in SCALES), scale)
    if unit[0][0] in MONEY and (short := _HEADING_SCALE.search(heading.lower())):
        scale = (SHORT_SCALES | MONEY_SCALES)[short[1]]
    return unit, scale


def same_dimension(one: str, other: str) -> bool:
    if one == other:
        return True
    if one == "money" or other == "money":
        return one in MONEY and other in MONEY
    return other in CURRENCY_FAMILIES.get(one, ()) or one in CURRENCY_FAMILIES.get(other, ())
