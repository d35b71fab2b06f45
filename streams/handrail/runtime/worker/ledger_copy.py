"""The worker's copy of the ledger, and the rules by which the topic's records enter it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Protocol

from handrail.core.entries import ENGINE
from handrail.errors import HandrailError
from handrail.ledger.engine_markers import MARKER_KEY, encode_marker, entry_engine, marked_engine

Row = tuple[bytes, bytes]


class NewerEngine(HandrailError):
    def __init__(self, place: str, engine: int) -> None:
        super().__init__(
            f"{place} has a record of engine {engine}, and this worker has engine {ENGINE}; "
            "run the newer release in its place"
        )


class ChangelogRecord(Protocol):
    @property
    def key(self) -> bytes | None: ...

    @property
    def value(self) -> bytes: ...


class LedgerCopy(ABC):
    """RocksDB in a worker, and a dictionary in the simulator."""

    @abstractmethod
    def read(self, partition: int, key: bytes) -> bytes | None: ...

    @abstractmethod
    def write(self, partition: int, rows: Sequence[Row]) -> None: ...

    @abstractmethod
    def entries_held(self, partition: int) -> int:
        """How many of the topic's records, from the first, the table is sure to hold."""

    @abstractmethod
    def set_entries_held(self, partition: int, count: int) -> None: ...

    def marked_by(self, partition: int) -> int:
        """The newest engine that has marked the partition, or 0."""
        return marked_engine(self.read(partition, MARKER_KEY) or b"") or 0

    def apply(self, partition: int, records: Sequence[ChangelogRecord], end: int) -> None:
        """Take in the topic's records up to the offset `end`. Raises NewerEngine."""
        marked, rows = self.marked_by(partition), []
        for record in records:
            is_marker = record.key == MARKER_KEY
            engine = (marked_engine if is_marker else entry_engine)(record.value) or ENGINE
            if engine > ENGINE:
                raise NewerEngine(f"the ledger's partition {partition}", engine)
            if engine >= marked:
                marked = engine if is_marker else marked
                rows.append(
                    (record.key or b"", encode_marker(engine) if is_marker else record.value)
                )
        self.write(partition, rows)
        self.set_entries_held(partition, end)

    def holds(self, partition: int, record: ChangelogRecord) -> bool:
        """Whether the table is as it would be if it had taken in this record."""
        engine = (marked_engine if record.key == MARKER_KEY else entry_engine)(record.value)
        void = (engine or ENGINE) < self.marked_by(partition)
        return void or self.read(partition, record.key or b"") == record.value
