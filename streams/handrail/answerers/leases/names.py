"""What is called what in Redis. Users' text enters a name only as a digest of a JSON array."""

from hashlib import sha256

from msgspec import Struct
from msgspec.json import encode

from handrail.core.leases import Charge, Lease

FORMAT = 1

_SHARED = ("state", "rebuilder", "unresolved", "fence", "held", "budgets")


def lease_id(lease: Lease) -> str:
    return _digest(lease.deployment, lease.session_id, lease.seq, lease.call_id)


class RedisNames(Struct, frozen=True):
    prefix: str
    """The topics' prefix: each ledger has its own keys, and is rebuilt on its own."""

    def of(self, kind: str) -> str:
        return f"handrail:{FORMAT}:{self.prefix}:{kind}"

    def key(self, lease: Lease) -> str:
        return self.of(f"key:{_digest(lease.deployment, lease.key)}")

    def lock(self, lease: Lease) -> str:
        return self.of(f"lock:{_digest(lease.deployment, lease.lock)}")

    def ended(self, lease: Lease) -> str:
        return self.of(f"ended:{lease_id(lease)}")

    def account(self, lease: Lease, charge: Charge) -> str:
        return self.of(f"budget:{_digest(lease.deployment, charge.budget, charge.per)}")

    def for_script(self, lease: Lease | None = None) -> list[str]:
        """In the order that `scripts/prelude.lua` reads them."""
        names = [self.of(kind) for kind in _SHARED]
        if lease is not None:
            marks = [self.of(f"{kind}:{lease_id(lease)}") for kind in ("ended", "doubted")]
            names += [self.key(lease), self.lock(lease), *marks]
            names += [self.account(lease, charge) for charge in lease.charges]
        return names


def _digest(*parts: object) -> str:
    return sha256(encode(parts)).hexdigest()
