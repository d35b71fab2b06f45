"""The index of a session's evidence, and the part of it that lies behind one handoff.

The index maps each stem, figure and sentence to a bit for every document that holds it. A look-up
then opens only a few documents, so its cost does not grow with the session.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import filterfalse, islice
from operator import itemgetter

from handrail.analysis.reading.echoes import is_origin
from handrail.analysis.reading.figures import Figure, Key
from handrail.analysis.reading.passages import Passage
from handrail.analysis.reading.words import Stems
from handrail.analysis.readings import Mention, Reading, wording_of
from handrail.core.documents import Kind

_DOCUMENTS = 4
_HOLDERS = 8
_MENTIONS = 24
_ALIGNED = 6
_SHORT_TEXT = 12
_REMEMBERED_PASSAGES = 256
_SHARED = itemgetter(0)


class Index:
    def __init__(self) -> None:
        self.readings: dict[int, Reading] = {}
        self.by_document: dict[int, Reading] = {}
        """By the identity of each reading's `Document`."""
        self.stems: dict[str, int] = {}
        self._figures: dict[Key, int] = {}
        self._unscanned: list[tuple[int, Reading]] = []
        self.wordings: dict[str, int] = {}
        self.tools: dict[str, int] = {}
        self.with_flags = 0
        self.borne_out: dict[str, int] = {}
        """Passages of handoffs, with the evidence that they last passed on."""

    def add(self, number: int, reading: Reading) -> None:
        echoing = self._mark_echoes(reading)
        self.readings[number] = self.by_document[id(reading.document)] = reading
        bit = 1 << number
        _file(self.stems, reading.stems, bit)
        self._unscanned.append((bit, reading))
        self.with_flags |= bit if reading.flags else 0
        if reading.document.kind is Kind.RESULT:
            _file(self.tools, [reading.document.label], bit)
        passages = filterfalse(echoing.__contains__, reading.passages)
        _file(self.wordings, map(wording_of, passages), bit)

    def _mark_echoes(self, result: Reading) -> set[Passage]:
        """Marks the figures that a result has only from its call, and returns their passages.

        One that the call had from the evidence counts, where the result says something new of it.
        """
        echoing = set()
        if echoes := result.echoes:
            for passage in result.passages:
                for figure in filter(partial(echoes.repeats, passage), passage.figures):
                    if echoes.has_words_of(passage) or not self._gives(figure):
                        figure.echo = True
                        echoing.add(passage)
        return echoing

    def _gives(self, figure: Figure) -> bool:
        key = figure.keys[0]
        return any(
            is_origin(mention.figure, figure)
            for reading in islice(self.oldest(self.holders_of(key)), _HOLDERS)
            for mention in reading.mentions[key][:_MENTIONS]
        )

    def holders_of(self, key: Key) -> int:
        """The documents with this figure. None is scanned for figures until one is asked for."""
        if self._unscanned:
            for bit, reading in self._unscanned:
                _file(self._figures, reading.mentions, bit)
            self._unscanned.clear()
        return self._figures.get(key, 0)

    def newest(self, documents: int) -> Iterator[Reading]:
        while documents:
            number = documents.bit_length() - 1
            documents ^= 1 << number
            if reading := self.readings.get(number):
                yield reading

    def oldest(self, documents: int) -> Iterator[Reading]:
        while documents:
            bit = documents & -documents
            documents ^= bit
            if reading := self.readings.get(bit.bit_length() - 1):
                yield reading


def _file(holders: dict[str, int], keys: Iterable[str], bit: int) -> None:
    filed = dict.fromkeys(keys, bit)
    for key in filed.keys() & holders.keys():
        filed[key] |= holders[key]
    holders.update(filed)


class Evidence:
    """What one handoff may rest on."""

    def __init__(self, index: Index, documents: int) -> None:
        self._index = index
        self._documents = documents
        self.recent = list(islice(index.newest(documents), _DOCUMENTS))
        self.has_flags = bool(index.with_flags & documents)
        self._few = documents.bit_count() <= _DOCUMENTS

    def settles(self, wording: str) -> bool:
        """Whether the evidence has this very passage, or has already borne it out."""
        index = self._index
        return bool(index.wordings.get(wording, 0) & self._documents) or (
            index.borne_out.get(wording) == self._documents
        )

    def settle(self, wording: str) -> None:
        """Remembers a passage that passed on this evidence alone, and so would pass again."""
        if len(self._index.borne_out) >= _REMEMBERED_PASSAGES:
            self._index.borne_out.clear()
        self._index.borne_out[wording] = self._documents

    def knows(self, stem: str) -> bool:
        return bool(self._index.stems.get(stem, 0) & self._documents)

    def reading_of(self, passage: Passage) -> Reading | None:
        return self._index.by_document.get(id(passage.original.document))

    def is_short(self, passage: Passage) -> bool:
        """In a longer text, one thing goes by several names and one phrase fits several things."""
        reading = self.reading_of(passage)
        return reading is not None and len(reading.passages) <= _SHORT_TEXT

    def mentions(self, key: Key) -> list[Mention]:
        holders = self._index.holders_of(key) & self._documents
        if holders.bit_count() == 1:
            return self._index.readings[holders.bit_length() - 1].mentions[key][:_MENTIONS]
        readings = islice(self._index.newest(holders), _HOLDERS)
        return [mention for reading in readings for mention in reading.mentions[key][:_MENTIONS]]

    def holding(self, stems: Iterable[str]) -> list[Passage]:
        """Passages with any of these stems, the latest first."""
        found: list[Passage] = []
        for stem in sorted(stems):
            holders = self._index.stems.get(stem, 0) & self._documents
            for reading in islice(self._index.newest(holders), _DOCUMENTS):
                found += reversed(reading.holding(stem))
        return found

    def latest(self, stems: Iterable[str]) -> Reading | None:
        """The last document with any of these stems."""
        holders = 0
        for stem in stems:
            holders |= self._index.stems.get(stem, 0)
        return next(self._index.newest(holders & self._documents), None)

    def last_result(self, tool: str) -> Reading | None:
        return next(self._index.newest(self._index.tools.get(tool, 0) & self._documents), None)

    def about(self, stems: Stems) -> list[Reading]:
        """The few documents most likely to speak of these stems."""
        if self._few:
            return self.recent
        held = [(self._index.stems.get(stem, 0) & self._documents) for stem in sorted(stems)]
        rarest = sorted(filter(None, held), key=int.bit_count)
        fullest = self._documents
        for holders in rarest:
            fullest = fullest & holders or fullest
        chosen = list(islice(self._index.newest(fullest), 2))
        for holders in rarest[:_DOCUMENTS]:
            chosen += islice(self._index.newest(holders), 1)
        return list(dict.fromkeys(chosen))


def most_alike(stems: Stems, readings: list[Reading]) -> list[Passage]:
    """The passages that share most stems with these, the best first."""
    scored = [
        (shared, passage)
        for reading in readings
        for passage in reading.candidates(stems)
        if (shared := len(stems & passage.stems))
    ]
    scored.sort(key=_SHARED, reverse=True)
    return [passage for _, passage in scored[:_ALIGNED]]
