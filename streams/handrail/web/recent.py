"""The entries of recently active sessions, so that opening one does not read a Kafka partition."""

from collections import OrderedDict

from handrail.core.entries import Entry

KEPT_CHARACTERS = 64 * 2**20
_HEADER_CHARACTERS = 1_500
_LINK_CHARACTERS = 200


class Recent:
    """Holds only whole sessions, from their first entry with no gap."""

    def __init__(self, kept_characters: int = KEPT_CHARACTERS) -> None:
        self._room = kept_characters
        self._sessions: OrderedDict[str, list[Entry]] = OrderedDict()

    def add(self, entry: Entry) -> None:
        session_id = entry.header.session_id
        entries = self._sessions.get(session_id, [])
        if entry.header.seq > len(entries):
            self._drop(session_id)
        elif entry.header.seq == len(entries):
            entries.append(entry)
            self._sessions[session_id] = entries
            self._sessions.move_to_end(session_id)
            self._room -= _size(entry)
            while self._room < 0:
                self._drop(next(iter(self._sessions)))

    def get(self, session_id: str) -> list[Entry]:
        if session_id not in self._sessions:
            return []
        self._sessions.move_to_end(session_id)
        return self._sessions[session_id][:]

    def _drop(self, session_id: str) -> None:
        self._room += sum(map(_size, self._sessions.pop(session_id, ())))


def _size(entry: Entry) -> int:
    links = _LINK_CHARACTERS * len(entry.header.parents)
    return _HEADER_CHARACTERS + links + sum(map(len, entry.content.values()))
