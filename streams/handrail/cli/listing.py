"""What `tail`, `dead-letters` and `leases list` share: reading a topic, and showing a time."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import TypeVar

from handrail.cli.terminal import err
from handrail.kafka.reading import Record, TopicReader
from handrail.ledger.avro import Undecodable
from handrail.printable import printable

T = TypeVar("T")


def decoded(reader: TopicReader, decode: Callable[[bytes], T], *, follow: bool) -> Iterator[T]:
    """A record that something else wrote to the topic is reported and passed over."""
    for record in _endless(reader) if follow else reader.read():
        try:
            yield decode(record.value)
        except Undecodable as error:
            place = f"{reader.topic} partition {record.partition} offset {record.offset}"
            err.print(printable(f"skipped {place}: {error}"), style="yellow")


def moment(unix_ms: int) -> str:
    return f"{datetime.fromtimestamp(unix_ms // 1000, UTC):%Y-%m-%d %H:%M:%S}Z"


def _endless(reader: TopicReader) -> Iterator[Record]:
    err.print(f"following {reader.topic}; Ctrl-C stops", style="dim")
    while True:
        yield from reader.poll(0.25)
