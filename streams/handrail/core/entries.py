"""The ledger's entries and their hashes, as docs/ledger.md specifies them.

The header is hashed in its RFC 8785 form, with members at their defaults left out, so a later
format can add members and leave old hashes as they are. Content enters the header only as salted
digests, so it can be removed without breaking the chain.
"""

from collections.abc import Callable
from enum import StrEnum
from hashlib import sha256
from types import GenericAlias
from typing import Protocol, TypeVar, cast

from msgspec import Struct
from msgspec.json import Decoder, Encoder

from handrail.core.analysis import Analysis
from handrail.core.findings import Finding
from handrail.core.leases import read_lease
from handrail.core.verdicts import Verdict

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

FORMAT = 1
ENGINE = 2
"""Raise this with any change that could make the fold write other bytes for the same answers."""

NO_HASH = "0" * 64

_LEASE_PIECES = frozenset({"lease", "complete", "release", "doubt"})
_UNCOMMON_PIECES = _LEASE_PIECES | {"analysis", "findings", "recovery", "result", "rule"}


class Link(Struct, frozen=True, omit_defaults=True, gc=False, forbid_unknown_fields=True):
    """A causal parent, and the hash of its latest entry if it has one yet."""

    id: str
    hash: str | None = None


class Header(
    Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False, forbid_unknown_fields=True
):
    format: int
    engine: int
    session_id: str
    seq: int
    previous: str
    offset: int
    """The log offset of the envelope that caused this entry."""
    time: int
    policy: str
    event_id: str
    type: str
    verdict: Verdict
    reason: str
    frozen: bool
    parents: tuple[Link, ...]
    digests: dict[str, str]
    agent_id: str | None = None
    tool: str | None = None
    server: str | None = None
    dry_run: bool = False
    call_id: str | None = None
    is_error: bool = False
    duration_ms: int | None = None
    timestamp: int | None = None
    traceparent: str | None = None
    expires_at: int | None = None
    fence: int | None = None
    side_effect: bool = False
    not_evidence: bool = False
    reviewers: tuple[str, ...] = ()
    tokens: tuple[str, ...] = ()
    """The IDs of the tokens that a reviewer's event brought, or that a call spent."""
    would_verdict: Verdict | None = None
    would_reason: str | None = None


class Ending(StrEnum):
    """How a call ended."""

    SUCCEEDED = "succeeded"
    FAILED = "failed"
    UNKNOWN = "unknown"
    NOT_RUN = "not_run"

    @classmethod
    def reported(cls, is_error: bool, unknown: bool = False, not_run: bool = False) -> "Ending":
        if unknown:
            return cls.UNKNOWN
        if not_run:
            return cls.NOT_RUN
        return cls.FAILED if is_error else cls.SUCCEEDED


class _Piece(Protocol[T_co]):
    """One named piece of an entry's content, read as its type."""

    def __get__(self, entry: "Entry", owner: object = None, /) -> T_co: ...


def _piece(name: str, read: Callable[[str], T], absent: T) -> _Piece[T]:
    def get(entry: "Entry") -> T:
        stored = entry.content.get(name)
        return absent if stored is None else read(stored)

    return cast(_Piece[T], property(get))


def _text(name: str, absent: T) -> _Piece[str | T]:
    return cast(_Piece[str | T], property(lambda entry: entry.content.get(name, absent)))


def _optional(name: str, read: Callable[[str], T]) -> _Piece[T | None]:
    return _piece(name, read, None)


def _flag(name: str, absent: bool = False) -> _Piece[bool]:
    return _piece(name, "true".__eq__, absent)


def _several(name: str, kind: type[T]) -> _Piece[tuple[T, ...]]:
    return _piece(name, Decoder(GenericAlias(tuple, (kind, ...))).decode, ())


class Entry(Struct, frozen=True, gc=False, forbid_unknown_fields=True):
    """Read the content through the attributes below. A redacted entry has none of it."""

    header: Header
    hash: str
    salt: str
    content: dict[str, str]

    # In every entry.
    message = _text("message", "")
    event_digest = _text("event_digest", "")
    # The event's own fields, in its first entry.
    text = _text("text", None)
    label = _text("label", None)
    guardrail = _text("guardrail", None)
    input = _text("input", None)
    idempotency_key = _text("idempotency_key", None)
    output = _text("output", None)
    token = _text("token", None)
    lock_scope = _text("lock_scope", None)
    run_by = _text("run_by", None)
    outcome_unknown = _flag("outcome_unknown")
    not_run = _flag("not_run")
    trusted = _flag("trusted", absent=True)
    """A source's field. For a call and its result, what the policy said of the tool."""
    claims = _optional("claims", Decoder(dict[str, str]).decode)
    named_parents = _optional("parents", Decoder(tuple[str, ...]).decode)
    # What it was decided under, and on.
    policy_text = _text("policy", None)
    analysis = _optional("analysis", Decoder(Analysis).decode)
    # The outcome.
    findings = _several("findings", Finding)
    rule = _text("rule", None)
    result = _text("result", None)
    lease = _optional("lease", read_lease)
    completed_lease = _optional("complete", read_lease)
    released_lease = _optional("release", read_lease)
    doubted_lease = _optional("doubt", read_lease)
    reserved_tokens = _several("reserved", str)
    verified_text = _text("verified_text", None)
    # JSON whose types lie above this module: see `envelopes.reply_in` and `decisions.decision_of`.
    answer_json = _text("answer", None)
    recovery_json = _text("recovery", None)
    # For an event over a limit that shadow mode allowed, why it would have been refused.
    fault = _text("fault", None)

    # In an erasure's entry: digests of the keys, locks and charges that outlive the content.
    kept = _text("kept", None)
    # In an archive's entry: the IDs of the signed orders to erase that were refused before it.
    refused_erasures = _several("refused_erasures", str)

    def without_content(self) -> "Entry":
        return Entry(self.header, self.hash, "", {})

    @property
    def is_erasure(self) -> bool:
        return self.header.type == "erase" and self.header.verdict is Verdict.ALLOW

    @property
    def is_archival(self) -> bool:
        return self.header.type == "archive"

    @property
    def concerns_a_lease(self) -> bool:
        return not _LEASE_PIECES.isdisjoint(self.content)

    @property
    def names_parents(self) -> bool:
        return self.content.get("parents", "[]") != "[]"

    @property
    def is_analysed(self) -> bool:
        return "analysis" in self.content

    @property
    def is_plain(self) -> bool:
        """Whether it holds no analysis, lease or details of a decision, as most entries do not."""
        return _UNCOMMON_PIECES.isdisjoint(self.content)

    @property
    def ending(self) -> Ending | None:
        """How this entry ends the call `header.call_id`, if it does, whatever its verdict."""
        if stored := self.content.get("ending"):
            return Ending(stored)
        return plain_ending(self.header.type, self.header.verdict, self.header.is_error)


def plain_ending(event_type: str, verdict: Verdict, is_error: bool) -> Ending | None:
    """The ending that a header implies. Any other is stored in the content."""
    if event_type in ("tool_result", "settle") and verdict is Verdict.ALLOW:
        return Ending.FAILED if is_error else Ending.SUCCEEDED
    return None


# Every key is ASCII and every number an integer below 2**53, so sorted JSON is RFC 8785.
canonical_header = Encoder(order="sorted").encode


def header_hash(header: Header) -> str:
    return sha256(canonical_header(header)).hexdigest()


def content_digests(salt: str, seq: int, content: dict[str, str]) -> dict[str, str]:
    """Each piece's digest: SHA-256 of its own salt and its UTF-8 bytes."""
    return {
        name: sha256(sha256(f"{salt}:{seq}:{name}".encode()).digest() + text.encode()).hexdigest()
        for name, text in content.items()
    }
