"""A claim with what the rules need to judge it, and the objection that a rule raises."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property

from msgspec import Struct

from handrail.analysis.evidence import Evidence, most_alike
from handrail.analysis.lexicon.grammar import PROPOSALS, SUPPOSITIONS
from handrail.analysis.reading.clauses import Clause
from handrail.analysis.reading.figures import Figure
from handrail.analysis.reading.passages import Passage
from handrail.analysis.reading.words import Stems, any_of, words_of
from handrail.analysis.readings import Reading
from handrail.core.documents import Context, Document, Kind
from handrail.core.findings import Span

_PROPOSAL = re.compile(rf"(?<![a-z]){any_of(PROPOSALS)}(?![a-z]| see | confirm )| and will ")
_SPACE = re.compile(r"[ \t\r\n]+")
# After this many figures that no arithmetic explains, none is tried for the rest of a handoff.
_FRUITLESS_SEARCHES = 200
_FIELDS = 24
_SHOWN_CHARACTERS = 160
_LABEL_CHARACTERS = 60


class Objection(Struct, frozen=True):
    rule: str
    says: str
    """The message, after the agent's name."""
    claim: Span
    evidence: Span | None = None


class Handoff:
    """What the claims of one handoff share."""

    def __init__(
        self, reading: Reading, context: Context, parents: Callable[[], list[Reading]]
    ) -> None:
        self.reading = reading
        self.context = context
        self._parents = parents
        self.derived: list[Figure] = []
        """Its figures that arithmetic has explained so far."""
        self.searches_left = _FRUITLESS_SEARCHES

    @cached_property
    def parents(self) -> list[Reading]:
        """The handoffs that this one follows."""
        return self._parents()


class Claim:
    __slots__ = (
        "_handoff",
        "aligned",
        "evidence",
        "near",
        "novel",
        "number",
        "passage",
        "stands_alone",
    )

    def __init__(self, handoff: Handoff, number: int, evidence: Evidence) -> None:
        self._handoff = handoff
        self.number = number
        self.passage = handoff.reading.passages[number]
        self.evidence = evidence
        self.stands_alone = True
        """Whether the rules have so far needed nothing but the passage and the evidence."""
        self.near: dict[Stems, list[Passage]] = {}
        """The passages for each subject that one of its figures has."""
        stems = self.passage.stems
        self.align(most_alike(stems, evidence.about(stems)))

    def align(self, passages: list[Passage]) -> None:
        self.aligned = passages
        """The passages that it is most likely to come from, the best first."""
        self.novel = self.passage.stems - passages[0].stems if passages else self.passage.stems
        """Its stems that the best of them lacks."""

    @property
    def handoff(self) -> Handoff:
        self.stands_alone = False
        return self._handoff

    def proposes(self, place: int) -> bool:
        """Whether the text at this offset asks, plans, advises or supposes, and reports nothing."""
        passage = self.passage
        if passage.text.endswith("?") or _PROPOSAL.search(passage.setting.lead):
            return True
        end = next((clause.end for clause in passage.clauses if place < clause.end), place)
        if _PROPOSAL.search(passage.text, 0, end):
            return True
        return not self.retells and not SUPPOSITIONS.isdisjoint(words_of(passage.text[:end]))

    @property
    def retells(self) -> bool:
        """Whether it has so much in common with a passage that it should add nothing to it."""
        shared = len(self.passage.stems) - len(self.novel)
        return shared >= max(2, min(3, len(self.novel) - 1))

    @property
    def record(self) -> list[Passage]:
        """The fields of the JSON object or table row that the claim is most like."""
        best = self.aligned[0] if self.aligned else None
        source = self.evidence.reading_of(best) if best and best.setting.name else None
        return source.records[best.setting.record][:_FIELDS] if best and source else []

    def counterparts(self) -> Iterator[tuple[Passage, Clause]]:
        for passage in self.aligned:
            for clause in passage.clauses:
                yield passage, clause

    def contrast(
        self, rule: str, clause: Clause, other: Passage, its: Clause, how: str
    ) -> Objection:
        """An objection that sets a clause of the claim against one of the evidence."""
        mine, theirs = _excerpt(self.passage, clause), _excerpt(other, its)
        says = f"{how}: {shown(mine)}, where {source_of(other)} says {shown(theirs)}"
        return Objection(rule, says, self.passage.whole(clause), other.whole(its))


def _excerpt(passage: Passage, clause: Clause) -> Span:
    short = len(passage.text) <= _SHOWN_CHARACTERS
    return passage.whole() if short else passage.span(clause.start, clause.end)


def topic(passage: Passage, clause: Clause) -> Stems:
    """A clause's stems, with those of the key or the headings that it stands under."""
    setting = passage.setting
    return (
        clause.stems.union(setting.named, setting.around)
        if setting.around or setting.named
        else clause.stems
    )


def shown(span: Span) -> str:
    return f'"{clipped(span.quote, _SHOWN_CHARACTERS)}"'


def clipped(text: str, most: int = _LABEL_CHARACTERS) -> str:
    line = _SPACE.sub(" ", text[: most + 1]).strip(" ")
    return line if len(text) <= most else line[: most - 1] + "…"


def source_of(passage: Passage) -> str:
    return named(passage.original.document)


def named(document: Document) -> str:
    label = clipped(document.label)
    match document.kind:
        case Kind.SOURCE:
            return f'the source "{label}"'
        case Kind.RESULT:
            return f'the result of "{label}"'
        case Kind.HANDOFF:
            return f'the handoff from "{label}"'
