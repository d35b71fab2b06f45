"""The documents behind one handoff, and bounded searches of them.

Each search reads a fixed number of blocks, so a claim costs no more late in a session than early.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice

from handrail.analysis.facts.blocks import Block
from handrail.analysis.facts.figures import NAME_MARK, Figure
from handrail.analysis.facts.passages import Passage
from handrail.analysis.facts.terms import Terms
from handrail.analysis.matching.index import Index, bits, ranked
from handrail.core.documents import Document

BLOCKS_WITH_A_FIGURE = 8
BLOCKS_ON_A_SUBJECT = 3
RECENT_BLOCKS = 40
RECENT_CHARACTERS = 80_000
MAX_OCCURRENCES = 48


class Evidence:
    def __init__(self, index: Index, documents: int) -> None:
        self.index, self.documents = index, documents
        self.blocks = index.select(documents)
        self._holders: dict[str, int] = {}

    def holders(self, term: str) -> int:
        found = self._holders.get(term)
        if found is None:
            plain = term.removeprefix(NAME_MARK)
            found = self._holders[term] = self.index.holders(plain) & self.blocks
        return found

    def number_of(self, passage: Passage) -> int:
        return self.index.numbers[passage.block]

    def document_of(self, passage: Passage) -> Document:
        return self.index.documents[self.index.numbers[passage.block]]

    def blocks_with(self, terms: Iterable[str]) -> Iterator[Block]:
        """The newest blocks that hold all these terms. They are not read."""
        among = self.blocks
        for term in terms:
            among &= self.holders(term)
        return (self.index.blocks[place] for place in islice(bits(among), RECENT_BLOCKS))

    def occurrences(self, figure: Figure) -> Iterator[Figure]:
        """Figures with the same key, first from the blocks that share the most words with it."""
        among = self.holders(figure.key)
        if among & among - 1:
            sets = map(self.holders, figure.context)
            places = [place for _, place in ranked(sets, among, 0, BLOCKS_WITH_A_FIGURE)]
        else:
            places = [among.bit_length() - 1] if among else []
        for place in places:
            yield from self.index.opened(place).figures.get(figure.key, ())[:MAX_OCCURRENCES]

    def blocks_about(
        self, terms: Terms, least: int = 1, among: int = -1, limit: int = BLOCKS_ON_A_SUBJECT
    ) -> list[Block]:
        among &= self.blocks
        if not among & among - 1:
            return [self.index.opened(among.bit_length() - 1)] if among else []
        sets = [*map(self.holders, terms), *[self.holders(t) for t in terms if t[0] == NAME_MARK]]
        best = ranked(sets, among, least, limit)
        return [self.index.opened(place) for _, place in best]

    def about(
        self, terms: Terms, least: int, limit: int, having: type | None = None
    ) -> list[Passage]:
        """The passages that share the most of these terms, and have a figure of this type."""
        return best_passages(self.blocks_about(terms, least), terms, least, limit, having)

    @cached_property
    def _recent(self) -> list[int]:
        places, characters = [], 0
        for place in islice(bits(self.blocks), RECENT_BLOCKS):
            places.append(place)
            characters += len(self.index.blocks[place].text)
            if characters > RECENT_CHARACTERS:
                break
        return places

    def nearby(self, terms: Terms, limit: int = RECENT_BLOCKS) -> list[Block]:
        """Where to look for what no key finds: the blocks about these terms, then the newest."""
        return list(
            dict.fromkeys(
                [*self.blocks_about(terms), *map(self.index.opened, self._recent[:limit])]
            )
        )


def best_passages(
    blocks: Iterable[Block], terms: Terms, least: int, limit: int, having: type | int | None = None
) -> list[Passage]:
    found: list[tuple[int, Passage]] = []
    for block in blocks:
        holders, passages = block.holders, block.passages
        if having is None:
            among = (1 << len(passages)) - 1
        else:
            among = having if isinstance(having, int) else holders.get(having, 0)
        if among:
            best = ranked(filter(None, map(holders.get, terms)), among, least, limit)
            found += [(count, passages[place]) for count, place in best]
    if len(found) > 1:
        found.sort(key=lambda counted: -counted[0])
    return [passage for _, passage in found[:limit]]
