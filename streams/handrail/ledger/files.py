"""Writing a file so that it is private, is whole or absent, and never takes a ledger's place."""

import fcntl
import os
import re
import tempfile
from pathlib import Path

from handrail.errors import HandrailError

_SNIFFED_BYTES = 1 << 16
# Any line counts, since the first may be damaged. Tools such as `jq -S` reorder the members.
_LEDGER = rb'(?m)^(\xef\xbb\xbf)?\{\s*"(header|hash|salt|content)"\s*:'
_IRREPLACEABLE = {
    "a ledger": _LEDGER,
    "a private key": rb"(?m)^-----BEGIN [A-Z ]*PRIVATE KEY-----",
    "a signer's leaves": rb'\A\{"format":\d+,"hash":',
    "a checkpoint": rb"\A\S+\r?\n\d+\r?\n\S{44}\r?\n\r?\n\xe2\x80\x94 ",
}


def holds_a_ledger(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return re.search(_LEDGER, file.read(_SNIFFED_BYTES)) is not None


def check_replaceable(path: Path) -> None:
    """Raises if `path` holds what cannot be made again."""
    try:
        if not path.is_file():
            return
        with path.open("rb") as file:
            opening = file.read(_SNIFFED_BYTES)
            kinds = [kind for kind, shape in _IRREPLACEABLE.items() if re.search(shape, opening)]
            if kinds:
                raise HandrailError(f"{path} holds {kinds[0]}, which is never overwritten")
            # A guard locks its ledger even before the first entry.
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        raise HandrailError(f"{path} is in use as a ledger, and is never overwritten") from None
    except OSError as error:
        raise HandrailError(f"cannot write {path}: {error.strerror}") from None


def write_private(path: Path, data: bytes) -> None:
    """Writes a report or an export that only its owner can read, in place of any earlier one."""
    check_replaceable(path)
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(data)
        else:
            replace_file(path.resolve(), data, 0o600)
    except OSError as error:
        raise HandrailError(f"cannot write {path}: {error.strerror}") from None


def replace_file(path: Path, data: bytes, mode: int) -> None:
    """The bytes, and then the name, are on disk before this returns. Raises OSError."""
    descriptor, draft = tempfile.mkstemp(prefix=".handrail-", dir=path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fchmod(descriptor, mode)
            os.fsync(descriptor)
        Path(draft).replace(path)
    except BaseException:
        Path(draft).unlink(missing_ok=True)
        raise
    sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    """A new file's name is lost in a power cut until its folder has been synced."""
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
