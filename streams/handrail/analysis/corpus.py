"""A session's documents, and the checks of a handoff against them."""

from decimal import Decimal, localcontext

from handrail.analysis.checking import findings_of
from handrail.analysis.checks.claims import Handoff
from handrail.analysis.evidence import Index
from handrail.analysis.grounding import grounds
from handrail.analysis.reading.figures import ARITHMETIC
from handrail.analysis.readings import Reading
from handrail.core.documents import Context, Document, Kind
from handrail.core.findings import Finding

_PARENTS = 4


class Corpus:
    """Documents are read when first needed, so rebuilding a session from its ledger reads none."""

    def __init__(self) -> None:
        self._documents: list[Document] = []
        self._indexed = 0
        self._index = Index()
        self._handoffs: dict[Document, Reading] = {}
        """The last few handoffs, as read for their own check. They are the next ones' parents."""

    def add(self, document: Document) -> int:
        """Adds a document and returns its number."""
        self._documents.append(document)
        return len(self._documents) - 1

    def check(self, handoff: Document, context: Context) -> list[Finding]:
        """At most 20 findings, the gravest first."""

        def parents() -> list[Reading]:
            documents = (self._documents[number] for number in context.parents[-_PARENTS:])
            return [self._read(parent) for parent in documents if parent.kind is Kind.HANDOFF]

        with localcontext(ARITHMETIC):
            self._catch_up()
            return findings_of(Handoff(self._read(handoff), context, parents), self._index)

    def grounds(
        self, value: str | int | Decimal | bool | None, evidence: int, name: str = ""
    ) -> bool:
        """Whether this value stands, whole and exactly, in one of these documents."""
        with localcontext(ARITHMETIC):
            self._catch_up()
            return grounds(self._index, value, evidence)

    def _catch_up(self) -> None:
        for number in range(self._indexed, len(self._documents)):
            document = self._documents[number]
            if document.kind is not Kind.HANDOFF:
                self._index.add(number, Reading(document))
            self._indexed = number + 1

    def _read(self, handoff: Document) -> Reading:
        reading = self._handoffs.pop(handoff, None) or Reading(handoff)
        self._handoffs[handoff] = reading
        if len(self._handoffs) > _PARENTS + 1:
            del self._handoffs[next(iter(self._handoffs))]
        return reading
