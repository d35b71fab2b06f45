"""A reviewer's key, and the orders that it signs. Nothing here touches a broker."""

import json
import math
import os
import time
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec import Struct

from handrail.core.canonical import canonical, load_exact, too_deep
from handrail.core.decisions import Decision
from handrail.core.entries import Entry
from handrail.core.limits import TOKEN_CHARACTERS, Limits
from handrail.core.tokens import (
    DEFAULT_LIFETIME_SECONDS,
    TOKEN_FORMAT,
    Order,
    Token,
    input_digest,
    public_key_of,
    sign,
)
from handrail.core.verdicts import Verdict
from handrail.errors import HandrailError
from handrail.ledger.projections import Pending, PendingCall, PendingFreeze, PendingWork

LONGEST_LIFETIME_SECONDS = 366 * 86_400
WIDEST_LIMITS = Limits(text_characters=2**40, json_depth=200, json_values=2**40)
"""For code that does not know the policy, whose own limits are checked where it is in force."""

_KEY_FILE_BYTES = 2**16


class Scope(Struct, frozen=True):
    """A call that may not have been made yet. Its token fits the first call that is exactly so."""

    session_id: str
    tool: str
    input: Mapping[str, Any] | str
    server: str | None = None
    call_id: str | None = None


class Reviewer:
    """Signs one-time orders. Each method gives a token, for `Guard.present`."""

    def __init__(self, key: Ed25519PrivateKey, deployment: str | None = None) -> None:
        """Without a `deployment`, a token is for that of the pending item, or for "default"."""
        self._key = key
        self.deployment = deployment
        self.public_key = public_key_of(key)
        """What the policy lists under `[reviewers]`."""

    @classmethod
    def generate(cls, deployment: str | None = None) -> "Reviewer":
        return cls(Ed25519PrivateKey.generate(), deployment)

    @classmethod
    def load(cls, path: str | PathLike[str], deployment: str | None = None) -> "Reviewer":
        """Read a key file: Ed25519, as unencrypted PKCS #8 in PEM."""
        return cls(load_key(path), deployment)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the key to a new file that only its owner can read."""
        pem = self._key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        try:
            with os.fdopen(
                os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb"
            ) as file:
                file.write(pem)
        except FileExistsError:
            raise HandrailError(f"{path} exists, and a key is never overwritten") from None
        except OSError as error:
            raise HandrailError(f"{path}: {error.strerror}") from None

    def approve(
        self,
        call: PendingCall | Scope,
        *,
        note: str | None = None,
        lifetime_seconds: float = DEFAULT_LIFETIME_SECONDS,
    ) -> str:
        """Let one call run. The token for a pending call fits no other, not even its twin."""
        return self._sign(Order.APPROVE, call, note, lifetime_seconds, _claims_for(call))

    def reject(
        self,
        call: PendingCall | Scope,
        *,
        note: str | None = None,
        lifetime_seconds: float = DEFAULT_LIFETIME_SECONDS,
    ) -> str:
        """Refuse one call, whoever else approves it. The agent is given the note."""
        return self._sign(Order.REJECT, call, note, lifetime_seconds, _claims_for(call))

    def freeze(
        self,
        session_id: str,
        *,
        note: str | None = None,
        lifetime_seconds: float = DEFAULT_LIFETIME_SECONDS,
    ) -> str:
        """Stop a session until a reset."""
        return self._sign(Order.FREEZE, session_id, note, lifetime_seconds, {})

    def reset(
        self,
        freeze: "PendingFreeze | Decision | FreezeHash",
        *,
        note: str | None = None,
        lifetime_seconds: float = DEFAULT_LIFETIME_SECONDS,
    ) -> str:
        """End this freeze, and no later one."""
        named = freeze.decision if isinstance(freeze, PendingFreeze) else freeze
        if named is None or (isinstance(named, Decision) and named.verdict is not Verdict.FREEZE):
            raise HandrailError("a reset needs the decision that froze the session")
        claims = {"freeze_hash": named.entry_hash}
        return self._sign(Order.RESET, freeze, note, lifetime_seconds, claims)

    def settle(
        self,
        session_id: str,
        call_id: str,
        result: str | None = None,
        *,
        note: str | None = None,
        lifetime_seconds: float = DEFAULT_LIFETIME_SECONDS,
    ) -> str:
        """Say that a call in doubt ran and gave `result`, or, with None, that it did not run."""
        claims = {"call_id": call_id, "result": result}
        return self._sign(Order.SETTLE, session_id, note, lifetime_seconds, claims)

    def erase(
        self,
        session_id: str,
        *,
        note: str | None = None,
        lifetime_seconds: float = DEFAULT_LIFETIME_SECONDS,
    ) -> str:
        """Erase a session's content for good, through `Guard.erase`. The note itself is kept."""
        return self._sign(Order.ERASE, session_id, note, lifetime_seconds, {})

    def __repr__(self) -> str:
        return f"<Reviewer {self.public_key}>"

    def _sign(
        self, order: Order, subject: Any, note: str | None, seconds: float, claims: dict[str, Any]
    ) -> str:
        if not 0 < seconds <= LONGEST_LIFETIME_SECONDS:
            raise HandrailError("a token's lifetime must be more than 0 seconds and at most a year")
        now = time.time()
        fields = {
            "v": TOKEN_FORMAT,
            "iss": self.public_key,
            "aud": self.deployment or getattr(subject, "deployment", "default"),
            "sub": getattr(subject, "session_id", subject),
            "jti": os.urandom(16).hex(),
            "exp": math.ceil(now + seconds),
            "iat": now,
            "action": order,
            "note": note or None,
        }
        try:
            token = sign(msgspec.convert(fields | claims, Token), self._key)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise HandrailError(f"cannot sign this order: {error}") from None
        if len(token) > TOKEN_CHARACTERS:
            raise HandrailError(f"the token would be over {TOKEN_CHARACTERS:,} characters")
        return token


class FreezeHash(Struct, frozen=True):
    """A freeze known only by its entry's hash, for signing with no access to the ledger."""

    session_id: str
    entry_hash: str


def pending_for(entries: Iterable[Entry], reviewer: Reviewer | str | None) -> Pending:
    """What is waiting, or only what this reviewer may decide under each session's policy."""
    work = PendingWork(entries)
    pending = work.pending()
    if reviewer is None:
        return pending

    def may(order: Order, session_id: str, tool: str | None = None) -> bool:
        policy = work.sessions[session_id].policy
        key = reviewer if isinstance(reviewer, str) else reviewer.public_key
        return policy.reviewer_names.get(key, key) in policy.reviewers_for(order, tool)

    return Pending(
        [call for call in pending.calls if may(Order.APPROVE, call.session_id, call.tool)],
        [freeze for freeze in pending.freezes if may(Order.RESET, freeze.session_id)],
        [call for call in pending.in_doubt if may(Order.SETTLE, call.session_id)],
    )


def load_key(path: str | PathLike[str]) -> Ed25519PrivateKey:
    try:
        with Path(path).open("rb") as file:
            key = serialization.load_pem_private_key(file.read(_KEY_FILE_BYTES), None)
    except OSError as error:
        raise HandrailError(f"{path}: {error.strerror}") from None
    except TypeError:
        raise HandrailError(f"{path} is encrypted; Handrail reads unencrypted keys") from None
    except (ValueError, UnsupportedAlgorithm):
        raise HandrailError(
            f"{path} is not a private key in PEM (ASCII or UTF-8); `handrail keygen` makes one"
        ) from None
    if not isinstance(key, Ed25519PrivateKey):
        raise HandrailError(f"{path} is not an Ed25519 key; `handrail keygen` makes one")
    return key


def canonical_input(given: Mapping[str, Any] | str) -> str:
    try:
        value = load_exact(given) if isinstance(given, str) else given
    except json.JSONDecodeError as error:
        raise HandrailError(f"the input is not JSON: {error}") from None
    except RecursionError:
        raise too_deep(WIDEST_LIMITS) from None
    if not isinstance(value, Mapping):
        raise HandrailError("the input must be a JSON object")
    text = canonical(dict(value), WIDEST_LIMITS)
    try:
        text.encode()
    except UnicodeEncodeError:
        raise HandrailError("the input holds half of a surrogate pair") from None
    return text


def _claims_for(call: PendingCall | Scope) -> dict[str, Any]:
    return {
        "server": call.server,
        "tool": call.tool,
        "input_digest": input_digest(canonical_input(call.input)),
        "call_id": call.call_id,
    }
