"""What the detector is given."""

from collections.abc import Mapping, Sequence
from enum import StrEnum

from msgspec import Struct


class Kind(StrEnum):
    SOURCE = "source"
    RESULT = "result"
    HANDOFF = "handoff"


class Document(Struct, frozen=True):
    """A text that later handoffs may rest on. Sources and results are evidence."""

    event_id: str
    kind: Kind
    label: str
    """What a message calls it: a source's label, a result's tool, a handoff's agent."""
    text: str
    asked: str | None = None
    """For a result, its call's input as JSON. A result cannot vouch for what it only echoes."""
    side_effect: bool = False
    """For a result, whether the policy says that its tool acts. Every call that ends gives a
    document, even one that is empty or is no evidence, so that its act can be found."""
    is_error: bool = False
    approved: bool = False
    """For a result, whether a reviewer approved its call."""
    trusted: bool = True
    """An untrusted text may be quoted, but proves no approval."""


class Action(Struct, frozen=True):
    """What the ledger knows of one tool in this session."""

    tool: str
    side_effect: bool = False
    approved: bool = False
    """A reviewer approved a call."""
    allowed: bool = False
    """A call was allowed, by the policy or a reviewer."""
    done: bool = False
    """An allowed call returned without an error."""


class Context(Struct, frozen=True):
    """Where a handoff stands. Documents are named by the number that `Corpus.add` gave them."""

    parents: Sequence[int] = ()
    """The documents that the handoff directly follows."""
    evidence: int = 0
    """A bit for each source and result behind the handoff, its parents among them."""
    claims: Mapping[int, str] = {}
    """The part of the text that is said to come from one parent."""
    claims_evidence: Mapping[int, int] = {}
    """For each parent in `claims`, the bits of the evidence behind that parent."""
    guardrails: Sequence[Document] = ()
    """The session's guardrails: `text` is the guardrail and `event_id` its source."""
    actions: Mapping[str, Action] = {}
    severities: Mapping[str, str] = {}
    """The policy's changes to `RULES`: a severity, or "off"."""
