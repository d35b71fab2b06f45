"""What the ledger holds: its sessions, and one session's history."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path

from msgspec.json import Decoder, Encoder
from msgspec.structs import replace

from handrail.audit.checkpoints import CheckpointFolder, Proof
from handrail.audit.export_files import export_in
from handrail.audit.exports import Export, Salts, disclosed, make_export
from handrail.audit.faults import Fault
from handrail.audit.lineage import Graph, NotFound
from handrail.audit.signed_notes import load_note
from handrail.audit.verifying import FilePath, Progress, Verification, Verifier
from handrail.core.entries import Entry
from handrail.core.verdicts import Verdict
from handrail.core.wording import quoted
from handrail.errors import HandrailError
from handrail.ledger.disk_map import DiskBackedMap
from handrail.ledger.erasures import lacks_content
from handrail.ledger.projections import SessionSummary as SessionSummary
from handrail.ledger.reader import LedgerReader, Source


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


_pack, _unpack = Encoder().encode, Decoder(SessionSummary).decode


def sessions(source: Source, *, progress: Progress | None = None) -> Iterator[SessionSummary]:
    """Every session, in the order of their IDs. Hashes are not checked; damage is raised."""
    file = export_in(source)
    summaries, held = DiskBackedMap(), DiskBackedMap()
    with LedgerReader(file.export.ledger() if file else source) as ledger:
        for entry in ledger.read(progress):
            header = entry.header
            packed = summaries.get(header.session_id)
            summary = _unpack(packed) if packed else None
            summary = summary or SessionSummary(
                session_id=header.session_id, started_at=header.time
            )
            key = f"{len(header.session_id)}:{header.session_id}{header.event_id}"
            was_held = summary.held > 0 and held.get(key) is not None
            if header.verdict is Verdict.HOLD:
                held.put(key, b"")
            summary.add(header, was_held=was_held)
            summaries.put(header.session_id, _pack(summary))
    return (_unpack(packed) for _, packed in summaries.items())


def history(
    source: Source,
    session_id: str,
    *,
    public_key: str | None = None,
    checkpoints: FilePath | None = None,
    since: FilePath | None = None,
) -> History:
    """Read and verify one session. From the brokers, only its partition is read."""
    proof = None
    if checkpoints is not None:
        earlier = None if since is None else load_note(Path(since))
        proof = CheckpointFolder(checkpoints).prove(session_id, earlier)
    verifier = Verifier(session_id, public_key, checkpoints, since)
    entries = list(verifier.read(source))
    if not entries:
        faults = verifier.faults.listed
        cause = f"; {faults[0]}" if faults else ""
        raise NotFound(f"the ledger holds no session {quoted(session_id)}{cause}")
    if verifier.file is None:
        return History(entries, verifier.result(), proof, {})
    export = verifier.file.export
    return History(entries, verifier.result(), proof or export.proof, export.salts())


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
