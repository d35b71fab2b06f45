"""Verification: the chains, and then, if there is one, the checkpoint."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from os import PathLike
from pathlib import Path

from msgspec import Struct

from handrail.audit.chains import ChainChecker
from handrail.audit.checkpoints import CheckpointFolder, Leaf, check_proof
from handrail.audit.export_files import BadExport, ExportFile, export_in
from handrail.audit.faults import Fault, Faults, nothing_found
from handrail.audit.signed_notes import (
    BadCheckpoint,
    Checkpoint,
    load_note,
    public_key_from,
    read_checkpoint,
)
from handrail.core.entries import Entry
from handrail.errors import HandrailError
from handrail.ledger.archives import is_archive
from handrail.ledger.disk_map import DiskBackedMap
from handrail.ledger.erasures import lacks_content
from handrail.ledger.reader import LedgerReader, Source

FilePath = str | PathLike[str]
Progress = Callable[[float], None]

_ONLY_A_KEY_SHOWS = "a cut tail, a deleted session, or a history rewritten with fresh hashes"


class Verification(Struct, frozen=True, kw_only=True):
    ok: bool
    entries: int
    sessions: int
    repeats: int = 0
    """Equal repeats that were dropped."""
    erased: int = 0
    """Sessions that a reviewer has erased. Their chains are checked without their content."""
    archived: int = 0
    """Sessions that have left the topic for an archive, and so were not read."""
    signed: int = 0
    """Entries that a checkpoint covers, whose signature was checked."""
    checkpoint: str | None = None
    """That checkpoint, for a person."""
    faults: tuple[Fault, ...] = ()
    """Each session's first, up to 100 in all."""
    fault_count: int = 0
    unchecked: tuple[str, ...] = ()
    """What this verification could not tell."""


def verify(
    source: Source,
    session_id: str | None = None,
    *,
    public_key: str | None = None,
    checkpoints: FilePath | None = None,
    since: FilePath | None = None,
    progress: Progress | None = None,
) -> Verification:
    """Check a ledger or an export: every session, unless one is named.

    `checkpoints` is the signer's folder, and `since` an earlier checkpoint that it must extend.
    """
    verifier = Verifier(session_id, public_key, checkpoints, since)
    for _ in verifier.read(source, progress):
        pass
    return verifier.result()


def moment(unix_ms: int) -> str:
    try:
        time = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=unix_ms)
    except OverflowError:
        return f"{unix_ms} ms"
    return f"{time:%Y-%m-%d %H:%M:%S} UTC"


class SignedHeads:
    """What checkpoints have promised, to be held against the ledger."""

    def __init__(self, faults: Faults) -> None:
        self.latest_at: int | None = None
        self.elsewhere = 0
        self._faults = faults
        self._hashes, self._lengths = DiskBackedMap(), DiskBackedMap()

    def add(self, leaves: Iterable[Leaf]) -> None:
        for leaf in leaves:
            self._hashes.put(f"{leaf.session_id}:{leaf.seq}", leaf.hash.encode())
            length = max(leaf.seq + 1, self.length(leaf.session_id))
            self._lengths.put(leaf.session_id, b"%d" % length)
            self.latest_at = leaf.signed_at

    def length(self, session_id: str) -> int:
        return int(self._lengths.get(session_id) or 0)

    def check(self, entry: Entry, reader: LedgerReader) -> None:
        session_id, seq = entry.header.session_id, entry.header.seq
        signed = self._hashes.get(f"{session_id}:{seq}")
        if signed is not None and signed.decode() != entry.hash:
            problem = "this entry, or one before it, was rewritten after it was signed"
            fault = Fault(problem, reader.place, session_id, seq, signed.decode(), entry.hash)
            self._faults.add(fault)

    def check_all_present(
        self, chains: ChainChecker, is_archived: Callable[[str], object], in_archive: bool = False
    ) -> int:
        """How many entries were promised, leaving out those that lie elsewhere.

        The topic lacks its archived sessions. An archive lacks all others, and may lack a refused
        order that came after a session's archive entry.
        """
        total = 0
        for session_id, packed in self._lengths.items():
            length, head = int(packed), chains.head(session_id)
            if head is None and (in_archive or is_archived(session_id)):
                self.elsewhere += 1
                continue
            found = head.length if head else 0
            if in_archive and is_archived(session_id):
                length = min(length, found)
            total += length
            if found < length:
                problem = "its tail has been cut" if head else "the session has been deleted"
                expected = f"{length:,} entries"
                self._faults.add(Fault(problem, None, session_id, found, expected, f"{found:,}"))
        return total


class Verifier:
    """`verify`, for callers that also want the entries."""

    def __init__(
        self,
        session_id: str | None = None,
        public_key: str | None = None,
        checkpoints: FilePath | None = None,
        since: FilePath | None = None,
        *,
        indexed: bool = False,
    ) -> None:
        self.faults = Faults()
        self._indexed, self._reads_an_archive = indexed, False
        self._archived, self._archives = DiskBackedMap(), Counter[str]()
        self.file: ExportFile | None = None
        self.reader = LedgerReader(())
        self._session_id = session_id
        self._key = None if public_key is None else public_key_from(public_key)
        self._folder = None if checkpoints is None else CheckpointFolder(checkpoints)
        self._since = None if since is None else Path(since)
        self._chains, self._signed = ChainChecker(self.faults), SignedHeads(self.faults)
        self._checkpoint: Checkpoint | None = None
        self._withheld = 0

    def read(self, source: Source, progress: Progress | None = None) -> Iterator[Entry]:
        try:
            self.file = export_in(source)
        except BadExport as error:
            self.faults.add(Fault(str(error)))
            return
        # The checkpoint comes first, or a live signer could get ahead of what has been read.
        try:
            self._load_checkpoint()
        except BadCheckpoint as error:
            self.faults.add(Fault(str(error)))
        entries = self.file.export.ledger() if self.file else source
        exported = {each.header.seq: each for each in self.file.export.entries} if self.file else {}
        self._reads_an_archive = isinstance(source, str | PathLike) and is_archive(source)
        with LedgerReader(
            entries, self._session_id, self.faults.add_damage, indexed=self._indexed
        ) as self.reader:
            for session_id, note in self.reader.all_archived() if self._session_id is None else ():
                self._archived.put(session_id, b"1")
                self._archives[note.locations[-1]] += 1
            for entry in self._chains.read(self.reader, progress):
                digests = None
                if exported:
                    digests = exported[entry.header.seq].digests()
                    self._withheld += lacks_content(entry)
                self._chains.add(entry, self.reader, digests)
                if self._checkpoint:
                    self._signed.check(entry, self.reader)
                if self._reads_an_archive and entry.is_archival:
                    self._archived.put(entry.header.session_id, b"1")
                yield entry

    def result(self) -> Verification:
        faults, chains, checkpoint = self.faults, self._chains, self._checkpoint
        promised = self._signed.check_all_present(
            chains, self._archived.get, self._reads_an_archive
        )
        if not faults.count and not chains.entries and not self._archives:
            faults.add(nothing_found(self._session_id))
        if not faults.count and self.file and (difference := self._export_fault(self.file)):
            faults.add(difference)
        if (
            not faults.count
            and self._key
            and not promised
            and (chains.entries or not self._archives)
        ):
            faults.add(Fault("the checkpoint covers none of these entries"))
        signed = promised if self._key and not faults.count else 0
        described = None
        if signed and checkpoint:
            described = (
                f"{checkpoint.origin}, size {checkpoint.size:,}, "
                f"signed {moment(self._signed.latest_at or 0)}"
            )
        return Verification(
            ok=not faults.count,
            entries=chains.entries,
            sessions=chains.sessions,
            repeats=self.reader.repeats,
            erased=chains.erased,
            archived=self._archives.total(),
            signed=signed,
            checkpoint=described,
            faults=tuple(faults.listed),
            fault_count=faults.count,
            unchecked=tuple(self._unchecked(promised)),
        )

    def _export_fault(self, file: ExportFile) -> Fault | None:
        if len({entry.header.session_id for entry in file.export.entries}) > 1:
            return Fault("an export holds one session, and this holds more", file.name)
        if len(file.export.entries) != self._chains.entries:
            return Fault("an export holds each entry once, and this has repeats", file.name)
        return file.difference()

    def _load_checkpoint(self) -> None:
        since = None if self._since is None else load_note(self._since)
        # An export that names another session must not escape its own session's leaves.
        wanted = self.file.export.session_id if self.file else self._session_id
        if self.file and (proof := self.file.export.proof):
            self._checkpoint = check_proof(proof, self._key, None if self._folder else since)
            self._signed.add([proof.leaf])
        if folder := self._folder:
            checkpoint = read_checkpoint(load_note(folder.note_path), self._key)
            folder.tree(checkpoint)
            if since:
                folder.check_extends(checkpoint, read_checkpoint(since, self._key))
            if self._checkpoint:
                folder.check_extends(checkpoint, self._checkpoint)
            leaves = folder.leaves(checkpoint)
            self._signed.add(leaf for leaf in leaves if wanted in (None, leaf.session_id))
            self._checkpoint = checkpoint
        if self._checkpoint is None and (self._key or since):
            if self.file:
                raise BadCheckpoint("the export carries no proof; make it with --checkpoints")
            raise HandrailError("there is nothing signed to check: add --checkpoints FOLDER")

    def _unchecked(self, promised: int) -> Iterator[str]:
        if self._checkpoint is None:
            yield f"{_ONLY_A_KEY_SHOWS}; that takes a checkpoint and its public key"
        elif self._key is None:
            yield f"who signed the checkpoint, and so {_ONLY_A_KEY_SHOWS}; give the public key"
        else:
            if (newer := self._chains.entries - promised) > 0:
                yield f"who wrote the entries that are newer than the checkpoint ({newer:,})"
            if self._folder is None:
                yield "whether the session went on after this; the signer's folder shows that"
            elif self._since is None:
                yield "whether a later checkpoint exists; compare with one that you kept (--since)"
        for location, count in sorted(self._archives.items()):
            yield f"the sessions that were archived to {location} ({count:,}); verify that too"
        if self._reads_an_archive and self._signed.elsewhere:
            yield (
                f"the signed sessions that are not in this archive ({self._signed.elsewhere:,}); "
                "verify the brokers too, which say how many it should hold"
            )
        if changed := self._chains.erased_under_a_new_policy:
            yield (
                "that the policy was yours where a session was erased under another policy than "
                f"it had before ({changed:,}); `handrail show` names who erased it"
            )
        if self._withheld and not self._chains.erased:
            yield f"the content of the entries that the export withholds ({self._withheld:,})"
