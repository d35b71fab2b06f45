"""An archive: a folder or a bucket with one ledger file for each session.

A file's name follows from its session's ID. So a session is found with no index, a copy that a
crash interrupted is replaced and not left behind, and erasing one session rewrites no other's.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec

from handrail.core.entries import Entry
from handrail.core.wording import quoted
from handrail.errors import HandrailError
from handrail.ledger.codecs import decode_entry_line, entry_line
from handrail.ledger.files import sync_folder

FORMAT = 1
_MANIFEST = "handrail-archive.json"


class _Manifest(msgspec.Struct):
    format: int


def is_archive(source: str | os.PathLike[str]) -> bool:
    """Whether this names a folder or a URL, and not a file."""
    return "://" in os.fspath(source) or Path(source).is_dir()


class ArchiveStore:
    def __init__(self, location: str | os.PathLike[str]) -> None:
        import fsspec

        location = os.fspath(location).removeprefix("file://")
        self._local = "://" not in location
        self.location = str(Path(location).resolve()) if self._local else location.rstrip("/")
        """As it is recorded, so that `erase` can find it from any folder."""
        if not self._local and urlsplit(location).password:
            raise HandrailError(
                "an archive's URL is recorded, so give its login in the environment"
            )
        try:
            self._files, self._root = fsspec.url_to_fs(self.location, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            advice = '; for S3, install the extra "s3"' if location.startswith("s3") else ""
            raise HandrailError(f"cannot open {self.location}: {error}{advice}") from None

    def create(self) -> None:
        if self._read(_MANIFEST) is None:
            self._write(_MANIFEST, msgspec.json.encode(_Manifest(FORMAT)) + b"\n")
        self.check()

    def check(self) -> None:
        manifest = self._read(_MANIFEST)
        if manifest is None:
            raise HandrailError(f"{self.location} is not an archive: it has no {_MANIFEST}")
        with suppress(msgspec.DecodeError):
            if msgspec.json.decode(manifest, type=_Manifest).format == FORMAT:
                return
        raise HandrailError(f"{self.location} is in a format that this release does not read")

    def files(self, session_id: str | None = None) -> Iterator[tuple[str, bytes]]:
        """Each session's file, or one's, with its name."""
        self.check()
        for name in self._names() if session_id is None else [_name_of(session_id)]:
            if (data := self._read(name)) is not None:
                yield name, data

    def entries(self, session_id: str) -> list[Entry]:
        """Raises Undecodable."""
        return list(map(decode_entry_line, (self._read(_name_of(session_id)) or b"").splitlines()))

    def store(self, entries: Sequence[Entry]) -> None:
        """Write one session, and read it back. Only the same chain, or its start, is replaced."""
        session_id = entries[0].header.session_id
        there = self.entries(session_id)
        if [each.hash for each in there] != [each.hash for each in entries[: len(there)]]:
            raise HandrailError(
                f"{self.location} holds another session called {quoted(session_id)}; "
                "give each deployment an archive of its own"
            )
        name, data = _name_of(session_id), b"".join(map(entry_line, entries))
        self._write(name, data)
        if self._read(name) != data:
            raise HandrailError(f"{self.location}/{name} does not hold what was written to it")

    def discard(self, session_id: str) -> None:
        """Delete a copy that was never finished."""
        with self._explained():
            for name in (_name_of(session_id), _draft_of(_name_of(session_id))):
                with suppress(FileNotFoundError):
                    self._files.rm_file(f"{self._root}/{name}")

    def _names(self) -> Iterator[str]:
        folders: list[str] = []
        with self._explained(), suppress(FileNotFoundError):
            folders = self._files.ls(f"{self._root}/sessions", detail=False)
        for folder in sorted(folders):
            with self._explained():
                paths = self._files.find(folder)
            names = (path.removeprefix(f"{self._root}/") for path in sorted(paths))
            yield from (name for name in names if name.endswith(".jsonl"))

    def _read(self, name: str) -> bytes | None:
        with self._explained(), suppress(FileNotFoundError):
            return bytes(self._files.cat_file(f"{self._root}/{name}"))
        return None

    def _write(self, name: str, data: bytes) -> None:
        with self._explained():
            if self._local:
                _write_durably(Path(self._root), name, data)
            else:
                self._files.pipe_file(f"{self._root}/{name}", data)

    @contextmanager
    def _explained(self) -> Iterator[Any]:
        try:
            yield
        # Each of fsspec's back ends lets its own client's errors through.
        except Exception as error:
            cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
            raise HandrailError(f"cannot use the archive at {self.location}: {cause}") from None


def _name_of(session_id: str) -> str:
    digest = sha256(session_id.encode()).hexdigest()
    return f"sessions/{digest[:2]}/{digest}.jsonl"


def share_before(name: str) -> float:
    """About how much of an archive comes before this file."""
    return int(name.split("/")[1], 16) / 256 if re.match("sessions/[0-9a-f]{2}/", name) else 0


def _draft_of(name: str) -> str:
    return f"{name}.draft"


def _write_durably(root: Path, name: str, data: bytes) -> None:
    """The topics are trimmed next, so the file must outlast a power cut."""
    path, draft = root / name, root / _draft_of(name)
    for folder in reversed([each for each in path.parents if not each.exists()]):
        folder.mkdir(mode=0o700, exist_ok=True)
        sync_folder(folder.parent)
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    sync_folder(path.parent)
