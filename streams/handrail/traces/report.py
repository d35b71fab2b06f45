"""What `check` finds. Its JSON is a stored format, so fields may be added but never changed."""

from enum import StrEnum
from typing import Literal

import msgspec
from msgspec import Struct

from handrail.core.decisions import Recovery
from handrail.core.entries import Entry
from handrail.core.findings import Finding, Severity
from handrail.core.policy_tables import Mode
from handrail.core.verdicts import Verdict
from handrail.traces.graph import NodeKind

VERSION = 1


class Status(StrEnum):
    CLEAN = "clean"
    BLOCKED = "blocked"
    UNCHECKED = "unchecked"


class State(StrEnum):
    EVIDENCE = "evidence"
    VERIFIED = "verified"
    BREAK = "break"
    """It would have been refused, and nothing behind it would."""
    DOWNSTREAM = "downstream"
    """It follows a break, whatever its own verdict."""
    UNCHECKED = "unchecked"
    """No evidence lies behind it, or the trace does not record all that it may rest on."""


class CheckedNode(Struct, frozen=True, kw_only=True):
    id: str
    kind: NodeKind
    label: str
    text: str | None
    parents: tuple[str, ...]
    state: State
    verdict: Verdict
    """What a live guard would have answered, had all before it been allowed."""
    reason: str
    message: str
    findings: tuple[Finding, ...]


class Edge(Struct, frozen=True, kw_only=True):
    id: str
    parent: str
    child: str
    claim: str | None
    """The part of the child's text that is said to come from this parent."""
    severity: Severity | None
    rules: tuple[str, ...]


class Report(Struct, frozen=True, kw_only=True):
    version: int = VERSION
    id: str
    fingerprint: str
    """SHA-256 over the trace's nodes and guardrail."""
    name: str | None
    status: Status
    message: str
    topology: Literal["chain", "graph"]
    threshold: Severity
    mode: Mode
    severity: Severity | None
    first_break: str | None
    first_break_edge: str | None
    breaks: tuple[str, ...]
    contaminated: tuple[str, ...]
    """Every break, and all that follows any of them."""
    recovery: Recovery | None
    notes: tuple[str, ...]
    roots: tuple[str, ...]
    nodes: tuple[CheckedNode, ...]
    edges: tuple[Edge, ...]
    entries: tuple[Entry, ...] = ()
    """The ledger that the fold wrote, in shadow mode."""

    def to_json(self, *, entries: bool = True) -> bytes:
        return msgspec.json.encode(self if entries else msgspec.structs.replace(self, entries=()))
