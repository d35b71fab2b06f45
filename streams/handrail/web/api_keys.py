"""API keys and their roles. A key opens routes; only a reviewer's signature approves anything."""

import hmac
import re
import tomllib
from enum import StrEnum
from hashlib import sha256
from pathlib import Path

import msgspec
from msgspec import Struct

from handrail.errors import HandrailError

# RFC 6750's alphabet. The length makes guessing hopeless, so failures need no limit of their own.
_SECRET = re.compile(r"[A-Za-z0-9._~+/=-]{16,}")
_DIGEST = re.compile("[0-9a-fA-F]{64}")


class KeyRole(StrEnum):
    AGENT = "agent"
    REVIEWER = "reviewer"
    AUDITOR = "auditor"


class Caller(Struct, frozen=True):
    name: str | None
    roles: frozenset[KeyRole]
    session_prefix: str = ""

    def may_see(self, session_id: str) -> bool:
        return session_id.startswith(self.session_prefix)


LOCAL_CALLER = Caller(None, frozenset(KeyRole))
"""Whoever reaches a server that has no keys."""
NOBODY = Caller(None, frozenset())


class _KeyTable(Struct, forbid_unknown_fields=True):
    role: KeyRole
    secret: str | None = None
    sha256: str | None = None
    session_prefix: str = ""


class ApiKeys:
    def __init__(self, text: str) -> None:
        try:
            document = tomllib.loads(text)
        except (ValueError, RecursionError) as error:
            raise HandrailError(f"not valid TOML: {error}") from None
        tables = document.pop("keys", None)
        if document or not tables or not isinstance(tables, dict):
            raise HandrailError("it needs one [keys.NAME] table for each key, and nothing else")
        self._callers: dict[bytes, Caller] = {}
        for name, table in tables.items():
            digest, caller = _read_key(name, table)
            if twin := self._callers.get(digest):
                raise HandrailError(f"keys.{name} has the same secret as keys.{twin.name}")
            self._callers[digest] = caller
        _check_tenants_are_apart(list(self._callers.values()))

    @classmethod
    def load(cls, path: Path) -> "ApiKeys":
        try:
            return cls(path.read_text(encoding="utf-8-sig"))
        except UnicodeDecodeError:
            raise HandrailError(f"{path}: the file is not UTF-8; save it as UTF-8") from None
        except OSError as error:
            raise HandrailError(f"{path}: {error.strerror}") from None
        except HandrailError as error:
            raise HandrailError(f"{path}: {error}") from None

    def caller_with(self, secret: str) -> Caller | None:
        offered = sha256(secret.encode()).digest()
        found = None
        # Every key is compared, so the time taken says nothing of which one came close.
        for digest, caller in self._callers.items():
            if hmac.compare_digest(digest, offered):
                found = caller
        return found


def _check_tenants_are_apart(callers: list[Caller]) -> None:
    """Of "acme" and "acme2", the first would read both. "acme/" and "acme/eu/" are meant so."""
    by_prefix = {caller.session_prefix: caller for caller in callers}
    for prefix, other in by_prefix.items():
        for length in range(1, len(prefix)):
            wider = by_prefix.get(prefix[:length])
            if wider and prefix[length - 1 : length + 1].isalnum():
                raise HandrailError(
                    f"keys.{wider.name} would reach the sessions of keys.{other.name}; "
                    'end each session_prefix with a separator, such as "/"'
                )


def _read_key(name: str, table: object) -> tuple[bytes, Caller]:
    try:
        key = msgspec.convert(table, _KeyTable)
    except msgspec.ValidationError as error:
        raise HandrailError(
            f"keys.{name}: {error}. A key has a role ({', '.join(KeyRole)}), a secret or its "
            "sha256, and may have a session_prefix"
        ) from None
    caller = Caller(name, frozenset({key.role}), key.session_prefix)
    match key.secret, key.sha256:
        case str(secret), None if _SECRET.fullmatch(secret):
            return sha256(secret.encode()).digest(), caller
        case None, str(digest) if _DIGEST.fullmatch(digest):
            return bytes.fromhex(digest), caller
    raise HandrailError(
        f"keys.{name} needs either a secret of 16 or more letters and digits "
        "(openssl rand -hex 32), or the sha256 of one in 64 hex digits"
    )
