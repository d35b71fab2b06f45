"""Where an in-process guard keeps its entries: in memory, or in a JSON Lines file."""

import codecs
import fcntl
import json
import os
import stat
from array import array
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Protocol

from handrail.core.entries import Entry
from handrail.core.verdicts import Verdict
from handrail.errors import HandrailError
from handrail.ledger.avro import Undecodable
from handrail.ledger.codecs import decode_entry_line, entry_line
from handrail.ledger.erasures import erasure_in, flaw_in, lacks_content
from handrail.ledger.files import sync_folder

_OPENING = b'{"header":'


class LedgerFileError(HandrailError):
    """A ledger file that cannot be resumed or written."""


class Ledger(Protocol):
    """Entries in the order of writing. The caller keeps threads apart."""

    def __len__(self) -> int: ...

    def append(self, entries: Sequence[Entry]) -> None:
        """Keep one session's next entries: all of them, or none.

        If one is an erasure, the entries before it lose their content in the same step.
        """

    def of_session(self, session_id: str) -> list[Entry]: ...

    def between(self, start: int, stop: int) -> Iterator[Entry]: ...

    def close(self) -> None: ...


class MemoryLedger:
    def __init__(self) -> None:
        self._entries: list[Entry] = []
        self._sessions: dict[str, list[int]] = {}

    def __len__(self) -> int:
        return len(self._entries)

    def append(self, entries: Sequence[Entry]) -> None:
        numbers = self._sessions.setdefault(entries[0].header.session_id, [])
        for entry in entries:
            if entry.is_erasure:
                for number in numbers:
                    self._entries[number] = self._entries[number].without_content()
            numbers.append(len(self._entries))
            self._entries.append(entry)

    def of_session(self, session_id: str) -> list[Entry]:
        return [self._entries[number] for number in self._sessions.get(session_id, ())]

    def between(self, start: int, stop: int) -> Iterator[Entry]:
        return iter(self._entries[start:stop])

    def close(self) -> None:
        pass


class FileLedger:
    """Only the lines' places stay in memory. One guard has the file at a time, since two would
    each spend the same token."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._absolute_path = path.absolute()
        self._process = os.getpid()
        self._bounds = array("q")
        """Where each entry's line starts, and then where the last one ends."""
        self._sessions: dict[str, array[int]] = {}
        try:
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        except OSError as error:
            raise LedgerFileError(f"{path}: {error.strerror}") from None
        self._file = os.fdopen(descriptor, "r+b", buffering=0)
        try:
            self._opened = os.fstat(descriptor)
            if not stat.S_ISREG(self._opened.st_mode):
                raise LedgerFileError(f"{path} is a pipe or a device, and could not be read back")
            self._lock()
            self._draft_path().unlink(missing_ok=True)
            if unfinished := self._index():
                self._rewrite(unfinished, ())
            if not len(self):
                # `touch` and a shell's `>` make a file that anyone can read.
                with suppress(PermissionError):
                    os.fchmod(descriptor, 0o600)
                sync_folder(path.resolve().parent)
        except BaseException as error:
            self._file.close()
            if isinstance(error, OSError):
                raise LedgerFileError(f"{path}: {error.strerror}") from None
            raise

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def append(self, entries: Sequence[Entry]) -> None:
        if os.getpid() != self._process:
            raise LedgerFileError(f"{self.path} was opened before a fork, and has only one writer")
        if erasure := erasure_in(entries):
            self._rewrite({erasure.header.session_id: erasure.header.seq}, entries)
            return
        lines = [entry_line(entry) for entry in entries]
        unwritten = memoryview(b"".join(lines))
        end = self._bounds[-1] + len(unwritten)
        self._check_in_place(self._bounds[-1])
        try:
            while unwritten:
                unwritten = unwritten[self._file.write(unwritten) :]
            if any(map(_must_outlast_a_power_cut, entries)):
                os.fsync(self._file.fileno())
            self._check_in_place(end)
        except BaseException as error:
            # Ctrl-C too: a line that the index lacks would have its `seq` written a second time.
            if self._bounds[-1] < self._file.seek(0, os.SEEK_END) <= end:
                self._file.truncate(self._bounds[-1])
            if not isinstance(error, OSError):
                raise
            raise LedgerFileError(f"cannot write to {self.path}: {error.strerror}") from None
        for entry, line in zip(entries, lines, strict=True):
            self._numbers(entry).append(len(self))
            self._bounds.append(self._bounds[-1] + len(line))

    def of_session(self, session_id: str) -> list[Entry]:
        return [self._read(number) for number in self._sessions.get(session_id, ())]

    def between(self, start: int, stop: int) -> Iterator[Entry]:
        return map(self._read, range(start, min(stop, len(self))))

    def close(self) -> None:
        self._file.close()

    def _draft_path(self) -> Path:
        """One name, so that a draft that a crash left is found: it holds others' content."""
        path = self._absolute_path.resolve()
        return path.with_name(f".{path.name[:200]}.erasing")

    def _rewrite(self, erased: Mapping[str, int], added: Sequence[Entry]) -> None:
        """Puts a new file in this one's place, with no content before each session's erasure."""
        self._check_in_place(self._bounds[-1])
        stripped = {n for id, seq in erased.items() for n in self._sessions.get(id, ())[:seq]}

        def lines() -> Iterator[bytes]:
            for number in range(len(self)):
                if number in stripped:
                    yield entry_line(self._read(number).without_content())
                else:
                    yield self._line(number)
            for entry in added:
                before = entry.header.seq < erased[entry.header.session_id]
                yield entry_line(entry.without_content() if before else entry)

        draft, bounds = self._draft_path(), array("q", [0])
        try:
            with ExitStack() as undo:
                flags = os.O_RDWR | os.O_CREAT | os.O_EXCL | os.O_APPEND
                descriptor = os.open(draft, flags, 0o600)
                file = undo.enter_context(os.fdopen(descriptor, "r+b", buffering=0))
                undo.callback(draft.unlink, missing_ok=True)
                fcntl.flock(file, fcntl.LOCK_EX)
                with open(descriptor, "ab", closefd=False) as buffered:
                    for line in lines():
                        bounds.append(bounds[-1] + buffered.write(line))
                os.fsync(descriptor)
                self._check_in_place(self._bounds[-1])
                draft.replace(self._absolute_path.resolve())
                undo.pop_all()
            for number, entry in enumerate(added, len(self)):
                self._numbers(entry).append(number)
            self._file.close()
            self._file, self._bounds, self._opened = file, bounds, os.fstat(descriptor)
            sync_folder(draft.parent)
        except OSError as error:
            raise LedgerFileError(f"cannot rewrite {self.path}: {error.strerror}") from None

    def _lock(self) -> None:
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise LedgerFileError(
                f"{self.path} is in use by another Guard; close that one, or share a worker"
            ) from None

    def _check_in_place(self, size_bytes: int) -> None:
        """Writes to an open file go on succeeding when its name has been given to another."""
        try:
            named = self._absolute_path.stat()
        except OSError as error:
            change = f"cannot be found ({error.strerror})"
        else:
            if not os.path.samestat(named, self._opened):
                change = "has been replaced"
            elif named.st_size != size_bytes:
                change = "has been cut or added to by another program"
            else:
                return
        raise LedgerFileError(
            f"{self.path} {change}, so this guard can record nothing more and decides nothing; "
            "start a new guard on the whole ledger, and do not rotate or edit a ledger in use"
        )

    def _numbers(self, entry: Entry) -> "array[int]":
        return self._sessions.setdefault(entry.header.session_id, array("q"))

    def _line(self, number: int) -> bytes:
        if self._file.closed:
            raise LedgerFileError(f"the guard that had {self.path} is closed")
        start, end = self._bounds[number : number + 2]
        return os.pread(self._file.fileno(), end - start, start)

    def _read(self, number: int) -> Entry:
        try:
            return decode_entry_line(self._line(number))
        except Undecodable:
            raise LedgerFileError(f"{self.path} has been changed by another program") from None

    def _index(self) -> dict[str, int]:
        """Notes where each entry lies, and drops what a crash left after the last whole one.

        Gives the `seq` of each erasure whose session still has content, as a copy of a topic may.
        """
        without_content: dict[str, int] = {}
        erasures: dict[str, int] = {}
        with open(self._file.fileno(), "rb", closefd=False) as file:
            end = file.seek(3 if file.read(3) == codecs.BOM_UTF8 else 0)
            self._bounds.append(end)
            last = b"\n"
            for number, stored in enumerate(file, 1):
                # After a power cut, a file can have its new length with zeros for its new bytes.
                line = stored.rstrip(b"\0")
                if line.strip():
                    entry = self._entry_at(number, line)
                    if entry is None:
                        break
                    session_id = entry.header.session_id
                    if lacks_content(entry):
                        without_content.setdefault(session_id, number)
                    elif entry.is_erasure and not flaw_in(entry):
                        without_content.pop(session_id, None)
                        erasures[session_id] = entry.header.seq
                    self._numbers(entry).append(len(self))
                    self._bounds.append(end)
                end += len(line)
                self._bounds[-1], last = end, line or last
        for number in without_content.values():
            problem = "the entry's content is gone, and no erasure is on record"
            raise LedgerFileError(f"{self.path} line {number}: {problem}")
        if end < self._file.seek(0, os.SEEK_END):
            self._file.truncate(end)
        if not last.endswith(b"\n"):
            self._bounds[-1] += self._file.write(b"\n")
        return {
            session_id: seq
            for session_id, seq in erasures.items()
            if not all(lacks_content(self._read(n)) for n in self._sessions[session_id][:seq])
        }

    def _entry_at(self, number: int, line: bytes) -> Entry | None:
        """None for a last line that a crash cut short: its decision was never given."""
        try:
            entry = decode_entry_line(line)
        except Undecodable as error:
            if _is_torn(line):
                return None
            raise LedgerFileError(f"{self.path} line {number}: {error}") from None
        if entry.header.seq != len(self._numbers(entry)):
            raise LedgerFileError(f"{self.path} line {number}: the entry is out of its order")
        if entry.content.keys() != entry.header.digests.keys() and not lacks_content(entry):
            raise LedgerFileError(f"{self.path} line {number}: the entry's content is not whole")
        return entry


def _is_torn(line: bytes) -> bool:
    """Whether this is the beginning of one entry, and nothing more."""
    if line.endswith(b"\n") or not _OPENING.startswith(line[: len(_OPENING)]):
        return False
    try:
        json.JSONDecoder().raw_decode(line.decode(errors="replace"))
    except json.JSONDecodeError:
        return True
    return False


def _must_outlast_a_power_cut(entry: Entry) -> bool:
    header = entry.header
    if header.verdict is Verdict.ALLOW and (header.side_effect or header.fence is not None):
        return True
    return header.verdict is Verdict.FREEZE or bool(header.tokens or entry.completed_lease)
