"""Content on Kafka, encrypted under a key that belongs to its session.

The log and the ledger can lose no record, so a session is erased by destroying its keys. What is
sealed is all that could identify or confirm a text: an envelope's body and salt, and an entry's
content and salt. Headers and hashes stay in the clear, so a chain verifies without its keys.

The cipher is AES-SIV (RFC 5297). It takes no nonce, so a worker that decides an envelope again
writes the same bytes again. Each plaintext holds a random salt, so equal texts do not look equal.
"""

from collections.abc import Callable
from typing import NamedTuple

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV
from msgspec.msgpack import Decoder, Encoder
from msgspec.structs import replace

from handrail.core.entries import Entry
from handrail.core.envelopes import Analysed, Answer, Envelope, Sealed
from handrail.core.events import Event, Invalid
from handrail.ledger.avro import Undecodable
from handrail.ledger.codecs import StoredEntry

KEY_ID_BYTES = 16
KEY_BYTES = 64
"""AES-SIV takes two keys, here of 256 bits each."""
ANALYSIS, ANSWER = "analysis", "answer"
"""What a sealed answer gives for its `event_type`."""

_encode = Encoder(order="deterministic").encode
_decode_body = Decoder(tuple[str, Event | Invalid | Answer]).decode
_decode_content = Decoder(tuple[str, dict[str, str]]).decode


class SessionKey(NamedTuple):
    id: bytes
    secret: bytes

    def __repr__(self) -> str:
        return f"<SessionKey {self.id.hex()}>"


def new_key(random_bytes: Callable[[int], bytes]) -> SessionKey:
    drawn = random_bytes(KEY_ID_BYTES + KEY_BYTES)
    return SessionKey(drawn[:KEY_ID_BYTES], drawn[KEY_ID_BYTES:])


def seal_envelope(envelope: Envelope, key: SessionKey) -> Envelope:
    body = envelope.body
    event_id, event_type = None, ANSWER
    if isinstance(body, Invalid):
        event_id, event_type = body.id, body.event_type
    elif isinstance(body, Event):
        event_id, event_type = body.id, body.type
    elif isinstance(body, Answer) and isinstance(body.reply, Analysed):
        event_type = ANALYSIS
    sealed = Sealed(
        session_id=body.session_id,
        id=event_id,
        event_type=event_type,
        key_id=key.id,
        ciphertext=_encrypt(key, (envelope.salt, body), body.session_id),
    )
    return replace(envelope, salt="", body=sealed)


def unseal_envelope(envelope: Envelope, key: SessionKey) -> Envelope:
    """Raises Undecodable."""
    sealed = envelope.body
    assert isinstance(sealed, Sealed)
    try:
        salt, body = _decode_body(_decrypt(key, sealed.ciphertext, sealed.session_id))
    except msgspec.DecodeError as error:
        raise Undecodable(f"not a valid envelope: {error}") from None
    return replace(envelope, salt=salt, body=body)


def seal_entry(entry: Entry, key: SessionKey) -> StoredEntry:
    ciphertext = _encrypt(key, (entry.salt, entry.content), entry.hash)
    return StoredEntry(entry.header, entry.hash, "", {}, key.id, ciphertext)


def unseal_entry(stored: StoredEntry, key: SessionKey | None) -> Entry:
    """With no key, the entry has no salt and no content. Raises Undecodable."""
    if not stored.ciphertext:
        return Entry(stored.header, stored.hash, stored.salt, stored.content)
    if key is None:
        return Entry(stored.header, stored.hash, "", {})
    try:
        salt, content = _decode_content(_decrypt(key, stored.ciphertext, stored.hash))
    except msgspec.DecodeError as error:
        raise Undecodable(f"not a valid entry: {error}") from None
    return Entry(stored.header, stored.hash, salt, content)


def _encrypt(key: SessionKey, value: object, bound_to: str) -> bytes:
    return AESSIV(key.secret).encrypt(_encode(value), [bound_to.encode()])


def _decrypt(key: SessionKey, ciphertext: bytes, bound_to: str) -> bytes:
    try:
        return AESSIV(key.secret).decrypt(ciphertext, [bound_to.encode()])
    except InvalidTag:
        raise Undecodable("changed since it was sealed: its key does not open it") from None
