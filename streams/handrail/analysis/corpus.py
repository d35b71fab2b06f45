"""A session's documents, and the check of a handoff against them.

A check has four stages. `facts` reads typed facts from the handoff, `matching` finds the evidence
that each is about, `checks` compares the two, and `reporting` words what differs.
"""

from collections.abc import Iterator
from decimal import Decimal

from handrail.analysis.checks.acts import check_acts
from handrail.analysis.checks.approvals import check_approval
from handrail.analysis.checks.figures import check_figures
from handrail.analysis.checks.meaning import check_meaning
from handrail.analysis.checks.names import check_names
from handrail.analysis.checks.review import Objection, Review, whole
from handrail.analysis.checks.states import check_states
from handrail.analysis.facts.blocks import BLOCK_CHARACTERS, Block, stretches_of
from handrail.analysis.facts.passages import Passage
from handrail.analysis.grounding import grounds
from handrail.analysis.matching.calls import EndedCall
from handrail.analysis.matching.echoes import is_echo
from handrail.analysis.matching.evidence import Evidence
from handrail.analysis.matching.index import Index
from handrail.analysis.matching.retelling import retold_passages
from handrail.analysis.reporting import findings_of
from handrail.core.documents import Context, Document, Kind
from handrail.core.findings import Finding

EARLIER_BLOCKS = 16
"""How much of the earlier handoffs a figure may be repeated from."""
MAX_PROJECTIONS = 32
_NOT_ENGLISH = "writes {claim}, which is not English, so only figures and acts were checked"


class Corpus:
    """Documents are read when first needed, so rebuilding a session from its ledger reads none."""

    def __init__(self) -> None:
        self._index = Index()
        self._calls: list[EndedCall] = []
        self._handoffs: list[int] = []
        self._read_handoffs: dict[str, list[Block]] = {}

    def add(self, document: Document) -> int:
        """Adds a document and returns its number."""
        number = len(self._index.documents)
        self._index.documents.append(document)
        if document.kind is Kind.HANDOFF:
            self._handoffs.append(number)
        elif document.kind is Kind.RESULT:
            self._calls.append(EndedCall(number, document))
        return number

    def check(self, handoff: Document, context: Context) -> list[Finding]:
        """At most 20 findings, the gravest first."""
        documents: dict[Block, Document] = {}

        def document_of(block: Block) -> Document:
            return documents.get(block) or self._index.documents[self._index.numbers[block]]

        return findings_of(
            self._objections(handoff, context, documents), context.severities, document_of
        )

    def grounds(
        self, value: str | int | Decimal | bool | None, evidence: int, name: str = ""
    ) -> bool:
        """Whether an argument of this name stands, whole and exactly, in one of these documents."""
        self._index.trim()
        return grounds(Evidence(self._index, evidence), value, name)

    def _objections(
        self, handoff: Document, context: Context, documents: dict[Block, Document]
    ) -> Iterator[Objection]:
        guardrails = {
            Block(*stretch): rule
            for rule in context.guardrails
            for stretch in stretches_of(rule.text)
        }
        documents |= guardrails
        rules = [passage for block in guardrails for passage in block.passages]
        everything = Evidence(self._index, context.evidence)
        is_quotation = any(
            self._index.documents[n].text == handoff.text
            and not self._index.documents[n].asked
            and context.evidence >> n & 1
            for n in context.parents
        )
        projections = self._projections(handoff, context)
        earlier = self._earlier(context.evidence, context, documents)
        parents = [
            block
            for block in earlier
            if any(documents[block] is self._index.documents[n] for n in context.parents)
        ]
        parents = [] if self._index.has_replies else parents
        last_handoff = self._handoffs[-1] if self._handoffs else -1
        is_noted = False
        for block in self._blocks_of(handoff, earlier):
            documents[block] = handoff
            for evidence, passages in _by_evidence(block, everything, projections).items():
                review = Review(
                    block,
                    evidence,
                    context,
                    earlier if evidence is everything else (),
                    self._calls,
                    last_handoff,
                    rules,
                )
                yield from _review(review, passages, parents, is_quotation)
                if passages and review.is_foreign and not is_noted and not is_quotation:
                    is_noted = True
                    wording = _NOT_ENGLISH
                    yield Objection("text_unreadable", wording, whole(passages[0]))
            if len(handoff.text) > BLOCK_CHARACTERS:
                block.forget()

    def _blocks_of(self, handoff: Document, besides: list[Block]) -> list[Block]:
        """A handoff is read once, for its own check and for those of the next ones."""
        blocks = self._read_handoffs.pop(handoff.text, None)
        if blocks is None or blocks[0] in besides:
            blocks = [Block(*stretch) for stretch in stretches_of(handoff.text)]
        self._read_handoffs[handoff.text] = blocks
        if len(self._read_handoffs) > EARLIER_BLOCKS + 1:
            del self._read_handoffs[next(iter(self._read_handoffs))]
        return blocks

    def _earlier(
        self, evidence: int, context: Context, documents: dict[Block, Document]
    ) -> list[Block]:
        """The latest handoffs that rest on no evidence but this, and so lie on this branch."""
        elsewhere = self._index.quotable & ~evidence
        newest = max([*context.parents, evidence.bit_length()])
        first_elsewhere = (elsewhere & -elsewhere).bit_length() - 1 if elsewhere else newest + 1
        blocks: list[Block] = []
        for number in reversed(self._handoffs[-EARLIER_BLOCKS:]):
            if number in context.parents or number < min(first_elsewhere, newest):
                document = self._index.documents[number]
                for block in self._blocks_of(document, [])[-EARLIER_BLOCKS:]:
                    if block not in documents and len(blocks) < EARLIER_BLOCKS:
                        documents[block] = document
                        blocks.append(block)
        return blocks

    def _projections(self, handoff: Document, context: Context) -> list[tuple[int, int, Evidence]]:
        """The stretches that are said to come from one parent, each with that parent's evidence."""
        stretches: dict[tuple[int, int], int] = {}
        for parent, part in sorted(context.claims.items())[:MAX_PROJECTIONS]:
            start, behind = handoff.text.find(part), context.claims_evidence.get(parent, 0)
            if start >= 0 and behind:
                stretches[start, start + len(part)] = (
                    stretches.get((start, start + len(part)), 0) | behind
                )
        return [(*stretch, Evidence(self._index, behind)) for stretch, behind in stretches.items()]


def _review(
    review: Review, passages: list[Passage], parents: list[Block], is_quotation: bool
) -> Iterator[Objection]:
    to_trace = []
    for passage in passages:
        review.evidence.index.trim()
        yield from check_approval(review, passage)
        if is_quotation:
            continue
        yield from check_acts(review, passage)
        retold = []
        if passage.stems and not passage.is_code and not review.is_foreign:
            retold = retold_passages(passage, review.evidence, review.factual_prose, parents)
            if (
                retold
                and retold[0].words == passage.words
                and retold[0].text == passage.text
                and not passage.is_field
                and retold[0].block not in parents
                and not any(is_echo(review.evidence, figure) for figure in retold[0].figures)
            ):
                continue
            yield from check_states(review, passage)
            if retold:
                yield from check_meaning(review, passage, retold)
            if retold or not review.is_conversation:
                yield from check_names(review, passage, retold)
        elif passage.label.stems:
            yield from check_states(review, passage)
        if passage.figures:
            to_trace.append(passage)
    yield from check_figures(review, to_trace)


def _by_evidence(
    block: Block, everything: Evidence, projections: list[tuple[int, int, Evidence]]
) -> dict[Evidence, list[Passage]]:
    if not projections:
        return {everything: block.passages}
    groups: dict[Evidence, list[Passage]] = {}
    for passage in block.passages:
        start = block.offset + block.folded.origin(passage.start)
        end = block.offset + block.folded.origin(passage.end - 1)
        own = (evidence for first, last, evidence in projections if first <= start and end <= last)
        groups.setdefault(next(own, everything), []).append(passage)
    return groups
