"""Which of a session's blocks hold each term. Sets of blocks and passages are bits of an int."""

import re
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator

from handrail.analysis.facts.blocks import BLOCK_CHARACTERS, Block, shared_block, stretches_of
from handrail.core.documents import Document, Kind

MAX_OPEN_CHARACTERS = 640_000
"""Read text takes up to 120 times its size. The longest text that the limits admit still fits."""
_MAX_UNPACKED_TERMS = 60_000
_SHARED_PROMPT_CHARACTERS = range(2_000, 50_000)
_PERSONAL = re.compile(r"\b(?:i|me|my|yes|please|thanks?)\b").search
_PLACE_BITS = 16
_HASH_MASK = 2 ** (64 - _PLACE_BITS) - 1
_MAX_COUNTED_TERMS = 31


class Index:
    def __init__(self) -> None:
        self.documents: list[Document] = []
        self.blocks: list[Block] = []
        self.numbers: dict[Block, int] = {}
        """The document of each block."""
        self.prose = 0
        """A bit for each block that has sentences, and not only fields."""
        self.quotable = 0
        """A bit for each indexed source and result that has any text."""
        self.has_replies = False
        """Whether a person has answered a handoff."""
        self.talk = 0
        """A bit for each block of what a person may have said."""
        self._has_handoffs = False
        self._indexed = 0
        self._blocks_of: list[int] = []
        self._holders: dict[str, int] = {}
        self._packed: list[tuple[int, array[int]]] = []
        """For a long document, its first block and its terms' hashes: eight bytes for each."""
        self._last_selection = (0, 0)
        self._open: dict[Block, None] = {}
        self._open_characters = 0

    def select(self, documents: int) -> int:
        """The blocks of these documents."""
        while self._indexed < len(self.documents):
            self._add(self.documents[self._indexed])
            self._indexed += 1
        documents &= (1 << self._indexed) - 1
        known, blocks = self._last_selection
        if known & ~documents:
            known = blocks = 0
        for number in bits(documents & ~known):
            blocks |= self._blocks_of[number]
        self._last_selection = (documents, blocks)
        return blocks

    def blocks_of(self, document: int) -> int:
        return self._blocks_of[document]

    def holders(self, term: str) -> int:
        found = self._holders.get(term, 0)
        for first, packed in self._packed:
            hashed = hash(term) & _HASH_MASK
            start = bisect_left(packed, hashed << _PLACE_BITS)
            for entry in packed[start : bisect_left(packed, hashed + 1 << _PLACE_BITS, start)]:
                found |= 1 << first + entry % 2**_PLACE_BITS
        return found

    def opened(self, place: int) -> Block:
        block = self.blocks[place]
        if block not in self._open:
            self._open[block] = None
            self._open_characters += len(block.text)
        return block

    def trim(self) -> None:
        """Frees the blocks that were read first. No passage of theirs may be in use."""
        while self._open_characters > MAX_OPEN_CHARACTERS:
            block = next(iter(self._open))
            del self._open[block]
            self._open_characters -= len(block.text)
            block.forget()

    def _add(self, document: Document) -> None:
        first, size = len(self.blocks), len(document.text)
        self._has_handoffs |= document.kind is Kind.HANDOFF
        is_reply = self._has_handoffs and document.kind is Kind.SOURCE
        is_prompt = document.kind is Kind.SOURCE and size in _SHARED_PROMPT_CHARACTERS
        if document.kind is not Kind.HANDOFF and size:
            self.quotable |= (
                document.kind is Kind.SOURCE or not document.is_error
            ) << self._indexed
            for stretch in stretches_of(document.text):
                block = shared_block(*stretch) if is_prompt else None
                if block is None or block in self.numbers:
                    block = Block(*stretch, asked=document.asked or "")
                self.numbers[block] = self._indexed
                self.prose |= block.has_prose << len(self.blocks)
                self.blocks.append(block)
        added = self.blocks[first:]
        self._blocks_of.append((1 << len(self.blocks)) - (1 << first))
        if document.kind is Kind.SOURCE and added:
            is_personal = not is_prompt and bool(_PERSONAL(added[0].spaced))
            self.has_replies |= is_reply and is_personal
            self.talk |= self._blocks_of[-1] * (is_reply or is_personal)
        if size > BLOCK_CHARACTERS and len(self._holders) + size // 5 > _MAX_UNPACKED_TERMS:
            entries = [
                (hash(term) & _HASH_MASK) << _PLACE_BITS | place
                for place, block in enumerate(added)
                for term in block.terms()
            ]
            self._packed.append((first, array("Q", sorted(entries))))
            return
        holders = self._holders
        for place, block in enumerate(added, first):
            terms, bit = block.shared_terms if is_prompt else block.terms(), 1 << place
            shared = {term: holders[term] | bit for term in terms & holders.keys()}
            holders.update(dict.fromkeys(terms, bit))
            holders.update(shared)


def bits(members: int) -> Iterator[int]:
    """The highest first, which is the newest."""
    while members:
        yield (highest := members.bit_length() - 1)
        members ^= 1 << highest


def ranked(sets: Iterable[int], among: int, least: int, limit: int) -> list[tuple[int, int]]:
    """The members that are in the most of these sets, each after its count.

    All members are counted at once: each of five ints holds one binary digit of every count.
    """
    ones = twos = fours = eights = sixteens = 0
    for members in sets:
        carry = ones & members
        ones ^= members
        if carry:
            carry, twos = twos & carry, twos ^ carry
            if carry:
                carry, fours = fours & carry, fours ^ carry
                sixteens |= eights & carry
                eights ^= carry
    found: list[tuple[int, int]] = []
    while among:
        best, count = among, 0
        for digit in (sixteens, eights, fours, twos, ones):
            count *= 2
            if best & digit:
                best, count = best & digit, count + 1
        if count < min(least, _MAX_COUNTED_TERMS):
            break
        among ^= best
        while best:
            found.append((count, highest := best.bit_length() - 1))
            if len(found) == limit:
                return found
            best ^= 1 << highest
    return found
