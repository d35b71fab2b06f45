"""The JSON export, as docs/ledger.md specifies it.

All that an export says is a function of its entries. So it is checked by verifying those, making
the export again from them, and comparing the two.
"""

from codecs import BOM_UTF8
from collections.abc import Iterator
from hashlib import sha256
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from handrail.audit.checkpoints import Proof
from handrail.audit.faults import Fault
from handrail.audit.lineage import Graph, Node, NotFound
from handrail.core.canonical import AmbiguousJson, OverLimit, canonical, load_exact
from handrail.core.entries import Entry, Header
from handrail.core.limits import Limits
from handrail.core.wording import clipped, quoted
from handrail.errors import HandrailError
from handrail.wire.ledger import Source

EXPORT_FORMAT = 1

_SNIFFED_BYTES = 1 << 16
_LARGEST_BYTES = 1 << 30
_ROOMY = Limits(json_depth=210, json_values=2**40)
_encode = msgspec.json.Encoder(decimal_format="number").encode


class BadExport(HandrailError):
    """A file that begins as an export does, but is not one."""


class _Exported(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    header: Header
    hash: str
    salt: str | None = None
    content: dict[str, str] | None = None


class Export(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, rename="camel"):
    format: int
    exported_at: str
    verified: bool
    session_id: str
    event_id: str | None
    redacted: bool
    node_count: int
    chain: list[dict[str, Any]]
    entries: list[_Exported]
    proof: Proof | None
    checksum: str

    def ledger(self) -> list[Entry]:
        """Its entries. Those that are withheld have no salt and no content."""
        return [Entry(e.header, e.hash, e.salt or "", e.content or {}) for e in self.entries]

    def encode(self) -> bytes:
        return msgspec.json.format(_encode(self)) + b"\n"


def is_withheld(entry: Entry) -> bool:
    return not entry.salt and not entry.content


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
) -> Export:
    if redact:
        graph = Graph(Entry(entry.header, entry.hash, "", {}) for entry in graph.entries)
    chain = list(graph.nodes.values()) if event_id is None else graph.chain(event_id)
    shown = set() if redact else disclosed(chain)
    sealed = {"eventId": event_id, "exportedAt": exported_at, "head": graph.entries[-1].hash}
    return Export(
        format=EXPORT_FORMAT,
        exported_at=exported_at,
        verified=verified,
        session_id=graph.entries[0].header.session_id,
        event_id=event_id,
        redacted=redact,
        node_count=len(chain),
        chain=[node_fields(node, graph) for node in chain],
        entries=[
            _Exported(entry.header, entry.hash, entry.salt, entry.content)
            if entry.header.event_id in shown
            else _Exported(entry.header, entry.hash)
            for entry in graph.entries
        ],
        proof=proof,
        checksum=sha256(_encode(sealed)).hexdigest(),
    )


class ExportFile:
    """An export as it was found, before anything in it is trusted. Raises BadExport."""

    def __init__(self, path: Path) -> None:
        self.name = path.name
        if path.stat().st_size > _LARGEST_BYTES:
            raise BadExport(f"{self.name} is over 1 GiB, which no export is")
        try:
            self._written = load_exact(path.read_text(encoding="utf-8-sig"))
            form = self._written.get("format") if isinstance(self._written, dict) else None
            if isinstance(form, int) and form > EXPORT_FORMAT:
                raise BadExport(f"{self.name} is in format {form}, which needs a later release")
            self.export = msgspec.convert(self._written, Export)
        except (ValueError, AmbiguousJson, RecursionError) as error:
            cause = clipped(str(error), 300)
            raise BadExport(f"{self.name} is neither JSON Lines nor an export: {cause}") from None

    def difference(self) -> Fault | None:
        """The first thing that the export says and its entries do not."""
        export = self.export
        try:
            again = make_export(
                Graph(export.ledger()),
                exported_at=export.exported_at,
                verified=export.verified,
                event_id=export.event_id,
                redact=export.redacted,
                proof=export.proof,
            )
            found = next(_differences(load_exact(_encode(again).decode()), self._written), None)
        except (NotFound, AmbiguousJson, OverLimit, UnicodeError) as error:
            return Fault(str(error), self.name)
        if found:
            path, expected, actual = found
            problem = f"{path.lstrip('.')} is not what the entries say"
            return Fault(problem, self.name, expected=expected, actual=actual)
        for exported in export.entries:
            if exported.content is not None and not exported.content:
                return Fault("its content has been removed", self.name, export.session_id)
        if not export.verified:
            return Fault("the export was made from a ledger that did not verify", self.name)
        return None


def export_in(source: Source) -> ExportFile | None:
    """None unless the source is a file that holds an export."""
    if not isinstance(source, str | PathLike):
        return None
    try:
        with Path(source).open("rb") as file:
            opening = file.read(_SNIFFED_BYTES).removeprefix(BOM_UTF8).lstrip()
    except OSError as error:
        raise HandrailError(f"cannot read {source}: {error.strerror}") from None
    # A ledger's line is a whole entry. An export is indented, or else opens with its own member.
    first_line = opening.partition(b"\n")[0].strip()
    first_member = first_line[1:].lstrip().partition(b":")[0].strip(b'" ').decode(errors="replace")
    if first_line == b"{" or first_member in Export.__struct_encode_fields__:
        return ExportFile(Path(source))
    return None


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
    text = node.first.content.get("input")
    try:
        return None if text is None else load_exact(text)
    except (ValueError, AmbiguousJson, RecursionError):
        # Only a damaged ledger gets here, and it must still be possible to hand one over.
        return text


def _differences(expected: Any, actual: Any, path: str = "") -> Iterator[tuple[str, str, str]]:
    if isinstance(expected, dict) and isinstance(actual, dict):
        for name in expected | actual:
            inner = f"{path}.{name if name.isidentifier() else quoted(name)}"
            if name in expected and name in actual:
                yield from _differences(expected[name], actual[name], inner)
            else:
                yield (inner, "a value", "none") if name in expected else (inner, "none", "a value")
    elif isinstance(expected, list) and isinstance(actual, list):
        for index, pair in enumerate(zip(expected, actual, strict=False)):
            yield from _differences(*pair, f"{path}[{index}]")
        if len(expected) != len(actual):
            yield path, f"{len(expected)} items", str(len(actual))
    # Python takes true for 1.
    elif expected != actual or isinstance(expected, bool) != isinstance(actual, bool):
        yield path, *(clipped(canonical(value, _ROOMY), 200) for value in (expected, actual))  # type: ignore[misc]
