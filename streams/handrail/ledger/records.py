"""The places where entries are stored, each read as it lies: repeats, damage and all."""

import os
import re
import time
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from io import BufferedIOBase, BufferedReader, BytesIO, FileIO
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import msgspec

from handrail.core.canonical import AmbiguousJson, load_exact
from handrail.core.entries import Entry
from handrail.errors import HandrailError
from handrail.kafka.topics import MESSAGE_BYTES
from handrail.ledger.archives import ArchiveStore, share_before
from handrail.ledger.avro import Undecodable
from handrail.ledger.codecs import decode_entry_line, entry_line

# JSON writes a control character in six bytes.
_LINE_BYTES = 6 * MESSAGE_BYTES

_NAMED = re.compile(rb'"session_id": ?("(?:[^"\\]|\\.){1,2000}"), ?"seq": ?(\d{1,15})')


class DamagedRecord(NamedTuple):
    """What is wrong where an entry should be, and whose entry that is, if it can still be told."""

    problem: str
    session_id: str | None = None
    seq: int | None = None


Stored = Entry | DamagedRecord


class EntryList:
    record = None

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._entries = iter(entries)
        self._number = 0

    @property
    def place(self) -> str:
        return f"entry {self._number}"

    def read(self) -> Iterator[Stored]:
        for entry in self._entries:
            self._number += 1
            yield entry

    def poll(self, seconds: float) -> Iterator[Stored]:
        return self.read()

    def fraction_read(self) -> Callable[[], float]:
        return lambda: 0

    def close(self) -> None:
        pass


class EntryFile:
    """JSON Lines, at a path or in a seekable file that stays its owner's to close."""

    record = None

    def __init__(self, source: str | PathLike[str] | BufferedIOBase, name: str = "input") -> None:
        self._number = 0
        self._file: BufferedIOBase
        self._borrowed = isinstance(source, BufferedIOBase)
        if isinstance(source, BufferedIOBase):
            self._name, self._file = name, source
            source.seek(0)
            return
        try:
            self._name = Path(source).name
            self._file = BufferedReader(FileIO(source), 1 << 16)
        except OSError as error:
            raise HandrailError(f"cannot read {source}: {error.strerror}") from None

    @property
    def place(self) -> str:
        return f"{self._name} line {self._number}"

    def read(self, *, growing: bool = False) -> Iterator[Stored]:
        while line := self._file.readline(_LINE_BYTES):
            if growing and not line.endswith(b"\n") and len(line) < _LINE_BYTES:
                self._file.seek(-len(line), 1)
                return
            self._number += 1
            # A power cut can leave zero bytes where the last writes should have been.
            line = line.rstrip(b"\0")
            if len(line) == _LINE_BYTES:
                yield DamagedRecord("the line is longer than any entry can be")
                return
            if text := line.removeprefix(BOM_UTF8).strip():
                found = _entry_in(text)
                yield found if isinstance(found, Entry) else _unreadable_line(found, text)

    def poll(self, seconds: float) -> Iterator[Stored]:
        before = self._number
        yield from self.read(growing=True)
        if self._number == before:
            time.sleep(min(seconds, 0.2))

    def fraction_read(self) -> Callable[[], float]:
        size = os.fstat(self._file.fileno()).st_size
        return lambda: self._file.tell() / size if size else 0

    def close(self) -> None:
        if not self._borrowed:
            self._file.close()


class EntryArchive:
    """Every session in an archive, or one."""

    record = None

    def __init__(self, store: ArchiveStore, session_id: str | None = None) -> None:
        self._store, self._session_id = store, session_id
        self.place = store.location
        self._fraction = 0.0

    def read(self) -> Iterator[Stored]:
        for name, data in self._store.files(self._session_id):
            lines = EntryFile(BytesIO(data), name)
            for stored in lines.read():
                self.place = lines.place
                yield stored
            self._fraction = share_before(name)

    def poll(self, seconds: float) -> Iterator[Stored]:
        return iter(())

    def fraction_read(self) -> Callable[[], float]:
        return lambda: self._fraction

    def close(self) -> None:
        pass


def _unreadable_line(problem: str, line: bytes) -> DamagedRecord:
    # Two lines that have run together may be two sessions', and then each must hear of it.
    if len(named := _NAMED.findall(line)) == 1:
        with suppress(msgspec.DecodeError, UnicodeError):
            return DamagedRecord(problem, msgspec.json.decode(named[0][0]), int(named[0][1]))
    return DamagedRecord(problem)


def _entry_in(line: bytes) -> Entry | str:
    """An entry, or what is wrong with the line."""
    if line.startswith(b"%PDF"):
        return "this is a PDF: save the export.json that is attached to it, and use that"
    if not line.startswith(b"{") or b"\0" in line[:2]:
        return "not a ledger entry: a ledger is JSON Lines in UTF-8, with an object on each line"
    try:
        entry = decode_entry_line(line)
        written = entry_line(entry)
        # Another tool may have rewritten the line. Of repeated members the decoder takes the
        # last where a person reads the first, and a default that is spelled out is not hashed.
        if written[:-1] != line and load_exact(line.decode()) != msgspec.json.decode(written):
            return "the header spells out a member that is at its default, and so is not hashed"
    except (Undecodable, AmbiguousJson) as error:
        return str(error)
    return entry
