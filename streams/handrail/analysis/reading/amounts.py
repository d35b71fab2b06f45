"""Amounts: a number with its sign, magnitude, unit and bound."""

import re
from decimal import Decimal

from handrail.analysis.lexicon import numbers
from handrail.analysis.lexicon.numbers import BOUNDS_AFTER, BOUNDS_BEFORE, MONEY_SCALES
from handrail.analysis.reading import units
from handrail.analysis.reading.figures import Figure, Form, Role, Sense, key_of
from handrail.analysis.reading.identifiers import read_code
from handrail.analysis.reading.numerals import read_numeral
from handrail.analysis.reading.spelled import Spelled, read_spelled
from handrail.analysis.reading.units import BARE, NEXT_WORD, ONE, Unit
from handrail.analysis.reading.words import any_of

_CODE_GOES_ON = re.compile(r"[a-z_]|\.\d|-\d++-\d|-[a-z]++\d", re.ASCII)
_SUFFIXES = frozenset({"st", "nd", "rd", "th"})
_SCALES = numbers.SCALES | numbers.SHORT_SCALES
_BOUND_ENDS = frozenset(phrase.split()[-1] for phrase in BOUNDS_BEFORE)
_BOUND_AFTER = re.compile(rf" ?({any_of(BOUNDS_AFTER)})(?![a-z0-9]| ?[0-9$])")
_BOUND_OPENINGS = ("+", "-", " or ", " and ")
_HALF_OF_UNIT = re.compile(r"(?: of)? an?(?= )")
_AND_A_HALF = re.compile(r" and a half\b")
_LETTERS = frozenset("abcdefghijklmnopqrstuvwxyz_")
_BEFORE_SIGN = frozenset(" \t([{:=,|~*\"'`<>")
_RUNS_ON = re.compile(r"(?<=[a-z])[0-9]")
_COMPOUND_REST = re.compile(r"(?:[0-9]{1,2}(?:\.[0-9]++)?(?:h|min|m|s|in))++(?![a-z0-9])")
_DECADE = re.compile(r"(?:\b(?:1[5-9]|20)\d|'\d|\b(?:the|his|her|their) \d)0$", re.ASCII)
_NO_CODES = ("mid-", "pre-", "post-", "to-", "and-")
_FIRST_YEAR, _LAST_YEAR = 1800, 2100
_CASUAL_COUNT = 10
_PERCENT: Unit = (("percent", ONE),)


class AmountReader:
    """Reads the amounts of one passage. `text` is in lower case, without dates and addresses."""

    __slots__ = ("periods", "scale", "text", "unit")

    def __init__(self, text: str, periods: bool, unit: Unit, scale: int) -> None:
        self.text = text
        self.periods = periods
        """Whether any word of the passage names a period."""
        self.unit = unit
        self.scale = scale
        """What a heading says of bare numbers."""

    def at_digit(self, start: int, floor: int) -> list[Figure]:
        """What stands at this digit. Nothing before `floor` is free to take."""
        text = self.text
        if start > floor and self._inside_code(start):
            return read_code(text, start, floor)
        figure = read_numeral(text, start)
        if figure is None:
            return read_code(text, start, start)
        first, end = figure.start, figure.end
        if text[end : end + 2] in _SUFFIXES and text[end + 2 : end + 3] not in _LETTERS:
            figure.end, figure.role = end + 2, Role.ORDINAL
            return [measured(figure, BARE)]
        label = self._dress(figure, floor)
        if (figure.start, figure.end) == (first, end):
            if _CODE_GOES_ON.match(text, end) or (figure.step and label in numbers.VERSION_LABELS):
                return read_code(text, start, start)
            if text[first:end].isdigit():
                figure.role = _role_of_bare(text, figure, label)
        elif (
            figure.end > end and _RUNS_ON.match(text, figure.end) and not self._is_compound(figure)
        ):
            return read_code(text, start, start)
        return [figure]

    def _is_compound(self, figure: Figure) -> bool:
        """Whether "1h" goes on as "1h30m" or "160x80" does, and not as the hash "1d30f"."""
        if self.text[figure.end - 1] == "x" and figure.face:
            return True
        after = _COMPOUND_REST.match(self.text, figure.end)
        return bool(after) and figure.senses[-1].dimension in ("time", "length")

    def at_word(self, start: int, floor: int) -> list[Figure]:
        spelled = read_spelled(self.text, start)
        if spelled is None:
            return []
        figure = Figure(Form.AMOUNT, start, spelled.end, face=spelled.value)
        if spelled.ordinal:
            figure.role, figure.shape = Role.ORDINAL, "spelled"
            return [measured(figure, BARE)]
        if spelled.fraction:
            return [self._fraction(figure, spelled, floor)]
        figure.scaled = spelled.value >= 1000 and not spelled.value % 100
        label = self._dress(figure, floor)
        if figure.end == spelled.end and spelled.value <= _CASUAL_COUNT:
            figure.role = Role.LABEL if label in numbers.PART_LABELS else Role.CASUAL
        elif spelled.value == 1 and figure.senses[0].dimension == "time":
            figure.role = Role.CASUAL
        return [figure]

    def _fraction(self, figure: Figure, spelled: Spelled, floor: int) -> Figure:
        article = _HALF_OF_UNIT.match(self.text, spelled.end)
        end = article.end() if article else spelled.end
        if units.unit_follows(self.text, end):
            figure.end = end
            self._dress(figure, floor)
            figure.role = Role.CASUAL
            return figure
        self._dress(figure, floor)
        figure.face *= 100
        figure.bound = figure.bound or "about"
        figure.shape = "fraction"
        figure.role = Role.CASUAL
        return measured(figure, _PERCENT)

    def _inside_code(self, start: int) -> bool:
        text = self.text
        if text[start - 1] in _LETTERS:
            return not units.currency_before(text, start)
        hyphenated = text[start - 1] == "-" and text[start - 2 : start - 1] in _LETTERS
        return hyphenated and not text.endswith(_NO_CODES, 0, start)

    def _dress(self, figure: Figure, floor: int) -> str:
        """Adds what stands on either side of the number. Returns the word before it."""
        text, start = self.text, figure.start
        negative = start > floor and self._minus_at(start - 1, floor)
        start -= negative
        before = text[max(floor, start - 24) : start].split()
        label = before[-1] if before else ""
        currency = None
        marked = label[-1:] in units.PREFIX_ENDS or label.lstrip("(") in units.PREFIX_WORDS
        if marked and (found := units.currency_before(text, start)) and found[0] >= floor:
            start, currency = found
            if start > floor and self._minus_at(start - 1, floor):
                negative, start = True, start - 1
            before = text[max(floor, start - 24) : start].split()
            label = before[-1] if before else ""
        if label in ("minus", "negative") and not floor:
            negative, start = True, text.rindex(label, 0, start)
        figure.start = start
        if negative:
            figure.face = -figure.face
        if label.lstrip("(") in _BOUND_ENDS:
            before[-1] = label.lstrip("(")
            phrases = (" ".join(before[-count:]) for count in (3, 2, 1))
            figure.bound = next((BOUNDS_BEFORE[p] for p in phrases if p in BOUNDS_BEFORE), "")
        self._read_unit(figure, currency)
        if text.startswith(_BOUND_OPENINGS, figure.end) and (
            after := _BOUND_AFTER.match(text, figure.end)
        ):
            figure.bound = BOUNDS_AFTER[after[1]]
        if self.periods:
            figure.period = units.period_at(text, figure.end)
            if figure.period == "week" and text.endswith("days", 0, figure.end):
                figure.role = Role.CASUAL
        return label

    def _minus_at(self, place: int, floor: int) -> bool:
        text = self.text
        if text[place] != "-":
            return False
        if floor and not text[floor:place].strip():
            return False
        return place == 0 or text[place - 1] in _BEFORE_SIGN or text[place - 1] in units.PREFIX_ENDS

    def _read_unit(self, figure: Figure, currency: Unit | None) -> None:
        text = self.text
        word = NEXT_WORD.match(text, figure.end)
        if word and word[1] == "and" and (half := _AND_A_HALF.match(text, figure.end)):
            figure.face, figure.end = figure.face + Decimal("0.5"), half.end()
            word = NEXT_WORD.match(text, figure.end)
        unit, or_scale = currency, 0
        if word:
            scale = _SCALES.get(word[1])
            if word[1] in MONEY_SCALES:
                or_scale = MONEY_SCALES[word[1]] if word[1] in "mb" else 0
                after = NEXT_WORD.match(text, word.end())
                if currency or (after and (after[1] in units.CODES or after[1] in "€$£")):
                    scale = MONEY_SCALES[word[1]]
            if scale:
                rescale(figure, scale)
                figure.end, or_scale = word.end(), 0
                word = NEXT_WORD.match(text, figure.end)
        if word and (found := units.unit_at(text, word)) and self._is_unit(word, found, currency):
            figure.end, unit = found
        else:
            or_scale = 0
        if unit is None and not figure.scaled and self.scale > 1:
            rescale(figure, self.scale)
        measured(figure, unit or self.unit)
        if or_scale and word and figure.end == word.end():
            figure.senses = (Sense("", figure.face * or_scale, Decimal(or_scale)), *figure.senses)
            figure.keys += (key_of(figure.face * or_scale),)

    def _is_unit(self, word: re.Match[str], found: tuple[int, Unit], currency: Unit | None) -> bool:
        end, unit = found
        if unit[0][0] in units.MONEY and self.text[end : end + 2].strip()[:1].isdigit():
            return word[1] not in units.PREFIX_ENDS and word[1] not in units.CODES
        if currency:
            return units.same_dimension(currency[0][0], unit[0][0]) and unit[0][1] == 1
        if end - word.start(1) == 1 and word[1] in _LETTERS:
            # "the 1990s" is no duration, and "5 p" or "3 x" rarely a unit.
            if word[1] == "s" and self.text.endswith("0", 0, word.start()):
                return not _DECADE.search(self.text, max(0, word.start() - 9), word.start())
            return word.start(1) == word.start() or word[1] in "gmslhcfvw"
        return True


def _role_of_bare(text: str, figure: Figure, label: str) -> Role:
    """Tells labels, names and years from the counts that look like them."""
    closer = text[figure.end : figure.end + 1]
    word = label.lstrip("([*").rstrip(".:#")
    is_cited = label.endswith(("[", "[^")) and closer == "]"
    if figure.face < 100 and (is_cited or (word in numbers.PART_LABELS and label[-1] not in ":.")):
        return Role.LABEL
    if figure.face < 10 and closer == ")" and label[-1:] in ("(", "", ":"):
        return Role.CASUAL
    if (after := NEXT_WORD.match(text, figure.end)) and after[1] in numbers.TEXT_MEASURES:
        return Role.CASUAL
    if label.endswith("#") or word in numbers.NAME_LABELS:
        return Role.NAME
    return (
        Role.YEAR
        if _FIRST_YEAR <= figure.face <= _LAST_YEAR and not figure.senses[0].dimension
        else Role.STATED
    )


def rescale(figure: Figure, scale: int) -> None:
    figure.face *= scale
    figure.step = figure.step and figure.step * scale
    figure.scaled = True


def measured(figure: Figure, unit: Unit) -> Figure:
    face = figure.face
    if len(unit) == 1 and unit[0][1] == 1 and unit[0][0] != "fahrenheit":
        figure.senses, figure.keys = (Sense(unit[0][0], face, ONE),), (key_of(face),)
        return figure
    figure.senses = tuple(
        Sense("celsius", (face - 32) * 5 / 9, Decimal(5) / 9)
        if dimension == "fahrenheit"
        else Sense(dimension, face * size, size)
        for dimension, size in unit
    )
    figure.keys = (key_of(face), *(key_of(sense.value) for sense in figure.senses))
    return figure
