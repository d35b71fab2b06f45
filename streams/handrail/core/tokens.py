"""Reviewers' signed orders: Ed25519 JWTs (RFC 7519, RFC 8037)."""

import re
from collections.abc import Container
from enum import StrEnum
from hashlib import sha256
from typing import Annotated

import jwt
import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from msgspec import Meta, Struct, field

from handrail.core.events import Id, Name
from handrail.errors import HandrailError

PUBLIC_KEY = re.compile("[0-9a-f]{64}")
TOKEN_FORMAT = 1
CALLBACK_REVIEWER = "on_approval"
"""The reviewer that an in-process guard adds to its policy for an approval callback."""
DEFAULT_LIFETIME_SECONDS = 900


class InvalidToken(HandrailError):
    """A token that grants nothing."""


class Order(StrEnum):
    APPROVE = "approve"
    REJECT = "reject"
    RESET = "reset"
    FREEZE = "freeze"
    SETTLE = "settle"
    ERASE = "erase"


# A claim that this release does not know might narrow the grant, so it is refused, not ignored.
class Token(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    format: int = field(name="v")
    reviewer: str = field(name="iss")
    """The signer's public key."""
    deployment: str = field(name="aud")
    session_id: str = field(name="sub")
    id: Id = field(name="jti")
    expires: Annotated[int, Meta(ge=0, lt=2**43)] = field(name="exp")
    """Unix seconds."""
    issued: int | float | None = field(name="iat", default=None)
    """Unix seconds. A fraction tells an approval from a reset that was signed in the same one."""
    action: Order
    server: Name | None = None
    tool: Name | None = None
    input_digest: str | None = None
    call_id: Id | None = None
    """The call to settle, or the only call that an approval or a refusal is for."""
    freeze_hash: str | None = None
    result: str | None = None
    """For a settlement: the call ran and gave this. Absent if it did not run."""
    note: Annotated[str, Meta(max_length=2_000)] | None = None


def public_key_of(key: Ed25519PrivateKey) -> str:
    return key.public_key().public_bytes_raw().hex()


def input_digest(canonical_input: str) -> str:
    return sha256(canonical_input.encode()).hexdigest()


def sign(token: Token, key: Ed25519PrivateKey) -> str:
    return jwt.api_jws.encode(msgspec.json.encode(token), key, algorithm="EdDSA")


def read_unverified(text: str) -> Token:
    try:
        payload = jwt.api_jws.decode(text.strip(), options={"verify_signature": False})
        token = msgspec.json.decode(payload, type=Token)
    except (jwt.PyJWTError, msgspec.DecodeError, ValueError, RecursionError):
        raise InvalidToken("it is not a Handrail token") from None
    if token.format != TOKEN_FORMAT:
        raise InvalidToken("its format is not one that this release reads")
    return token


def verify(text: str, reviewer_keys: Container[str]) -> Token:
    """The token's claims, if one of these keys signed them. Scope and expiry are the caller's."""
    token = read_unverified(text)
    if token.reviewer not in reviewer_keys:
        raise InvalidToken("its key is not among the policy's reviewers")
    key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(token.reviewer))
    try:
        jwt.api_jws.decode(text.strip(), key, algorithms=["EdDSA"])
    except jwt.PyJWTError:
        raise InvalidToken("its signature does not match") from None
    return token
