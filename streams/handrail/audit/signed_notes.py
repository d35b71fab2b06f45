"""Signed checkpoints, as c2sp.org/signed-note and c2sp.org/tlog-checkpoint define them."""

import re
from base64 import b64decode, b64encode
from hashlib import sha256
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from msgspec import Struct

from handrail.errors import HandrailError

KEY_NAME = re.compile(r"[^\s+\x00-\x1f]+")

_ED25519 = b"\x01"
_NOTE_CHARACTERS = 200_000
_SIGNATURE = re.compile(rf"— ({KEY_NAME.pattern}) (\S+)")
_BODY = re.compile(r"([^\n]+)\n(0|[1-9][0-9]{0,18})\n([A-Za-z0-9+/]{43}=)\n(?:[^\n]+\n)*")


class BadCheckpoint(HandrailError):
    """A checkpoint that is malformed, wrongly signed, or at odds with its leaves."""


class Checkpoint(Struct, frozen=True):
    origin: str
    size: int
    root: bytes


def public_key_from(text: str) -> Ed25519PublicKey:
    if not re.fullmatch("[0-9a-fA-F]{64}", text.strip()):
        raise HandrailError("a public key is the 64 hex digits that `handrail keygen` printed")
    return Ed25519PublicKey.from_public_bytes(bytes.fromhex(text.strip()))


def sign(checkpoint: Checkpoint, key: Ed25519PrivateKey) -> str:
    origin = checkpoint.origin
    text = f"{origin}\n{checkpoint.size}\n{b64encode(checkpoint.root).decode()}\n"
    signature = _key_id(origin, key.public_key()) + key.sign(text.encode())
    return f"{text}\n— {origin} {b64encode(signature).decode()}\n"


def load_note(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            # Editors and mail add and remove white space at the ends of lines, and none is signed.
            lines = file.read(_NOTE_CHARACTERS).strip().split("\n")
            return "".join(line.rstrip(" \t") + "\n" for line in lines)
    except UnicodeDecodeError:
        raise BadCheckpoint(f"{path} is not a checkpoint: it is not UTF-8") from None
    except OSError as error:
        raise HandrailError(f"cannot read the checkpoint {path}: {error.strerror}") from None


def read_checkpoint(note: str, key: Ed25519PublicKey | None) -> Checkpoint:
    """What a note says. With a key, only if that key signed it."""
    body = _BODY.fullmatch(signed_text(note, key))
    if body is None:
        raise BadCheckpoint("the checkpoint does not give an origin, a size and a root hash")
    return Checkpoint(body[1], int(body[2]), b64decode(body[3]))


def signed_text(note: str, key: Ed25519PublicKey | None) -> str:
    text, blank, lines = note.rpartition("\n\n")
    if not blank or not lines.endswith("\n") or re.search(r"[\x00-\t\x0b-\x1f]", note):
        raise BadCheckpoint("the checkpoint is not a signed note")
    text += "\n"
    signatures = [_signature_in(line) for line in lines[:-1].split("\n")]
    if key is None:
        return text
    # Other keys' signatures, such as witnesses', are ignored.
    ours = [signed[4:] for name, signed in signatures if signed[:4] == _key_id(name, key)]
    if not ours:
        raise BadCheckpoint("the checkpoint is not signed by this key")
    try:
        for signature in ours:
            key.verify(signature, text.encode())
    except InvalidSignature:
        raise BadCheckpoint("the checkpoint's signature does not match its text") from None
    return text


def _signature_in(line: str) -> tuple[str, bytes]:
    try:
        match = _SIGNATURE.fullmatch(line)
        # Base64's last digit has spare bits, so a signature could otherwise be spelled four ways.
        if match and b64encode(signature := b64decode(match[2])).decode() == match[2]:
            return match[1], signature
    except ValueError:
        pass
    raise BadCheckpoint("the checkpoint has a malformed signature line")


def _key_id(name: str, key: Ed25519PublicKey) -> bytes:
    return sha256(name.encode() + b"\n" + _ED25519 + key.public_bytes_raw()).digest()[:4]
