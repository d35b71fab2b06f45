"""What an audit finds wrong."""

from msgspec import Struct

from handrail.core.wording import clipped, quoted
from handrail.ledger.disk_map import DiskBackedMap
from handrail.ledger.reader import LedgerDamage

_LISTED = 100
_LISTED_WITH_NO_SESSION = 5


class Fault(Struct, frozen=True, omit_defaults=True):
    problem: str
    place: str | None = None
    """A file's line, or a topic's partition and offset."""
    session_id: str | None = None
    seq: int | None = None
    expected: str | None = None
    actual: str | None = None

    def __str__(self) -> str:
        where = [self.place] if self.place else []
        if self.session_id is not None:
            entry = "" if self.seq is None else f" entry {self.seq}"
            where.append(f"session {quoted(self.session_id, 128)}{entry}")
        text = f"{', '.join(where)}: {self.problem}" if where else self.problem
        if self.expected is None:
            return text
        return f"{text} (expected {self.expected}, actual {self.actual})"


class Faults:
    """Each session's first fault. Later ones mostly follow from it."""

    def __init__(self) -> None:
        self.listed: list[Fault] = []
        self.count = 0
        self._sessions = DiskBackedMap()

    def add(self, fault: Fault) -> None:
        if fault.session_id is not None:
            if self.has(fault.session_id):
                return
            self._sessions.put(fault.session_id, b"")
        self.count += 1
        # A file that is no ledger has one on every line.
        if len(self.listed) < (_LISTED_WITH_NO_SESSION if fault.session_id is None else _LISTED):
            self.listed.append(fault)

    def add_damage(self, damage: LedgerDamage) -> None:
        self.add(Fault(clipped(damage.problem, 300), damage.place, damage.session_id, damage.seq))

    def has(self, session_id: str) -> bool:
        return self.count > 0 and self._sessions.get(session_id) is not None


def nothing_found(session_id: str | None) -> Fault:
    if session_id is None:
        return Fault("the ledger holds no entries, so nothing was checked")
    return Fault("the ledger holds no such session", session_id=session_id)
