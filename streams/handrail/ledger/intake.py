"""The bytes that producers send, in any of three forms, to an event."""

import json
import re
from collections.abc import Container, Iterator
from hashlib import sha256
from itertools import accumulate
from typing import Any

from handrail.core.admission import Unreadable, admit, invalid
from handrail.core.canonical import AmbiguousJson, load_exact, too_deep
from handrail.core.events import EVENT_TYPES, Event, Invalid
from handrail.core.limits import Limits
from handrail.core.verdicts import Reason
from handrail.ledger.avro import HEADER_BYTES, MARKER, Undecodable
from handrail.ledger.framing import (
    EventSchema,
    Frame,
    event_schemas,
    frame_of,
    schemas_by_fingerprint,
)

_STRING = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_TOKEN = re.compile(rf"({_STRING})(?:\s*+:\s*+({_STRING})?+)?+|([\[{{]++)|([\]}}]++)|\"", re.DOTALL)
_ALL_BUT_BRACKETS = re.compile(rf'{_STRING}?|[^"\[\]{{}}]++', re.DOTALL)
_TIMESTAMP = re.compile(r'(?:,\s*+)?"timestamp"\s*+:\s*+(?:"[^"]*+"|[-+.\w]++)')
_LEVELS = {"[": 1, "{": 1, "]": -1, "}": -1}
# Above any policy's limit, and far enough inside the interpreter's stack to parse from anywhere.
_PARSED_DEPTH = 256


def read_event(
    data: bytes | None,
    limits: Limits,
    accepted: Container[str] = EVENT_TYPES,
    registered: EventSchema | None = None,
    frame: Frame | None = None,
) -> Event | Invalid:
    """Decode and admit a record. Raises Unreadable, whose message is the dead letter's.

    `frame` is needed only if the schema's ID came in a header. `registered` is what the registry
    gives for that ID. Only Handrail's own schemas are ever used to read: a producer's could exhaust
    the worker.
    """
    if not data:
        raise Unreadable("the record has no value")
    if data.startswith(MARKER):
        written_in = schemas_by_fingerprint().get(data[:HEADER_BYTES])
        if written_in is None:
            raise Unreadable(
                f"the Avro fingerprint {data[2:HEADER_BYTES].hex()} is of no event schema"
            )
        return admit(_avro_fields(written_in, data, HEADER_BYTES), limits, accepted)
    if frame := frame or frame_of(data):
        if registered is None:
            raise Unreadable(
                f"schema ID {frame.schema_id} is not an event schema in the worker's registry"
            )
        return admit(_avro_fields(registered, data, frame.body_start), limits, accepted)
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


def _avro_fields(written_in: EventSchema, data: bytes, start: int) -> dict[str, Any]:
    kind, parsed = written_in
    try:
        return event_schemas()[kind].read_body(data, start, parsed) | {"type": kind}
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
