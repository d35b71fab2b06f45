"""The signer, which adds to a checkpoint folder. It signs only what it has verified."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import Self

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from handrail.audit import merkle, signed_notes
from handrail.audit.chains import ChainChecker
from handrail.audit.checkpoints import LEAF_FORMAT, CheckpointFolder, Leaf, leaf_bytes
from handrail.audit.faults import Faults, nothing_found
from handrail.audit.verifying import FilePath, Progress, SignedHeads
from handrail.clock import now_ms
from handrail.errors import HandrailError
from handrail.ledger.archives import is_archive
from handrail.ledger.disk_map import DiskBackedMap
from handrail.ledger.files import holds_a_ledger, replace_file
from handrail.ledger.reader import LedgerReader, Source

_PUBLIC = 0o644
"""A checkpoint is made to be handed out. The leaves, which name sessions, are private."""


class Signer:
    """Holds the folder's lock while the `with` block lasts. Each `sign` reads only what is new."""

    _reader: LedgerReader
    _resumed: bool

    def __init__(
        self, source: Source, key: Ed25519PrivateKey, folder: FilePath, origin: str | None = None
    ) -> None:
        if origin is not None and not signed_notes.KEY_NAME.fullmatch(origin):
            raise HandrailError("an origin has no spaces or plus signs: example.com/handrail, say")
        if isinstance(source, str | os.PathLike) and is_archive(source):
            raise HandrailError("a checkpoint is made from the ledger, and this is an archive")
        self.faults = Faults()
        self.note: str | None = None
        """The latest checkpoint."""
        self._source, self._key, self._folder, self._origin = (
            source,
            key,
            CheckpointFolder(folder),
            origin,
        )
        self._tree = merkle.Tree()

    def __enter__(self) -> Self:
        with ExitStack() as resources, self._writing():
            self._folder.path.mkdir(parents=True, exist_ok=True)
            leaves_path = self._folder.leaves_path
            if holds_a_ledger(leaves_path):
                raise HandrailError(f"{leaves_path} holds a ledger; use another folder")
            self._leaves = resources.enter_context(open(leaves_path, "a+b", opener=_privately))
            try:
                fcntl.flock(self._leaves, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise HandrailError(f"another signer is using {self._folder.path}") from None
            self._resume()
            self._leaves_opened = leaves_path.stat()
            self._reading = resources.enter_context(ExitStack())
            self._start_reading()
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def sign(self, *, growing: bool = False, progress: Progress | None = None) -> int:
        """How many sessions had grown. Signs nothing if none had, or if there are `faults`."""
        self._check_files_in_place()
        grown = DiskBackedMap()
        for entry in self._chains.read(self._reader, progress, growing):
            header = entry.header
            self._chains.add(entry, self._reader)
            self._signed.check(entry, self._reader)
            if header.seq >= self._signed.length(header.session_id):
                grown.put(header.session_id, b"")
        if not self._resumed:
            self._signed.check_all_present(self._chains, self._reader.archived)
            self._resumed = True
        if not (
            self.faults.count or self._chains.entries or growing or any(self._reader.all_archived())
        ):
            self.faults.add(nothing_found(None))
        if self.faults.count:
            return 0
        before, now = self._tree.size, now_ms()
        with self._writing():
            for session_id, _ in grown.items():
                self._append(session_id, now)
            if self._tree.size > before:
                self._publish()
        return self._tree.size - before

    def _start_reading(self) -> None:
        """From the ledger's first entry, against all that has been signed."""
        assert self.note is not None
        self._reading.close()
        self._chains, self._signed = ChainChecker(self.faults), SignedHeads(self.faults)
        self._signed.add(self._folder.leaves(signed_notes.read_checkpoint(self.note, None)))
        self._resumed = False
        self._ledger_opened = self._ledger_now()
        reader = LedgerReader(self._source, on_damage=self.faults.add_damage)
        self._reader = self._reading.enter_context(reader)

    def _ledger_now(self) -> os.stat_result | None:
        return (
            _status_of(Path(self._source)) if isinstance(self._source, str | os.PathLike) else None
        )

    def _check_files_in_place(self) -> None:
        path = self._folder.leaves_path
        if not _has_only_grown(self._leaves_opened, now := _status_of(path)):
            raise HandrailError(f"{path} has been replaced or cut; start the signer again")
        self._leaves_opened = now
        # An erasure puts a new file in the ledger's place, and the open one grows no more.
        before, self._ledger_opened = self._ledger_opened, self._ledger_now()
        if before and self._ledger_opened and not _has_only_grown(before, self._ledger_opened):
            self._start_reading()

    def _resume(self) -> None:
        folder = self._folder
        if not folder.note_path.exists():
            # Starting again under the same key and origin would fork the tree.
            if self._leaves.tell():
                raise HandrailError(
                    f"{folder.note_path} is missing; restore it, or use a new folder"
                )
            self._origin = self._origin or f"handrail/{os.urandom(8).hex()}"
            self._publish()
        self.note = signed_notes.load_note(folder.note_path)
        checkpoint = signed_notes.read_checkpoint(self.note, self._key.public_key())
        if self._origin not in (None, checkpoint.origin):
            raise HandrailError(f"{folder.path} holds the checkpoints of {checkpoint.origin}")
        self._origin, self._tree = checkpoint.origin, folder.tree(checkpoint)
        # Leaves past the note were written by a signer that died before it signed them.
        self._leaves.seek(0)
        signed_bytes, last = 0, b"\n"
        for last in islice(self._leaves, checkpoint.size):
            signed_bytes += len(last)
        self._leaves.truncate(signed_bytes)
        self._leaves.write(b"" if last.endswith(b"\n") else b"\n")

    def _append(self, session_id: str, now: int) -> None:
        head = self._chains.head(session_id)
        assert head is not None
        leaf = Leaf(
            format=LEAF_FORMAT,
            hash=head.hash,
            seq=head.length - 1,
            session_id=session_id,
            signed_at=now,
        )
        self._tree.append(line := leaf_bytes(leaf))
        self._leaves.write(line + b"\n")

    def _publish(self) -> None:
        """Leaves, then the note, then its name, each on disk before the next, or anyone sees it."""
        assert self._origin is not None
        self._leaves.flush()
        os.fsync(self._leaves.fileno())
        checkpoint = signed_notes.Checkpoint(self._origin, self._tree.size, self._tree.root)
        note = signed_notes.sign(checkpoint, self._key)
        replace_file(self._folder.note_path, note.encode(), _PUBLIC)
        self.note = note

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise HandrailError(f"cannot write to {self._folder.path}: {error.strerror}") from None


def _privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _status_of(path: Path) -> os.stat_result:
    try:
        return path.stat()
    except OSError as error:
        raise HandrailError(f"cannot read {path}: {error.strerror}") from None


def _has_only_grown(before: os.stat_result, now: os.stat_result) -> bool:
    return os.path.samestat(before, now) and before.st_size <= now.st_size
