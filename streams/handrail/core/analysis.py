"""What the fold asks about language, and what an analyser answers.

The fold reads no language. Where a rule needs a text read, it asks, and the entry that it then
writes holds the answer. So replay needs no detector, and the detector can change in any release.
"""

from collections.abc import Callable, Sequence
from decimal import Decimal

from msgspec import Struct

from handrail.core.documents import Context, Document
from handrail.core.findings import Finding

Scalar = str | int | Decimal | bool | None


class CheckHandoff(Struct, frozen=True):
    """Which of a handoff's claims depart from its evidence?"""

    handoff: Document
    context: Context


class CheckGrounds(Struct, frozen=True):
    """Does each of a call's values stand in the evidence?"""

    values: tuple[tuple[Scalar, int], ...]
    """Each value, with a bit for every document that may ground it."""
    names: tuple[str, ...] = ()
    """Each value's argument, whose name may say what unit it is in."""


class AnalysisRequest(Struct, frozen=True):
    session_id: str
    seq: int
    """The number of the entry that will record the answer."""
    event_id: str
    check: CheckHandoff | CheckGrounds
    documents: Sequence[Document]
    """The session's documents, by number. The list only grows, so an index of it stays good."""


class Analysis(Struct, frozen=True, omit_defaults=True):
    version: str
    """The detector that gave it."""
    findings: tuple[Finding, ...] = ()
    ungrounded: int | None = None
    """The position of the first value that the evidence lacks."""
    failure: str | None = None
    """Why there is no answer, such as a limit that the analyser passed."""


Analyse = Callable[[AnalysisRequest], Analysis]


class AnalysisNeeded(Exception):
    """Raised by a rule. The fold gets the answer, and runs the rule again with it."""

    def __init__(self, check: CheckHandoff | CheckGrounds) -> None:
        self.check = check
