"""A snapshot names a place in the ledger and holds no state, so editing one can undo nothing."""

from collections.abc import Sequence

import msgspec
from msgspec import Struct

from handrail.core.entries import Entry
from handrail.core.events import Id
from handrail.core.wording import quoted
from handrail.errors import HandrailError

FORMAT = 1


class SnapshotError(HandrailError):
    """A snapshot that cannot be taken now, or that the ledger does not bear out."""


class _Version(Struct):
    handrail_snapshot: int


class Snapshot(Struct, frozen=True, forbid_unknown_fields=True):
    handrail_snapshot: int
    session_id: Id
    seq: int
    entry_hash: str


def write(last: Entry) -> str:
    snapshot = Snapshot(FORMAT, last.header.session_id, last.header.seq, last.hash)
    return msgspec.json.encode(snapshot).decode()


def read(text: str | bytes) -> Snapshot:
    try:
        text = text.decode("utf-8-sig") if isinstance(text, bytes) else text.removeprefix("\ufeff")
        version = msgspec.json.decode(text, type=_Version).handrail_snapshot
        if version != FORMAT:
            raise SnapshotError(f"the snapshot has format {version}; this release reads {FORMAT}")
        return msgspec.json.decode(text, type=Snapshot)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise SnapshotError(f"this is not a snapshot from session.snapshot(): {error}") from None


def check(snapshot: Snapshot, entries: Sequence[Entry]) -> None:
    """Raises unless the session's entries verify, and pass through the snapshot's."""
    from handrail import audit

    name = quoted(snapshot.session_id)
    if not entries:
        raise SnapshotError(
            f"the ledger holds no session {name}; to resume in another process, give both guards "
            "the same `ledger` file or the same `brokers`"
        )
    if faults := audit.verify(entries).faults:
        raise SnapshotError(f"the ledger of session {name} does not verify: {faults[0]}")
    if not 0 <= snapshot.seq < len(entries) or entries[snapshot.seq].hash != snapshot.entry_hash:
        raise SnapshotError(
            f"the ledger of session {name} has no entry {snapshot.seq} with the snapshot's hash; "
            "one of the two has been changed or cut short"
        )
