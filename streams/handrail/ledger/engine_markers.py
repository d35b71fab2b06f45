"""How one engine takes a ledger partition over from an earlier one, without a fork.

Two engines write different bytes for one envelope. A worker never decides an envelope that a newer
engine stamped, so they can meet only on envelopes that the older one stamped and left unfinished.
Before the newer engine decides such an envelope, it writes a marker to the ledger's partition, and
reads the partition up to it. Then:

- An older entry that lies before the marker stands, and the newer engine goes on from it.
- An older entry that lies after the marker is void. Every reader skips it.
- The older worker that wrote it finds the marker before it publishes the decision, and stops.

An upgrade that leaves nothing unfinished writes no marker.
"""

from handrail.ledger.avro import HEADER_BYTES, Undecodable, schema

MARKER_KEY = b"engine"
"""No entry has this key, since theirs end in a number."""


def encode_marker(engine: int) -> bytes:
    return schema("EngineMarker").write({"engine": engine})


def marked_engine(value: bytes) -> int | None:
    """The engine that a marker names, or None if the record is not a marker."""
    marker = schema("EngineMarker")
    if not value.startswith(marker.header):
        return None
    try:
        return int(marker.read(value)["engine"])
    except Undecodable:
        return None


def entry_engine(value: bytes) -> int | None:
    """The engine that wrote an entry, without decoding it; None if the record is not an entry."""
    if value[:HEADER_BYTES] not in schema("Entry").versions or len(value) < HEADER_BYTES + 3:
        return None
    # The header opens with `format` and `engine`, which Avro writes as zigzag varints.
    low, high = value[HEADER_BYTES + 1 : HEADER_BYTES + 3]
    return (low if low < 0x80 else low & 0x7F | high << 7) >> 1


class MarkerFilter:
    """Tells a reader which records of the ledger topic to skip. Give it each one, in order."""

    def __init__(self) -> None:
        self.engines: dict[int, int] = {}
        """For each partition, the newest engine that has marked it."""

    def skips(self, partition: int, key: bytes | None, value: bytes) -> bool:
        """Whether the record is a marker, or an entry that a marker has made void."""
        marked = self.engines.get(partition, 0)
        if key == MARKER_KEY and (engine := marked_engine(value)) is not None:
            self.engines[partition] = max(marked, engine)
            return True
        return bool(marked) and (entry_engine(value) or marked) < marked
