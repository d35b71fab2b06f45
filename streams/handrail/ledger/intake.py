"""The bytes that producers send, in any of three forms, to an event."""

import json
import re
from collections.abc import Container, Iterator
from functools import cache
from hashlib import sha256
from itertools import accumulate
from typing import Any

from handrail.core.admission import Unreadable, admit, invalid
from handrail.core.canonical import AmbiguousJson, load_exact, too_deep
from handrail.core.events import EVENT_TYPES, Event, Invalid
from handrail.core.limits import Limits
from handrail.core.verdicts import Reason
from handrail.ledger.avro import HEADER_BYTES, MARKER, Schema, Undecodable, schema, schema_name

CONFLUENT_HEADER_BYTES = 5

_STRING = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_TOKEN = re.compile(rf"({_STRING})(?:\s*+:\s*+({_STRING})?+)?+|([\[{{]++)|([\]}}]++)|\"", re.DOTALL)
_ALL_BUT_BRACKETS = re.compile(rf'{_STRING}?|[^"\[\]{{}}]++', re.DOTALL)
_TIMESTAMP = re.compile(r'(?:,\s*+)?"timestamp"\s*+:\s*+(?:"[^"]*+"|[-+.\w]++)')
_LEVELS = {"[": 1, "{": 1, "]": -1, "}": -1}
# Above any policy's limit, and far enough inside the interpreter's stack to parse from anywhere.
_PARSED_DEPTH = 256


def confluent_id(data: bytes | None) -> int | None:
    """The schema's ID in the registry, if the record has Confluent's framing."""
    if data and data[0] == 0 and len(data) > CONFLUENT_HEADER_BYTES:
        return int.from_bytes(data[1:CONFLUENT_HEADER_BYTES])
    return None


@cache
def event_schemas() -> dict[str, Schema]:
    return {kind: schema(schema_name(kind)) for kind in EVENT_TYPES}


def read_event(
    data: bytes | None,
    limits: Limits,
    accepted: Container[str] = EVENT_TYPES,
    registered_type: str | None = None,
) -> Event | Invalid:
    """Decode and admit a record. Raises Unreadable, whose message is the dead letter's.

    `registered_type` is the event type whose schema the registry gives for `confluent_id(data)`.
    Only Handrail's own schemas are ever used to read: a producer's could exhaust the worker.
    """
    if not data:
        raise Unreadable("the record has no value")
    if data.startswith(MARKER):
        kind = _types_by_header().get(data[:HEADER_BYTES])
        if kind is None:
            raise Unreadable(
                f"the Avro fingerprint {data[2:HEADER_BYTES].hex()} is of no event schema"
            )
        return admit(_avro_fields(kind, data, HEADER_BYTES), limits, accepted)
    if (schema_id := confluent_id(data)) is not None:
        if registered_type is None:
            raise Unreadable(
                f"schema ID {schema_id} is not an event schema in the worker's schema registry"
            )
        return admit(_avro_fields(registered_type, data, CONFLUENT_HEADER_BYTES), limits, accepted)
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Unreadable("the value is neither Avro nor UTF-8 text") from None
    return read_json_event(text, limits, accepted)


def read_json_event(
    text: str, limits: Limits, accepted: Container[str] = EVENT_TYPES
) -> Event | Invalid:
    if _too_deep_to_parse(text):
        return _salvaged(text, Reason.OVER_LIMIT, str(too_deep(limits)))
    try:
        fields = load_exact(text)
    except json.JSONDecodeError as error:
        raise Unreadable(f"not JSON: {error.msg} at character {error.pos + 1}") from None
    except AmbiguousJson as error:
        return _salvaged(text, Reason.INVALID_EVENT, str(error))
    if not isinstance(fields, dict):
        raise Unreadable("an event must be a JSON object")
    return admit(fields, limits, accepted)


@cache
def _types_by_header() -> dict[bytes, str]:
    return {header: kind for kind, known in event_schemas().items() for header in known.versions}


def _avro_fields(kind: str, data: bytes, start: int) -> dict[str, Any]:
    try:
        known = event_schemas()[kind]
        return known.read_body(data, start, known.versions.get(data[:start])) | {"type": kind}
    except Undecodable as error:
        raise Unreadable(str(error)) from None


def _too_deep_to_parse(text: str) -> bool:
    # Where the parser gives up depends on the caller's stack, and an event's digest must not.
    if text.count("[") + text.count("{") <= _PARSED_DEPTH:
        return False
    brackets = _ALL_BUT_BRACKETS.sub("", text)
    return any(depth > _PARSED_DEPTH for depth in accumulate(map(_LEVELS.__getitem__, brackets)))


def _salvaged(text: str, reason: Reason, message: str) -> Invalid:
    """JSON that cannot be parsed safely still gets its `block`, if its IDs are plain to see."""
    fields: dict[str, str] = {}
    try:
        for name, value in _outer_strings(text):
            if name in ("type", "session_id", "id") and fields.setdefault(name, value) != value:
                raise Unreadable(f'"{name}" appears twice')
        digest = sha256(_TIMESTAMP.sub("", text).encode(errors="surrogatepass")).hexdigest()
        return invalid(fields, reason, message, digest)
    except json.JSONDecodeError:
        raise Unreadable(message) from None


def _outer_strings(text: str) -> Iterator[tuple[str, str]]:
    depth = 0
    for token in _TOKEN.finditer(text):
        name, value, opened, closed = token.groups("")
        if token[0] == '"':
            return
        depth += len(opened) - len(closed)
        if depth == 1 and value:
            yield json.loads(name), json.loads(value)
