"""The ledger's entries and their hashes, as docs/ledger.md specifies them.

The header is hashed in its RFC 8785 form, with members at their defaults left out, so a later
format can add members and leave old hashes as they are. Content enters the header only as salted
digests, so it can be removed without breaking the chain.
"""

from hashlib import sha256

from msgspec import Struct
from msgspec.json import Encoder

from handrail.core.verdicts import Verdict

FORMAT = 1
ENGINE = 1
"""Raise this with any change that could make the fold or the detector write other bytes."""

NO_HASH = "0" * 64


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


class Entry(Struct, frozen=True, gc=False, forbid_unknown_fields=True):
    header: Header
    hash: str
    salt: str
    content: dict[str, str]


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
