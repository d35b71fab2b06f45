"""Confluent's framing: where a record names its schema, and which of Handrail's schemas that is."""

import json
from codecs import BOM_UTF8
from collections.abc import Iterable
from functools import cache
from io import BytesIO
from typing import Any, NamedTuple
from uuid import UUID

from fastavro import parse_schema, schemaless_reader
from fastavro.schema import to_parsing_canonical_form

from handrail.core.events import EVENT_TYPES
from handrail.ledger.avro import MARKER, Schema, schema, schema_name

SCHEMA_ID_HEADER = "__value_schema_id"

SchemaId = int | UUID

# By its first byte: a number follows, or a GUID.
_ID_BYTES = {0: 5, 1: 17}
# No Avro event begins like these, since each would give its first string a negative length.
_SELF_DESCRIBING = (b"{", BOM_UTF8, MARKER)
_FIELDS_OF_EVERY_EVENT = parse_schema(
    {
        "type": "record",
        "name": "Start",
        "fields": [{"name": "type", "type": "string"}, {"name": "session_id", "type": "string"}],
    }
)


class Frame(NamedTuple):
    schema_id: SchemaId
    body_start: int


class EventSchema(NamedTuple):
    """One released version of one event's schema."""

    event_type: str
    parsed: Any


@cache
def event_schemas() -> dict[str, Schema]:
    return {kind: schema(schema_name(kind)) for kind in EVENT_TYPES}


@cache
def schemas_by_fingerprint() -> dict[bytes, EventSchema]:
    return {
        header: EventSchema(kind, parsed)
        for kind, known in event_schemas().items()
        for header, parsed in known.versions.items()
    }


def released_schema(text: str) -> EventSchema | None:
    """The released event schema that `text` is, documentation aside."""
    try:
        form = to_parsing_canonical_form(json.loads(text))
    # It may be Protobuf or JSON Schema, on which fastavro raises whatever happens to follow.
    except Exception:
        return None
    ours = schemas_by_fingerprint().values()
    return next((each for each in ours if to_parsing_canonical_form(each.parsed) == form), None)


def frame_of(data: bytes | None, headers: Iterable[tuple[str, bytes | None]] = ()) -> Frame | None:
    """None if the record is not in Confluent's framing. As for Confluent, a header wins."""
    if not data or data.startswith(_SELF_DESCRIBING):
        return None
    for name, value in headers:
        if name == SCHEMA_ID_HEADER and value and len(value) == _ID_BYTES.get(value[0]):
            return Frame(_schema_id(value), 0)
    if (size := _ID_BYTES.get(data[0])) and len(data) > size:
        return Frame(_schema_id(data[:size]), size)
    return None


def session_named(data: bytes, frame: Frame) -> str | None:
    """The record's session, should it turn out to be an event. This needs no registry."""
    buffer = BytesIO(data)
    buffer.seek(frame.body_start)
    try:
        start: Any = schemaless_reader(buffer, _FIELDS_OF_EVERY_EVENT, None)
    except (EOFError, ValueError, OverflowError, MemoryError, IndexError, StopIteration):
        return None
    return str(start["session_id"])


def _schema_id(written: bytes) -> SchemaId:
    return UUID(bytes=written[1:]) if written[0] else int.from_bytes(written[1:])
