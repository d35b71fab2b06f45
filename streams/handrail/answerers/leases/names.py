"""What is called what in Redis. Users' text enters a name only as a digest of a JSON array.

Names begin `handrail:FORMAT:PREFIX:`. A DIGEST is the SHA-256 of the deployment, then the key, the
lock, or the budget and its `per`. A lease's ID is the digest of its deployment, session, seq and
call.

key:DIGEST     hash        `binding` (a digest of server, tool and input), and `holder` or `result`;
                           or `erased` and an empty `result`
lock:DIGEST    string      The holder's ID, or `erased` and when it comes free
budget:DIGEST  sorted set  `ID AMOUNT` by time. At -1: the total, the newest time, and the limit and
                           window as JSON. It expires an hour after its window empties.
budgets        sorted set  Those names, by when they empty
held           hash        Each open lease's fence, expiry and JSON
ended:ID       string      For 7 days, stops a late request from taking the lease; `charged` or
                           `refunded` if it had charges
doubted:ID     string      For 7 days, when the outcome was reported unknown
erased:DIGEST  string      For 7 days, stops a session from storing anything. The array holds only
                           the session's ID.
fence          string      The last fence
state          string      The server's run, history and evictions when it was rebuilt
rebuilder      string      Who is rebuilding
unresolved     set         The leases that the rebuild awaits
freed          channel     Keys and locks as they come free or fall into doubt
"""

from collections.abc import Iterable

from msgspec import Struct

from handrail.core.erased_leases import digest_of, key_digest, lease_id, lock_digest
from handrail.core.leases import Lease

FORMAT = 1

_SHARED = ("state", "rebuilder", "unresolved", "fence", "held", "budgets")


class RedisNames(Struct, frozen=True):
    prefix: str
    """The topics' prefix: each ledger has its own keys, and is rebuilt on its own."""

    def of(self, kind: str) -> str:
        return f"handrail:{FORMAT}:{self.prefix}:{kind}"

    def key(self, lease: Lease) -> str:
        return self.of(f"key:{key_digest(lease)}")

    def lock(self, lease: Lease) -> str:
        return self.of(f"lock:{lock_digest(lease)}")

    def ended(self, lease: Lease) -> str:
        return self.of(f"ended:{lease_id(lease)}")

    def erased(self, session_id: str) -> str:
        return self.of(f"erased:{digest_of(session_id)}")

    def shared(self) -> list[str]:
        """The first that `scripts/prelude.lua` reads."""
        return [self.of(kind) for kind in _SHARED]

    def for_call(
        self, session_id: str, id: str, key: str | None, lock: str | None, accounts: Iterable[str]
    ) -> list[str]:
        """All that it reads, from digests."""
        own = (f"key:{key or ''}", f"lock:{lock or ''}", f"ended:{id}", f"doubted:{id}")
        budgets = (self.of(f"budget:{account}") for account in accounts)
        return [*self.shared(), *map(self.of, own), self.erased(session_id), *budgets]
