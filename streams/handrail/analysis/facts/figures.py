"""The typed facts that a passage states: amounts, identifiers, dates and times of day."""

from enum import Enum
from itertools import pairwise

from msgspec import Struct

from handrail.analysis.facts.passages import CLAUSE_BREAK, Passage
from handrail.analysis.facts.terms import Terms, stem_of, stems_of
from handrail.analysis.lexicon.units import CURRENCIES

Sense = tuple[str, float]
"""A dimension or a currency, and a size in its base unit. A plain number's dimension is ""."""

_LARGEST_COUNT = 20
_ELLIPSIS_WORDS = 2
NAME_MARK = "#"
"""Starts the term of an identifier or a year."""


class Bound(Enum):
    NONE = ""
    ABOUT = "about"
    ABOVE = "above"
    BELOW = "below"
    EXACTLY = "exactly"
    RANGE = "range"


class Figure(Struct, eq=False):
    passage: Passage
    start: int
    end: int
    key: str
    """What equal figures are likely to share, for looking one up."""
    is_implied: bool = False
    """It is a second reading of some text. It may support a claim, but is never one itself."""
    _subject: Terms | None = None

    @property
    def text(self) -> str:
        return self.passage.block.lowered[self.start : self.end]

    @property
    def subject(self) -> Terms:
        """What it is said of: its label, its record's names, and its own part of the sentence."""
        if self._subject is None:
            self._subject = _subject_of(self)
        return self._subject

    @property
    def context(self) -> Terms:
        return self.subject | self.passage.stems | self.passage.scope.terms


class Amount(Figure, eq=False, kw_only=True):
    numeral: str
    """The likeliest reading of its digits, signed, with a decimal point and no grouping."""
    scale: float = 1
    """What "k" or "million" multiplies the numeral by."""
    senses: tuple[Sense, ...] = ()
    """Every reading, the likeliest first: "5m" is metres, minutes or millions."""
    bound: Bound = Bound.NONE
    period: str = ""

    @property
    def face(self) -> float:
        return float(self.numeral) * self.scale

    @property
    def dimension(self) -> str:
        return self.senses[0][0]

    @property
    def size(self) -> float:
        return abs(self.senses[0][1])

    @property
    def is_money(self) -> bool:
        dimension = self.senses[0][0]
        return dimension in CURRENCIES or (not dimension and self.is_under_money_key)

    @property
    def is_under_money_key(self) -> bool:
        passage = self.passage
        is_value = self.start == passage.value_start and self.end >= passage.end - 1
        return is_value and passage.label.is_money

    @property
    def may_be_money(self) -> bool:
        """A field's plain number may be a sum, unless it is a small count."""
        size = abs(self.senses[0][1])
        is_count = size <= _LARGEST_COUNT and self.numeral.isdigit()
        return not self.senses[0][0] and self.passage.is_field and not is_count


class Identifier(Figure, eq=False):
    """Its key is its letters and digits in lower case. It is never rounded or added up."""


class Day(Figure, eq=False, kw_only=True):
    readings: tuple[tuple[int, int, int], ...] = ((0, 0, 0),)
    """Year, month and day, with 0 for what is not given. 3/4/2025 has two readings."""
    weekday: int = 0
    quarter: int = 0


class Clock(Figure, eq=False, kw_only=True):
    minutes: tuple[int, ...]
    """Since midnight. "9:30" may be morning or evening."""
    has_zone: bool = False


def _subject_of(figure: Figure) -> Terms:
    passage = figure.passage
    terms = (
        passage.label.stems | passage.scope.names
        if passage.scope.is_record
        else passage.label.stems
    )
    if figure.start == passage.start and figure.end == passage.end:
        return terms
    title = passage.scope.passages[0]
    if passage.is_field and title is not passage and title.is_title:
        terms |= title.stems
    spaced, start, end = passage.block.spaced, passage.start, passage.end
    peers = [f for f in passage.figures if type(f) is type(figure) and not f.is_implied]
    for before, after in pairwise(peers):
        if cut := _last_break(passage.block.lowered, before.end, after.start):
            if cut <= figure.start:
                start = cut
            elif end == passage.end:
                end = cut
    leading, trailing = spaced[start : figure.start].split(), spaced[figure.end : end].split()
    own = stems_of(leading + trailing)
    if start > passage.start and len(own) <= _ELLIPSIS_WORDS:
        # In "Rivera won 52%, Chen 41%", Chen takes the words that Rivera does not.
        first = list(filter(None, map(stem_of, spaced[passage.start : peers[0].start].split())))
        shared = first[len(stems_of(leading)) :]
        own = own.union(shared, () if stems_of(trailing) else peers[0].subject.difference(first))
    if len(peers) > 1 and leading and leading[-1] in ("from", "to"):
        own |= {f"<{leading[-1]}"}
    if passage.identifiers:
        named = (f for f in passage.figures if start <= f.start < end and f is not figure)
        own = frozenset([term for term in own if term[0] != NAME_MARK])
        own |= passage.identifiers.intersection([NAME_MARK + other.key for other in named])
    return terms | own


def _last_break(text: str, start: int, end: int) -> int:
    return max([found.start() for found in CLAUSE_BREAK.finditer(text, start, end)], default=0)
