"""A block is a stretch of one document, small enough to read whole when it is first needed.

Its terms are cheap to find, and say whether it is worth reading. Most of a long result never is.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import filterfalse, islice, pairwise

from handrail.analysis.facts.amounts import UNIT_SENSES
from handrail.analysis.facts.extraction import extract
from handrail.analysis.facts.figures import NAME_MARK, Amount, Clock, Day, Figure, Identifier
from handrail.analysis.facts.layout import Layout, delimiter_of
from handrail.analysis.facts.passages import NO_LABEL, Passage, Section
from handrail.analysis.facts.terms import (
    NO_TERMS,
    POLES,
    Terms,
    numeral_terms,
    stems_in,
    stems_of,
    with_axes,
)
from handrail.analysis.facts.totals import Column, columns_of
from handrail.analysis.lexicon.grammar import ENGLISH_WORDS
from handrail.analysis.lexicon.units import CURRENCIES, NO_MINOR_UNIT
from handrail.analysis.text.folding import Folded, lowered, spaced
from handrail.analysis.text.records import name_in_words

BLOCK_CHARACTERS = 8_000
_SHARED_BLOCKS = 32
_HEADER_LINES = 10
_CUTS = (r"\n\n", r"\}\s*,\s*(?=\{)", r"\n", r"\\n", r"\},\s*", r"\. ", r"[ ,]")
_LAST_CUT = [re.compile(rf"(?s:.*){cut}").match for cut in _CUTS]
_ASKED_CHARACTERS = 500
_LISTED = 100
_COUNTS = 6
_RUNS = re.compile(r"[a-z]+|[0-9]+").findall
_FLAG = re.compile(r"""[:=] ?["']?(?:true|false|yes|no)\b""", re.IGNORECASE).finditer
_KEY_CHARACTERS = 40
_WORDS_IN_A_ROW = re.compile(r" (?:the|is|was|are|were|not|and|has|will|for) [a-z]").search
_ISO_DAY = re.compile(r"-(\d\d-\d\d)").findall


class Block:
    def __init__(
        self, original: str, offset: int = 0, table_header: str = "", asked: str = ""
    ) -> None:
        self.original, self.offset, self._asked = original, offset, asked
        self.table_header = table_header
        """The heading line of a table that an earlier block began."""
        self.folded = Folded(original)
        self.text = text = self.folded.text
        self.lowered, self.spaced = lowered(text), spaced(text)
        self.has_addresses = "@" in text or "://" in text or "www." in text

    @cached_property
    def call(self) -> "Block | None":
        """For a result, the arguments of its call."""
        return Block(self._asked) if self._asked else None

    @cached_property
    def is_english(self) -> bool:
        return not ENGLISH_WORDS.isdisjoint(self.tokens)

    @cached_property
    def flag_stems(self) -> Terms:
        """The words that stand just before a true, a false, a yes or a no."""
        starts = [flag.start() for flag in _FLAG(self.text)]
        keys = {self.text[max(0, at - _KEY_CHARACTERS) : at].rpartition(",")[2] for at in starts}
        return NO_TERMS.union(*[stems_in(name_in_words(key)) for key in keys])

    @cached_property
    def tokens(self) -> set[str]:
        """For a handoff. The index does not keep those of the evidence."""
        return set(self.spaced.split())

    @property
    def has_prose(self) -> bool:
        return self.text.lstrip()[:1] not in ("{", "[") or bool(_WORDS_IN_A_ROW(self.spaced))

    @cached_property
    def shared_terms(self) -> set[str]:
        return self.terms()

    def terms(self) -> set[str]:
        tokens = set(self.spaced.split())
        coded = set(filterfalse(str.isalpha, tokens))
        stems = stems_of(tokens - coded) | stems_in(self.table_header)
        terms = numeral_terms(self.text)
        terms.update(stems, with_axes(stems), _ISO_DAY(self.text))
        terms.update(coded)
        joined = self.lowered if "-" in self.text or "_" in self.text else ""
        if joined or self._asked:
            terms.update(_compounds(f"{joined} {self._asked[:_ASKED_CHARACTERS].lower()}"))
        return terms

    @cached_property
    def passages(self) -> list[Passage]:
        layout = Layout(self)
        # A result is read with its call: what was found for an ID is about that ID.
        asked = _compounds(self._asked[:_ASKED_CHARACTERS].lower())
        layout.read(
            self.text, 0, Section(None, frozenset([NAME_MARK + key for key in asked])), NO_LABEL
        )
        for passage in layout.passages:
            extract(passage)
        if "currency" in self.lowered:
            _apply_currencies(layout.passages)
        return layout.passages

    @cached_property
    def figures(self) -> dict[str, list[Figure]]:
        by_key: dict[str, list[Figure]] = {}
        for passage in self.passages:
            for figure in passage.figures:
                by_key.setdefault(figure.key, []).append(figure)
        return by_key

    @cached_property
    def holders(self) -> dict[str | type, int]:
        """For each term and each type of figure, a bit for every passage that has it.

        A passage has the terms of its label and its scopes too.
        """
        holders: dict[str | type, int] = {}
        scopes: dict[Section, None] = {}
        labels: defaultdict[Terms, int] = defaultdict(int)
        get = holders.get
        for index, passage in enumerate(self.passages):
            bit = 1 << index
            passage.scope.members |= bit
            scopes[passage.scope] = None
            for stem in passage.stems:
                holders[stem] = get(stem, 0) | bit
            for figure in passage.figures:
                holders[type(figure)] = get(type(figure), 0) | bit
            labels[passage.label.stems] |= bit
        for stems, members in labels.items():
            for stem in stems:
                holders[stem] = get(stem, 0) | members
        for stem in POLES.keys() & holders.keys():
            axis = POLES[stem][0]
            holders[axis] = get(axis, 0) | holders[stem]
        for scope in list(scopes):
            inner = scope
            while inner.outer:
                inner.outer.members |= scope.members
                scopes[inner := inner.outer] = None
        for scope in scopes:
            for term in scope.names:
                holders[term] = get(term, 0) | scope.members
        return holders

    @cached_property
    def amounts(self) -> list[tuple[float, Amount]]:
        """By size, under each reading."""
        amounts = [f for figures in self.figures.values() for f in figures if isinstance(f, Amount)]
        sized = [
            (size, a) for a in amounts for size in {abs(a.face), *[abs(s) for _, s in a.senses]}
        ]
        return sorted(sized, key=lambda pair: pair[0])

    @cached_property
    def identifiers(self) -> dict[int, list[Figure]]:
        """By length."""
        by_length: dict[int, list[Figure]] = {}
        for key, figures in self.figures.items():
            if isinstance(figures[0], Identifier):
                by_length.setdefault(len(key), []).append(figures[0])
        return by_length

    @cached_property
    def times(self) -> list[Figure]:
        """Its dates and times of day. Records repeat theirs, so each of those is given once."""
        times = (f for p in self.passages for f in p.figures if isinstance(f, Day | Clock))
        return list(times if self.has_prose else {f.text + f.key: f for f in times}.values())

    @cached_property
    def columns(self) -> list[Column]:
        return list(columns_of(self.passages))

    @cached_property
    def named(self) -> list[Passage]:
        return [passage for passage in self.passages if passage.identifiers][:_LISTED]

    @cached_property
    def counts(self) -> list[Amount]:
        """Its first few plain whole numbers."""
        amounts = (f for p in self.passages for f in p.figures if isinstance(f, Amount))
        plain = (a for a in amounts if not a.dimension and not a.is_implied and a.size < _LISTED)
        return list(islice(plain, _COUNTS))

    @cached_property
    def runs(self) -> str:
        return runs_of(self.spaced)

    def forget(self) -> None:
        """Frees what was read. It is read again if it is needed again."""
        for name in (
            "passages",
            "figures",
            "holders",
            "amounts",
            "identifiers",
            "times",
            "columns",
            "named",
            "counts",
            "runs",
            "call",
        ):
            self.__dict__.pop(name, None)


shared_block = lru_cache(_SHARED_BLOCKS)(Block)
"""Many sessions open with the same long prompt, which is then read once."""


def stretches_of(text: str) -> Iterator[tuple[str, int, str]]:
    """The arguments of each block, cut between records, lines or sentences where it can be."""
    if len(text) <= BLOCK_CHARACTERS:
        yield text, 0, ""
        return
    lines = text[:BLOCK_CHARACTERS].split("\n")[:_HEADER_LINES]
    header = next(
        (line for line, below in pairwise(lines) if delimiter_of(line, below)),
        "",
    )
    start = 0
    while start < len(text):
        end = start + BLOCK_CHARACTERS
        if end < len(text):
            cuts = (cut(text, start + BLOCK_CHARACTERS // 2, end) for cut in _LAST_CUT)
            end = next((found.end() for found in cuts if found), end)
        yield text[start:end], start, header if start else ""
        start = end


def _apply_currencies(passages: list[Passage]) -> None:
    """A record's `currency` belongs to its sums. Some services give an `amount` in cents."""
    for field in passages:
        currency = (
            UNIT_SENSES.get(field.value, (("", 1),))[0][0] if "currenc" in field.label.stems else ""
        )
        if currency not in CURRENCIES or not field.scope.is_record:
            continue
        for amount in (figure for other in field.scope.passages for figure in other.figures):
            if (
                isinstance(amount, Amount)
                and not amount.dimension
                and (amount.is_money or "total" in amount.passage.label.stems)
            ):
                amount.senses = ((currency, amount.face),)
                is_minor = (
                    "amount" in amount.passage.label.stems
                    or field.block.text[field.start].islower()
                )
                if is_minor and "." not in amount.numeral and currency not in NO_MINOR_UNIT:
                    amount.senses += ((currency, amount.face / 100),)


def runs_of(text: str) -> str:
    """Its runs of letters and of digits, with one space around each."""
    return f" {' '.join(_RUNS(text))} "


def _compounds(text: str) -> list[str]:
    """The keys that its identifiers would have."""
    tokens = set(spaced(text.replace("-", "").replace("_", "")).split())
    coded = filterfalse(str.isalpha, tokens)
    return [token for token in coded if len(token) > 3 or not token.isdigit()]
