"""Avro's single-object encoding, over the schemas in `schemas/`."""

import json
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any

from fastavro import parse_schema, schemaless_reader, schemaless_writer
from fastavro.schema import fingerprint, load_schema, to_parsing_canonical_form

from handrail.errors import HandrailError

FOLDER = Path(__file__).with_name("schemas")
MARKER = b"\xc3\x01"
HEADER_BYTES = 10


class Undecodable(HandrailError):
    """Bytes that are not the record that they should be."""


class Schema:
    def __init__(self, name: str) -> None:
        self.name = name
        self.parsed = load_schema(str(FOLDER / f"handrail.{name}.avsc"))
        self.canonical_form: str = to_parsing_canonical_form(self.parsed)
        self.header = _header_of(self.parsed)
        earlier = sorted(FOLDER.glob(f"earlier/handrail.{name}.*.avsc"))
        released = [parse_schema(json.loads(path.read_bytes())) for path in earlier]
        self.versions = {_header_of(each): each for each in (*released, self.parsed)}
        """Every released schema of this record, by the header that names it."""

    def write(self, record: object) -> bytes:
        buffer = BytesIO()
        buffer.write(self.header)
        schemaless_writer(buffer, self.parsed, record)
        return buffer.getvalue()

    def read(self, data: bytes) -> dict[str, Any]:
        """The record, with only the fields of the schema that it was written in."""
        written_in = self.versions.get(data[:HEADER_BYTES])
        if written_in is None:
            raise Undecodable(f"not a handrail.{self.name} in a schema that this release knows")
        return self.read_body(data, HEADER_BYTES, written_in)

    def read_body(self, data: bytes, start: int, written_in: Any = None) -> dict[str, Any]:
        buffer = BytesIO(data)
        buffer.seek(start)
        try:
            record: Any = schemaless_reader(buffer, written_in or self.parsed, None)
        # fastavro trusts its input, and raises whatever a bad length or index happens to cause.
        except (EOFError, IndexError, ValueError, OverflowError, MemoryError, StopIteration):
            raise Undecodable(f"the bytes are not a valid handrail.{self.name}") from None
        if buffer.tell() != len(data):
            raise Undecodable(f"bytes are left over after the handrail.{self.name}")
        return record  # type: ignore[no-any-return]


def _header_of(parsed: Any) -> bytes:
    return MARKER + bytes.fromhex(fingerprint(to_parsing_canonical_form(parsed), "CRC-64-AVRO"))


schema = cache(Schema)


def schema_name(event_type: str) -> str:
    return event_type.title().replace("_", "")
