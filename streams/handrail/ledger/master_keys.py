"""How a session's key is stored: as it is, or wrapped by a master key (RFC 3394).

A master key file has one key on each line, as 64 hex digits. The first wraps, and any unwraps.
"""

import os
import re
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import Self

from cryptography.hazmat.primitives.keywrap import InvalidUnwrap, aes_key_unwrap, aes_key_wrap

from handrail.errors import HandrailError
from handrail.ledger.sealing import KEY_BYTES

_BARE, _WRAPPED = b"\x01", b"\x02"
_NAME_BYTES = 8
_LINE = re.compile("[0-9a-fA-F]{64}")
_FILE_CHARACTERS = 2**16


def new_master_key() -> str:
    return os.urandom(32).hex()


def _name_of(master: bytes) -> bytes:
    return sha256(master).digest()[:_NAME_BYTES]


class MasterKeys:
    def __init__(self, keys: Sequence[bytes] = ()) -> None:
        self._keys = {_name_of(key): key for key in keys}
        self._prefix = _WRAPPED + _name_of(keys[0]) if keys else _BARE

    @classmethod
    def load(cls, path: str | os.PathLike[str] | None) -> Self:
        if path is None:
            return cls()
        try:
            with Path(path).open(encoding="utf-8-sig", errors="replace") as file:
                lines = file.read(_FILE_CHARACTERS).split()
        except OSError as error:
            raise HandrailError(f"cannot read the master key in {path}: {error.strerror}") from None
        if not lines or not all(map(_LINE.fullmatch, lines)):
            raise HandrailError(
                f"{path} must hold one master key a line, as 64 hex digits; "
                "`handrail keys new-master` makes one"
            )
        return cls([bytes.fromhex(line) for line in lines])

    def wrap(self, secret: bytes) -> bytes:
        master = self._keys.get(self._prefix[1:])
        return self._prefix + (aes_key_wrap(master, secret) if master else secret)

    def is_current(self, stored: bytes) -> bool:
        """Whether `wrap` would store this key as it is stored."""
        return stored.startswith(self._prefix)

    def unwrap(self, stored: bytes) -> bytes:
        form, name, wrapped = stored[:1], stored[1 : 1 + _NAME_BYTES], stored[1 + _NAME_BYTES :]
        if form == _BARE and len(stored) == 1 + KEY_BYTES:
            return stored[1:]
        if form != _WRAPPED:
            raise HandrailError("a session's key is in a form that this release does not read")
        if name not in self._keys:
            raise HandrailError(
                f"a session's key is wrapped by the master key {name.hex()}; "
                "name a file that holds it in HANDRAIL_MASTER_KEY_FILE"
            )
        try:
            return aes_key_unwrap(self._keys[name], wrapped)
        except InvalidUnwrap:
            raise HandrailError("a session's key has been changed since it was wrapped") from None
