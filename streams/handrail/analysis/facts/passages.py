"""A passage is a sentence, a cell or a field. A scope is the record or section that holds it."""

import re
from typing import TYPE_CHECKING

from msgspec import Struct

from handrail.analysis.facts.terms import NO_TERMS, Terms, stems_of, with_axes
from handrail.analysis.lexicon.grammar import CLAUSE_OPENERS

if TYPE_CHECKING:
    from handrail.analysis.facts.blocks import Block
    from handrail.analysis.facts.figures import Figure

MAX_VALUE_WORDS = 5
"""A longer value is a text of its own, and no name for its record."""

CLAUSE_BREAK = re.compile(rf"[,;](?![0-9])|[()]| - | (?=(?:{'|'.join(sorted(CLAUSE_OPENERS))}) )")


class Label(Struct, frozen=True, gc=False, cache_hash=True):
    """A field's key or a cell's column, and what it says of the values under it."""

    text: str = ""
    stems: Terms = NO_TERMS
    units: tuple[tuple[str, float], ...] = ()
    scale: float = 1
    is_name: bool = False
    """Whether a number under it names something, as under `order_id`."""
    is_money: bool = False


NO_LABEL = Label()


class Section:
    __slots__ = ("_names", "_terms", "heading", "is_record", "members", "outer", "passages")

    def __init__(self, outer: "Section | None", heading: Terms, *, is_record: bool = False) -> None:
        self.outer, self.heading, self.is_record = outer, heading, is_record
        self.passages: list[Passage] = []
        self.members = 0
        """A bit for each passage of the block that lies in this scope, at any depth."""
        self._names: Terms | None = None
        self._terms: Terms | None = None

    @property
    def names(self) -> Terms:
        """What tells this scope from its siblings: its heading, IDs and short values."""
        if self._names is None:
            names = set(self.heading)
            for passage in self.passages:
                names |= passage.identifiers
                if self.is_record and len(passage.words) <= MAX_VALUE_WORDS and passage.is_wordy:
                    names |= passage.stems
            self._names = frozenset(names)
        return self._names

    @property
    def terms(self) -> Terms:
        if self._terms is None:
            self._terms = self.names | self.outer.terms if self.outer else self.names
        return self._terms


class Clause(Struct, frozen=True, eq=False):
    passage: "Passage"
    start: int
    end: int
    words: list[str]
    stems: Terms
    topic: Terms
    """The stems, with one term for both of two opposites."""


class Passage:
    """Offsets count in the folded text of its block."""

    __slots__ = (
        "_clauses",
        "block",
        "end",
        "figures",
        "identifiers",
        "is_code",
        "label",
        "scope",
        "start",
        "stems",
        "value_start",
        "words",
    )

    def __init__(self, block: "Block", start: int, end: int, scope: Section, label: Label) -> None:
        self.block, self.start, self.end, self.scope, self.label = block, start, end, scope, label
        self.value_start = start
        """Where the value starts, in a line such as "Total: $5"."""
        self.is_code = False
        self.words = block.spaced[start:end].split()
        self.stems = stems_of(self.words)
        self.figures: list[Figure] = []
        self.identifiers = NO_TERMS
        self._clauses: list[Clause] | None = None
        scope.passages.append(self)

    @property
    def text(self) -> str:
        return self.block.lowered[self.start : self.end]

    @property
    def value(self) -> str:
        return self.block.lowered[self.value_start : self.end].strip(" *_`.")

    @property
    def is_field(self) -> bool:
        """Whether it is a short value under a label."""
        return self.label is not NO_LABEL and self.value.count(" ") < MAX_VALUE_WORDS

    @property
    def is_wordy(self) -> bool:
        return bool(self.stems) and not self.figures

    @property
    def is_title(self) -> bool:
        """Whether it is a list item that only names what the lines under it describe."""
        is_bold = self.text.startswith("**") and self.text.endswith("**") and ":" not in self.text
        return is_bold and self.is_wordy and len(self.words) <= MAX_VALUE_WORDS

    @property
    def is_symbol(self) -> bool:
        """A name such as `refund_approved` states nothing."""
        return "_" in self.text and " " not in self.text

    @property
    def is_question(self) -> bool:
        return self.text.rstrip("*_)\"'` ").endswith(("?", "？"))

    @property
    def clauses(self) -> list[Clause]:
        if self._clauses is None:
            breaks = CLAUSE_BREAK.finditer(self.block.lowered, self.start, self.end)
            edges = [self.start, *[edge for found in breaks for edge in found.span()], self.end]
            self._clauses = [
                Clause(self, start, end, words, stems := stems_of(words), with_axes(stems))
                for start, end in zip(edges[::2], edges[1::2], strict=True)
                if (words := self.block.spaced[start:end].split())
            ]
        return self._clauses
