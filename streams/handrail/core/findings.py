"""What the detector reports. These values are stored in the ledger and sent in decisions."""

from enum import StrEnum

from msgspec import Struct


class Severity(StrEnum):
    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"

    def reaches(self, threshold: "Severity") -> bool:
        return _RANK[self] >= _RANK[threshold]


_RANK = {severity: rank for rank, severity in enumerate(Severity)}


class Span(Struct, frozen=True):
    """A quotation: `quote` is `text[start:end]` of the named event, counted in code points."""

    event_id: str
    start: int
    end: int
    quote: str


class Finding(Struct, frozen=True):
    """One way in which a handoff departs from its evidence."""

    rule: str
    severity: Severity
    message: str
    claim: Span | None = None
    evidence: Span | None = None
