"""Codecs for the records that Handrail writes. Each `decode_` raises Undecodable."""

from enum import StrEnum
from typing import Any, TypeVar

import msgspec
from msgspec import to_builtins

from handrail.core.decisions import Decision
from handrail.core.entries import Entry, Header
from handrail.core.envelopes import Answer, Envelope
from handrail.core.events import Event
from handrail.core.questions import Question
from handrail.core.verdicts import Verdict
from handrail.ledger.avro import MARKER, Undecodable, schema, schema_name
from handrail.ledger.dead_letters import DeadLetter

T = TypeVar("T")

_VERDICTS = frozenset(Verdict)
_entry_lines = msgspec.json.Decoder(Entry)


class Format(StrEnum):
    """How decisions and dead letters are written. Readers take either."""

    AVRO = "avro"
    JSON = "json"


class StoredEntry(msgspec.Struct, frozen=True, gc=False):
    """An entry as the ledger topic has it. `ledger.sealing` makes and opens the ciphertext."""

    header: Header
    hash: str
    salt: str
    content: dict[str, str]
    key_id: bytes = b""
    ciphertext: bytes = b""


def encode_event(event: Event) -> bytes:
    return schema(schema_name(event.type)).write(_event_record(to_builtins(event)))


def encode_envelope(envelope: Envelope) -> bytes:
    record = to_builtins(envelope, builtin_types=(bytes,))
    body = record["body"]
    if isinstance(envelope.body, Answer):
        body["reply"] = msgspec.json.encode(envelope.body.reply).decode()
    # Naming the branch is faster than fastavro's search, which could also pick a look-alike.
    record["body"] = (f"handrail.{type(envelope.body).__name__}", _event_record(body))
    return schema("Envelope").write(record)


def decode_envelope(data: bytes) -> Envelope:
    record = schema("Envelope").read(data)
    record.setdefault("engine", 1)
    record["body"] = body = {k: v for k, v in record["body"].items() if v is not None}
    if "ciphertext" in body:
        body.setdefault("id", None)
    if "reply" in body:
        body["reply"] = _json(body["reply"].encode())
    return _convert(record, Envelope)


def encode_entry(entry: Entry | StoredEntry) -> bytes:
    if isinstance(entry, Entry):
        entry = StoredEntry(entry.header, entry.hash, entry.salt, entry.content)
    return schema("Entry").write(to_builtins(entry, builtin_types=(bytes,)))


def decode_stored_entry(data: bytes) -> StoredEntry:
    return _convert(schema("Entry").read(data), StoredEntry)


def decode_entry(data: bytes) -> Entry:
    """A sealed entry comes without its salt and content."""
    stored = decode_stored_entry(data)
    return Entry(stored.header, stored.hash, stored.salt, stored.content)


def entry_line(entry: Entry) -> bytes:
    """An entry as a line of a ledger file."""
    return msgspec.json.encode(entry) + b"\n"


def decode_entry_line(line: bytes | str) -> Entry:
    try:
        return _entry_lines.decode(line)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Undecodable(f"not a ledger entry: {error}") from None


def encode_question(question: Question) -> bytes:
    return schema("Question").write(to_builtins(question))


def decode_question(data: bytes) -> Question:
    return _convert(schema("Question").read(data), Question)


def encode_decision(decision: Decision, form: Format = Format.AVRO) -> bytes:
    if form is Format.JSON:
        return msgspec.json.encode(decision)
    return schema("Decision").write(to_builtins(decision))


def decode_decision(data: bytes) -> Decision:
    record = schema("Decision").read(data) if data.startswith(MARKER) else _json(data)
    if isinstance(record.get("verdict"), str) and record["verdict"] not in _VERDICTS:
        record["verdict"] = Verdict.BLOCK
    return _convert(record, Decision)


def encode_dead_letter(letter: DeadLetter, form: Format = Format.AVRO) -> bytes:
    if form is Format.JSON:
        return msgspec.json.encode(letter)
    return schema("DeadLetter").write(to_builtins(letter, builtin_types=(bytes,)))


def decode_dead_letter(data: bytes) -> DeadLetter:
    record = schema("DeadLetter").read(data) if data.startswith(MARKER) else _json(data)
    return _convert(record, DeadLetter)


def _event_record(fields: dict[str, Any]) -> dict[str, Any]:
    # In a union, fastavro takes a tuple for a branch's name and its value.
    if "parents" in fields:
        fields["parents"] = list(fields["parents"])
    return fields


def _json(data: bytes) -> dict[str, Any]:
    try:
        return msgspec.json.decode(data, type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Undecodable(f"neither Avro nor a JSON object: {error}") from None


def _convert(record: dict[str, Any], kind: type[T]) -> T:
    try:
        return msgspec.convert(record, kind)
    except msgspec.ValidationError as error:
        raise Undecodable(f"not a valid {kind.__name__}: {error}") from None
