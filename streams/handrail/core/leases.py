"""What a call takes from Redis before it runs: its idempotency key, its lock and its budgets."""

from msgspec import Struct
from msgspec.json import Decoder


class Charge(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What one call adds to one budget. Amounts are exact decimals, in plain notation."""

    budget: str
    per: str
    """The budget's `per`, filled in from the call's arguments. Each value has its own total."""
    amount: str
    limit: str
    window_ms: int
    approved: bool = False
    """Reviewers let the call pass the limit. Its amount still counts."""


class Lease(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One attempt to take all of them together. `session_id` and `seq` identify it."""

    deployment: str
    session_id: str
    seq: int
    call_id: str
    binding: str
    """A digest of the server, the tool and the input."""
    duration_ms: int
    key: str | None = None
    lock: str | None = None
    charges: tuple[Charge, ...] = ()


read_lease = Decoder(Lease).decode
