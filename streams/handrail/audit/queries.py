"""Sessions' histories, and their exports."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from handrail.audit.checkpoints import CheckpointFolder, Proof
from handrail.audit.export_files import export_in
from handrail.audit.exports import Export, Salts, disclosed, make_export
from handrail.audit.faults import Fault
from handrail.audit.finding import entries_for, matching
from handrail.audit.lineage import Graph, NotFound
from handrail.audit.signed_notes import load_note
from handrail.audit.verifying import FilePath, Progress, Verification, Verifier
from handrail.core.entries import Entry
from handrail.core.wording import quoted
from handrail.errors import HandrailError
from handrail.ledger.codecs import decode_entry_line, entry_line
from handrail.ledger.disk_map import DiskBackedMap
from handrail.ledger.erasures import lacks_content
from handrail.ledger.filters import Filter
from handrail.ledger.reader import Source


class History(Graph):
    """One session's entries, the graph that they make, and whether they verify."""

    def __init__(
        self,
        entries: Iterable[Entry],
        verification: Verification,
        proof: Proof | None,
        salts: Mapping[int, Salts],
    ) -> None:
        super().__init__(entries)
        self.session_id = self.entries[0].header.session_id
        self.verification = verification
        self.proof = proof
        self._salts = salts

    def _export(self, event_id: str | None, redact: bool) -> Export:
        chain = list(self.nodes.values()) if event_id is None else self.chain(event_id)
        shown = (self.nodes[shown_id].first for shown_id in disclosed(chain))
        withheld = not self.verification.erased and any(map(lacks_content, shown))
        if not redact and self.verification.ok and withheld:
            raise HandrailError("the source withholds that content, so it needs --redact")
        return make_export(
            self,
            exported_at=datetime.now(UTC).isoformat("T", "milliseconds").replace("+00:00", "Z"),
            verified=self.verification.ok,
            event_id=event_id,
            redact=redact,
            proof=self.proof,
            salts=self._salts,
        )


def history(
    source: Source,
    session_id: str,
    *,
    public_key: str | None = None,
    checkpoints: FilePath | None = None,
    since: FilePath | None = None,
) -> History:
    """Read and verify one session. On the brokers, the index finds its records."""
    proof = None
    if checkpoints is not None:
        earlier = None if since is None else load_note(Path(since))
        proof = CheckpointFolder(checkpoints).prove(session_id, earlier)
    verifier = Verifier(session_id, public_key, checkpoints, since, indexed=True)
    entries = list(verifier.read(source))
    if not entries:
        faults = verifier.faults.listed
        cause = f"; {faults[0]}" if faults else ""
        raise NotFound(f"the ledger holds no session {quoted(session_id)}{cause}")
    if verifier.file is None:
        return History(entries, verifier.result(), proof, {})
    export = verifier.file.export
    return History(entries, verifier.result(), proof or export.proof, export.salts())


def histories(
    source: Source, where: Filter, *, progress: Progress | None = None, **signed: Any
) -> Iterator[History]:
    """Each session that matches. The source is read once. `signed` is as for `history`."""
    lines = DiskBackedMap()

    def kept(entries: Iterable[Entry]) -> Iterator[Entry]:
        for entry in entries:
            lines.put(f"{entry.header.session_id}:{entry.header.seq}", entry_line(entry))
            yield entry

    is_export = export_in(source) is not None
    for summary in matching(kept(entries_for(source, where, progress)), where):
        stored = (lines.get(f"{summary.session_id}:{seq}") or b"" for seq in count())
        entries = map(decode_entry_line, takewhile(bool, stored))
        yield history(source if is_export else entries, summary.session_id, **signed)


def export_json(history: History, event_id: str | None = None, *, redact: bool = False) -> bytes:
    """A session, or one event's chain, as a file that `verify` can check offline."""
    return history._export(event_id, redact).encode()


def export_pdf(history: History, event_id: str | None = None, *, redact: bool = False) -> bytes:
    """The same as a report for people, with that file attached. Needs the extra `pdf`."""
    try:
        from handrail.audit.pdf.report import render
    except ModuleNotFoundError as error:
        raise HandrailError(f'a PDF needs {error.name}: pip install ".[pdf]"') from None
    verification = history.verification
    if redact or event_id is not None:
        verification = replace(verification, faults=tuple(map(_unquoted, verification.faults)))
    return render(history._export(event_id, redact), verification)


def _unquoted(fault: Fault) -> Fault:
    """A fault in an export's `chain` quotes content, which a partial report must not disclose."""
    if fault.session_id is None and fault.expected is not None:
        return Fault("the export is not what its entries say", fault.place)
    return fault
