"""Numbers in words: "forty-two", "two and a half million", "a third of"."""

import re
from decimal import Decimal

from msgspec import Struct

from handrail.analysis.lexicon.numbers import CARDINALS, DENOMINATORS, ORDINALS, SCALES

OPENERS = frozenset({*CARDINALS, *ORDINALS, *SCALES, "half", "quarter"})

_NEXT = re.compile(r"(?:,? and (?:a )?|[ -]an? |,? |-)?([a-z]+)\b")
_OF = re.compile(r" (?:of|the|their|its|his|her)\b")
_LONGEST = 30


class Spelled(Struct, frozen=True, gc=False):
    end: int
    value: Decimal
    ordinal: bool = False
    fraction: bool = False


def read_spelled(text: str, start: int) -> Spelled | None:
    """The number whose first word, one of `OPENERS`, stands here."""
    total = group = Decimal(0)
    # What is added next must be less than `room`, and the next large scale less than `ceiling`.
    room, ceiling, end = 1000, 10**15, start
    for _ in range(_LONGEST):
        if not (match := _NEXT.match(text, end)):
            break
        word, gap, first = match[1], text[end : match.start(1)], end == start
        if word in DENOMINATORS and (part := _part(text, match, group, gap, first)):
            if first or "and" not in gap:
                return _scaled(text, match.end(), part)
            group, room = group + part, 0
        elif (
            gap.endswith(("a ", "an "))
            or (gap.strip(" -") and room < 100)
            or ("," in gap and group)
        ):
            break
        elif word in CARDINALS and CARDINALS[word] < room and (first or CARDINALS[word]):
            if "and" in gap and _scale_follows(text, match.end(), ceiling, group):
                break
            group += CARDINALS[word]
            room = 10 if CARDINALS[word] >= 20 else 0
        elif (
            word in ORDINALS and ORDINALS[word] < room and (first or word != "second" or gap == "-")
        ):
            return Spelled(match.end(), total + group + ORDINALS[word], ordinal=True)
        elif word == "point" and gap == " " and (decimals := _decimals(text, match.end())):
            end, group, room = decimals.end, group + decimals.value, 0
            continue
        elif word in SCALES and gap in ("", " ", "-") and SCALES[word] < ceiling:
            if SCALES[word] <= 100:
                group, room = (group or Decimal(1)) * SCALES[word], 100 * (word == "hundred")
            else:
                ceiling, room = SCALES[word], 1000
                total, group = total + (group or Decimal(1)) * ceiling, Decimal(0)
        else:
            break
        end = match.end()
    return Spelled(end, total + group) if end > start else None


def _part(text: str, match: re.Match[str], count: Decimal, gap: str, first: bool) -> Decimal | None:
    """The fraction that ends in this word, unless the word is a rank or a quarter of a year."""
    word = match[1]
    if gap.endswith("and a "):
        return Decimal(1) / DENOMINATORS[word]
    of = _OF.match(text, match.end())
    if first:
        led = text.endswith(" a ", 0, match.start()) or text[: match.start()] == "a "
        return Decimal(1) / DENOMINATORS[word] if word == "half" or (led and of) else None
    agrees = (count > 1) == word.endswith("s") and 0 < count < DENOMINATORS[word]
    if agrees and gap in (" ", "-") and (of or gap == "-" or "quarter" not in word):
        return count / DENOMINATORS[word]
    return None


def _scaled(text: str, end: int, part: Decimal) -> Spelled:
    """Reads on through "half a million" and "a quarter of a billion"."""
    after = _NEXT.match(text, end + 3 * text.startswith(" of ", end))
    if after and after[1] in SCALES:
        return Spelled(after.end(), part * SCALES[after[1]])
    return Spelled(end, part, fraction=True)


def _scale_follows(text: str, end: int, ceiling: int, group: Decimal) -> bool:
    """Whether "and" joins two numbers, as in "two hundred and three hundred"."""
    after = _NEXT.match(text, end)
    scale = SCALES.get(after[1], 0) if after else 0
    return scale >= ceiling or (scale == 100 and group > 0)


def _decimals(text: str, end: int) -> Spelled | None:
    digits = ""
    while (
        len(digits) < 9 and (match := _NEXT.match(text, end)) and CARDINALS.get(match[1], 10) < 10
    ):
        digits, end = digits + str(CARDINALS[match[1]]), match.end()
    return Spelled(end, Decimal(f"0.{digits}")) if digits else None
