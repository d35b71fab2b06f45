"""A passage: one sentence, list item, table cell or JSON value."""

from msgspec import Struct

from handrail.analysis.lexicon.meaning import TRUTHS
from handrail.analysis.reading.clauses import Clause, clauses_of
from handrail.analysis.reading.figures import Figure
from handrail.analysis.reading.folding import Folded, lowered
from handrail.analysis.reading.scanning import read_figures
from handrail.analysis.reading.units import BARE, Unit
from handrail.analysis.reading.words import NO_STEMS, Stems, stem, stems_of, words_of, words_of_name
from handrail.core.documents import Document
from handrail.core.findings import Span

PASSAGE_CHARACTERS = 1_000
QUOTE_CHARACTERS = 300


class Setting(Struct, frozen=True, gc=False):
    """What a passage's place in its document says about it."""

    name: str = ""
    """A value's key or its column's heading."""
    named: Stems = NO_STEMS
    """The stems of `name`."""
    around: Stems = NO_STEMS
    """The stems of its row's label, of its record's names and of the headings above it."""
    lead: str = ""
    """The line that introduces a list, in lower case."""
    unit: Unit = BARE
    scale: int = 1
    record: int = -1
    """Where its row or its object starts."""
    opening: int = -1
    """Where a quotation of it starts, if that is before the value."""
    row: str = ""
    """The label of a cell's row."""

    @property
    def namings(self) -> list[list[str]]:
        """The ways in which a sentence might name the key: "take out" or "takeout"."""
        words = words_of_name(self.name)
        content = [word for word in words if stem(word)][-2:]
        ways = [content, ["".join(words[-2:])], words[-2:] if not stem("".join(words[-1:])) else []]
        return [way for way in ways if any(way)]


PROSE = Setting()


class Original(Struct, frozen=True):
    document: Document
    folded: Folded


class Passage:
    __slots__ = (
        "_clauses",
        "_figures",
        "cased",
        "cues",
        "original",
        "poles",
        "setting",
        "start",
        "stems",
        "text",
        "words",
    )

    def __init__(self, original: Original, start: int, cased: str, setting: Setting) -> None:
        self.original = original
        self.start = start
        self.cased = cased
        self.text = cased.lower() if cased.isascii() else lowered(cased)
        self.setting = setting
        self.words = words_of(self.text)
        self.stems = stems_of(self.words)
        if setting is not PROSE:
            self.stems = self.stems.union(setting.named, setting.around)
        self.cues: frozenset[str] | None = None
        """Its words that wake a rule, once the schedule has looked."""
        self.poles: frozenset[tuple[int | str, bool]] | None = None
        """Its words that have opposites, once a rule has looked."""
        self._figures: list[Figure] | None = None
        self._clauses: list[Clause] | None = None

    @property
    def figures(self) -> list[Figure]:
        if self._figures is None:
            unit, scale = self.setting.unit, self.setting.scale
            self._figures = read_figures(self.text, self.cased, self.words, unit, scale)
        return self._figures

    @property
    def clauses(self) -> list[Clause]:
        if self._clauses is None:
            self._clauses = clauses_of(self.text)
        return self._clauses

    @property
    def truth(self) -> bool | None:
        """The value of a field that says yes or no."""
        if not self.setting.name or not self.words:
            return None
        is_value = len(self.words) == 1 or self.setting.record == self.start
        return TRUTHS.get(self.words[-1]) if is_value else None

    @property
    def entire(self) -> Clause:
        """The passage, taken as one clause."""
        return Clause(0, len(self.text), self.words, self.stems)

    def span(self, start: int, end: int) -> Span:
        """A quotation of the original text, for these offsets in the passage."""
        document, folded = self.original.document, self.original.folded
        first = folded.origin(self.start + start)
        last = min(max(folded.origin(self.start + end), first + 1), first + QUOTE_CHARACTERS)
        return Span(document.event_id, first, last, document.text[first:last])

    def whole(self, clause: Clause | None = None) -> Span:
        """A quotation of the passage, or of this clause if the passage is too long to quote."""
        if clause and len(self.text) > QUOTE_CHARACTERS:
            return self.span(clause.start, clause.end)
        opening = self.setting.opening - self.start
        near = self.setting.opening >= 0 and len(self.text) - opening <= QUOTE_CHARACTERS
        return self.span(opening if near else 0, len(self.text))
