"""The sessions' keys that one process knows, from the records of the keys topic.

A record's key is the session's ID followed by the key's ID, and its value is the stored key. A
record with no value destroys that key. Writers that race each mint their own, so a session may have
several. The ring never touches a lasting file: past its cache it uses one that has no name.
"""

from collections.abc import Iterator

from cachetools import LRUCache

from handrail.ledger.disk_map import disk_errors, temporary_database
from handrail.ledger.master_keys import MasterKeys
from handrail.ledger.sealing import KEY_ID_BYTES, SessionKey

_CACHED_SESSIONS = 8_192
_SCHEMA = """
PRAGMA secure_delete = ON;
CREATE TABLE keys (
    session TEXT, id BLOB, partition INTEGER, stored BLOB, PRIMARY KEY (session, id)
) WITHOUT ROWID
"""


def key_name(session_id: str, key_id: bytes) -> bytes:
    """The key of a key's record."""
    return session_id.encode() + key_id


def split_name(name: bytes | None) -> tuple[str, bytes]:
    name = name or b""
    return name[:-KEY_ID_BYTES].decode(errors="replace"), name[-KEY_ID_BYTES:]


class KeyRing:
    def __init__(self, masters: MasterKeys) -> None:
        self.masters = masters
        self._database = temporary_database(_SCHEMA)
        self._cache: LRUCache[str, dict[bytes, SessionKey]] = LRUCache(_CACHED_SESSIONS)

    def get(self, session_id: str, key_id: bytes) -> SessionKey | None:
        return self.of_session(session_id).get(key_id)

    def of_session(self, session_id: str) -> dict[bytes, SessionKey]:
        """Raises HandrailError if a master key that wraps one of them is missing."""
        try:
            return self._cache[session_id]
        except KeyError:
            query = "SELECT id, stored FROM keys WHERE session = ?"
            rows = self._database.execute(query, (session_id,))
        keys = {key_id: SessionKey(key_id, self.masters.unwrap(stored)) for key_id, stored in rows}
        self._cache[session_id] = keys
        return keys

    def apply(self, partition: int, name: bytes | None, stored: bytes | None) -> None:
        """Take in a record of the keys topic."""
        session_id, key_id = split_name(name)
        self._cache.pop(session_id, None)
        with disk_errors():
            if stored:
                row = (session_id, key_id, partition, stored)
                self._database.execute("REPLACE INTO keys VALUES (?, ?, ?, ?)", row)
            else:
                query = "DELETE FROM keys WHERE session = ? AND id = ?"
                self._database.execute(query, (session_id, key_id))

    def stored(self, partition: int | None = None) -> Iterator[tuple[int, str, bytes, bytes]]:
        """Each key's partition, session, ID and stored form."""
        query = "SELECT partition, session, id, stored FROM keys WHERE ? IN (-1, partition)"
        return self._database.execute(query, (-1 if partition is None else partition,))

    def drop(self, partition: int) -> None:
        self._database.execute("DELETE FROM keys WHERE partition = ?", (partition,))
        self._cache.clear()

    def close(self) -> None:
        self._cache.clear()
        self._database.close()
