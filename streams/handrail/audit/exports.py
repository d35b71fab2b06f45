"""The JSON export, as docs/ledger.md specifies it."""

from collections.abc import Mapping
from hashlib import sha256
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from handrail.audit.checkpoints import Proof
from handrail.audit.lineage import Graph, Node
from handrail.core.canonical import AmbiguousJson, load_exact
from handrail.core.entries import Entry, Header
from handrail.ledger.erasures import erasure_in

EXPORT_FORMAT = 2
"""Format 2 adds `erased`. Any other session is still written in format 1, which more can read."""

_encode = msgspec.json.Encoder(decimal_format="number").encode

Salts = dict[str, Annotated[str, Meta(pattern="^[0-9a-f]{64}$", max_length=64)]]
"""The salt of each piece of an entry's content."""


class _Exported(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    header: Header
    hash: str
    salt: str | None = None
    salts: Salts | None = None
    content: dict[str, str] | None = None

    def digests(self) -> dict[str, str] | None:
        """What its content hashes to, where the entry's own salt is not there to say."""
        if self.salt:
            return None
        if not self.content:
            return self.header.digests
        salts = self.salts or {}
        return {
            name: sha256(bytes.fromhex(salts.get(name, "")) + text.encode()).hexdigest()
            for name, text in self.content.items()
        }


class ErasedBy(Struct, frozen=True, forbid_unknown_fields=True):
    by: str
    at: int
    """Unix milliseconds."""


class Export(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, rename="camel"):
    format: int
    exported_at: str
    verified: bool
    session_id: str
    event_id: str | None
    redacted: bool
    erased: ErasedBy | UnsetType = UNSET
    node_count: int
    chain: list[dict[str, Any]]
    entries: list[_Exported]
    proof: Proof | None
    checksum: str

    def ledger(self) -> list[Entry]:
        """Its entries. Those that are withheld have no salt and no content."""
        return [Entry(e.header, e.hash, e.salt or "", e.content or {}) for e in self.entries]

    def salts(self) -> dict[int, Salts]:
        return {entry.header.seq: entry.salts for entry in self.entries if entry.salts}

    def encode(self) -> bytes:
        return msgspec.json.format(_encode(self)) + b"\n"


def erased_by(graph: Graph) -> ErasedBy | None:
    erasure = erasure_in(graph.entries)
    if erasure is None:
        return None
    return ErasedBy(", ".join(erasure.header.reviewers), erasure.header.time)


def disclosed(chain: list[Node]) -> set[str]:
    """The events whose content an export of these shows: calls bring results and approvals."""
    return {part.id for node in chain for part in (node, node.ending, *node.approvals) if part}


def make_export(
    graph: Graph,
    *,
    exported_at: str,
    verified: bool,
    event_id: str | None,
    redact: bool,
    proof: Proof | None,
    salts: Mapping[int, Salts],
) -> Export:
    """`salts`, by seq, is for entries that came from an export with no salt of their own."""
    erasure = erasure_in(graph.entries)
    # Only an erasure whose order is there to be checked excuses missing content.
    erased_before = erasure.header.seq if erasure and erasure.token else 0
    if redact or erased_before:
        # An erased session's content can linger until its key is destroyed, and must not get out.
        graph = Graph(
            entry.without_content() if redact or entry.header.seq < erased_before else entry
            for entry in graph.entries
        )
    chain = list(graph.nodes.values()) if event_id is None else graph.chain(event_id)
    shown = set() if redact else disclosed(chain)
    if erasure and not redact:
        shown.add(erasure.header.event_id)
    sealed = {"eventId": event_id, "exportedAt": exported_at, "head": graph.entries[-1].hash}
    return Export(
        format=EXPORT_FORMAT if erasure else 1,
        exported_at=exported_at,
        verified=verified,
        session_id=graph.entries[0].header.session_id,
        event_id=event_id,
        redacted=redact,
        erased=erased_by(graph) or UNSET,
        node_count=len(chain),
        chain=[node_fields(node, graph) for node in chain],
        entries=[
            _shown(entry, event_id is None, salts.get(entry.header.seq, {}))
            if entry.header.event_id in shown and entry.header.seq >= erased_before
            else _Exported(entry.header, entry.hash)
            for entry in graph.entries
        ],
        proof=proof,
        checksum=sha256(_encode(sealed)).hexdigest(),
    )


def _shown(entry: Entry, whole: bool, known: Salts) -> _Exported:
    if whole and entry.salt:
        return _Exported(entry.header, entry.hash, salt=entry.salt, content=entry.content)
    # One envelope's entries share a salt, which would let a reader test guesses at withheld ones.
    salts = {
        name: known.get(name)
        or sha256(f"{entry.salt}:{entry.header.seq}:{name}".encode()).hexdigest()
        for name in entry.content
    }
    return _Exported(entry.header, entry.hash, salts=salts, content=entry.content)


def node_fields(node: Node, graph: Graph) -> dict[str, Any]:
    first, last = node.first.header, node.last.header
    call = graph.nodes.get(last.call_id or "", node).first.header
    ending = (node.ending or node).last.header
    return {
        "id": node.id,
        "parentId": node.parents[0] if node.parents else None,
        "parentIds": node.parents,
        "type": node.type,
        "toolName": call.tool,
        "agentId": call.agent_id,
        "serverName": call.server,
        "input": _input_of(node),
        "output": node.output,
        "isError": ending.is_error,
        "durationMs": ending.duration_ms,
        "timestamp": first.time,
        "hash": node.last.hash,
        "verdict": last.verdict,
        "reason": last.reason,
    }


def _input_of(node: Node) -> Any:
    text = node.first.input
    try:
        value = None if text is None else load_exact(text)
        _encode(value)
    except (ValueError, AmbiguousJson, RecursionError):
        # Only a damaged ledger gets here, and it must still be possible to hand one over.
        return text
    return value
