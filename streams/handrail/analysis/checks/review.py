"""What every check is given, and what it gives back."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import takewhile
from typing import Protocol

from msgspec import Struct

from handrail.analysis.facts.blocks import Block
from handrail.analysis.facts.passages import Passage
from handrail.analysis.facts.terms import NO_TERMS, Terms
from handrail.analysis.lexicon.acts import ADMISSIONS
from handrail.analysis.lexicon.grammar import ENGLISH_WORDS, FOREIGN_WORDS, SUGGESTIONS
from handrail.analysis.matching.calls import EndedCall
from handrail.analysis.matching.evidence import Evidence
from handrail.core.documents import Context, Kind

_MIN_FOREIGN_WORDS = 2
_INSTRUCTION_CHARACTERS = 1_000
_ADDRESSES_AGENT = re.compile(r" (?:you|your|must|should) ").search
_LATIN = re.compile(r"[a-z]").findall
_OTHER_SCRIPT = re.compile(r"[\u0370-\u1dff\u3040-\ud7af]").findall
_SUGGESTION = re.compile(
    "|".join(rf"\b{phrase}\b" if phrase.isascii() else phrase for phrase in sorted(SUGGESTIONS))
).search
_LIKE_AS_A_VERB = re.compile(
    r"\b(?:would|d|i|you|we|they|he|she|looks|seems|also|still) like\b"
).sub


class Stretch(Protocol):
    """A figure, a clause or a part of a passage."""

    @property
    def passage(self) -> Passage: ...
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...


class Excerpt(Struct, frozen=True):
    passage: Passage
    start: int
    end: int


def whole(passage: Passage) -> Excerpt:
    return Excerpt(passage, passage.start, passage.end)


class Objection(Struct, frozen=True):
    rule: str
    wording: str
    """What the agent does. It may hold {claim}, {given}, {source} and {detail}."""
    claim: Stretch
    given: Stretch | None = None
    detail: str = ""


class Review:
    """One block of a handoff, with all that it may rest on."""

    def __init__(
        self,
        block: Block,
        evidence: Evidence,
        context: Context,
        earlier: Sequence[Block],
        calls: Sequence[EndedCall],
        last_handoff: int,
        guardrails: Sequence[Passage],
    ) -> None:
        self.block, self.evidence, self.context, self.calls = block, evidence, context, calls
        self.guardrails, self.earlier = guardrails, earlier
        """The latest blocks of the handoffs behind this one, the newest first."""
        self.last_handoff = last_handoff
        """The number of the session's latest handoff. Later calls are this turn's."""
        self.failed_searches = 0

    @cached_property
    def is_foreign(self) -> bool:
        text = self.block.spaced
        if not text.isascii() and 2 * len(_OTHER_SCRIPT(text)) > len(_LATIN(text)):
            return True
        words = self.block.tokens
        foreign = len(words & FOREIGN_WORDS)
        return foreign >= _MIN_FOREIGN_WORDS and foreign > len(words & ENGLISH_WORDS)

    @property
    def is_conversation(self) -> bool:
        return self.evidence.index.has_replies

    @cached_property
    def just_failed(self) -> bool:
        """Whether this turn tried side effects, and all of them failed."""
        fresh = takewhile(lambda call: call.number > self.last_handoff, reversed(self.calls))
        failures = [call.has_failed for call in fresh if call.document.side_effect]
        return bool(failures) and all(failures)

    @cached_property
    def admits_failure(self) -> bool:
        return not ADMISSIONS.isdisjoint(self.block.spaced.split())

    @cached_property
    def flag_stems(self) -> Terms:
        return NO_TERMS.union(*[block.flag_stems for block in self.evidence.blocks_with(())])

    @property
    def is_at_work(self) -> bool:
        """Whether the agent calls tools or holds a conversation, and so does more than retell."""
        return bool(self.calls) or self.is_conversation

    @cached_property
    def _instructions(self) -> int:
        """The blocks of the long text that opens an agent's run. It gives rules, not facts."""
        index = self.evidence.index
        is_long = bool(index.documents) and len(index.documents[0].text) > _INSTRUCTION_CHARACTERS
        is_prompt = is_long and self.is_at_work and index.documents[0].kind is Kind.SOURCE
        return index.blocks_of(0) if is_prompt and _ADDRESSES_AGENT(index.blocks[0].spaced) else 0

    @cached_property
    def factual_prose(self) -> int:
        index = self.evidence.index
        return index.prose & ~self._instructions & ~(index.talk * index.has_replies)

    def is_instruction(self, passage: Passage) -> bool:
        return bool(self._instructions) and self.evidence.index.numbers.get(passage.block) == 0

    def is_superseded(self, passage: Passage) -> bool:
        """Whether a later document speaks of the same thing."""
        evidence, terms = self.evidence, passage.label.stems or passage.stems
        number = evidence.index.numbers.get(passage.block)
        later = (
            evidence.index.numbers[block]
            for block in evidence.blocks_with(
                sorted(terms, key=lambda t: (evidence.holders(t).bit_count(), t))[:1]
            )
        )
        return number is not None and next(later, number) > number

    def effects_after(self, passage: Passage) -> Iterator[EndedCall]:
        """The side effects that may have outdated a passage of the evidence."""
        number = self.evidence.index.numbers.get(passage.block, self.last_handoff)
        for call in self.calls:
            if call.number > number and call.document.side_effect and not call.has_failed:
                yield call


def is_suggested(stretch: Stretch) -> bool:
    """Whether it is offered as the writer's own example or proposal."""
    passage = stretch.passage
    before = " ".join(passage.block.spaced[passage.start : stretch.start].split())
    return bool(_SUGGESTION(_LIKE_AS_A_VERB("", before)))
