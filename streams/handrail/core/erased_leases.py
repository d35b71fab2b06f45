"""What must outlive a session's content: its used keys, its locks and its charges to budgets.

Redis is rebuilt from the ledger, and an erased session's entries no longer say which keys it used.
So the erasure entry says so, by the digests that name them in Redis. It has no result, and no key,
lock or `per` in the clear. It has a charge's amount only if that still counts against its budget.
"""

from collections.abc import Iterable
from hashlib import sha256

from msgspec import Struct
from msgspec.json import Decoder, encode
from msgspec.structs import replace

from handrail.core.entries import Entry
from handrail.core.leases import Charge, Lease

ERASED_PER = "(erased)"


def digest_of(*parts: object) -> str:
    return sha256(encode(parts)).hexdigest()


def lease_id(lease: Lease) -> str:
    return digest_of(lease.deployment, lease.session_id, lease.seq, lease.call_id)


def key_digest(lease: Lease) -> str:
    return digest_of(lease.deployment, lease.key)


def lock_digest(lease: Lease) -> str:
    return digest_of(lease.deployment, lease.lock)


def account_digest(lease: Lease, charge: Charge) -> str:
    return digest_of(lease.deployment, charge.budget, charge.per)


class KeptAccount(Struct, frozen=True):
    """One budget's total for one value of its `per`."""

    digest: str
    deployment: str
    budget: str
    per: str
    """Empty, or ERASED_PER."""
    limit: str
    window_ms: int


class KeptCall(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A call that ran, or may have."""

    key: str | None = None
    lock: str | None = None
    locked_until: int = 0
    id: str = ""
    """Its lease's, if it has charges."""
    charged_at: int = 0
    charges: tuple[tuple[int, str], ...] = ()
    """For each, the position of its account, and its amount."""


class Kept(Struct, frozen=True, kw_only=True):
    deployment: str
    fence: int
    calls: tuple[KeptCall, ...]
    accounts: tuple[KeptAccount, ...]
    """Every account that Redis may have charged, even if the charge was returned."""


read_kept = Decoder(Kept).decode


def outlives_archive(entry: Entry) -> bool:
    """Whether this is a grant or the end of one, and so an entry that Redis is rebuilt from."""
    header = entry.header
    if header.fence is not None:
        return True
    if released := entry.released_lease:
        return header.call_id is not None or bool(released.charges)
    return header.call_id is not None and bool(entry.completed_lease or entry.doubted_lease)


def kept_after_erasure(entries: Iterable[Entry], now: int) -> str | None:
    """The erasure entry's piece `kept`, or None if the session never asked for a lease.

    `entries` are those that `outlives_archive` takes, in order, and then the session's open holds.
    """
    leases: dict[Lease, None] = {}
    granted_at: dict[Lease, int] = {}
    running_until: dict[Lease, int] = {}
    may_have_run: dict[Lease, None] = {}
    fence = 0
    for entry in entries:
        header = entry.header
        told = (entry.lease, entry.completed_lease, entry.released_lease, entry.doubted_lease)
        asked, completed, released, _ = told
        for lease in filter(None, told):
            leases[lease] = None
            running_until.pop(lease, None)
        if asked and header.fence is not None:
            fence = max(fence, header.fence)
            running_until[asked] = header.expires_at or 0
            granted_at[asked] = running_until[asked] - asked.duration_ms
            may_have_run[asked] = None
        if released:
            may_have_run.pop(released, None)
        if completed:
            if completed not in may_have_run:
                granted_at[completed] = header.time
            may_have_run[completed] = None
    if not leases:
        return None

    accounts = {
        account.digest: account
        for lease in leases
        for account in (_account(lease, charge) for charge in lease.charges)
    }
    positions = {digest: position for position, digest in enumerate(accounts)}
    calls = [
        _call(lease, granted_at[lease], running_until.get(lease, 0), positions, now)
        for lease in may_have_run
    ]
    kept = Kept(
        deployment=next(reversed(leases)).deployment,
        fence=fence,
        calls=tuple(call for call in calls if call != KeptCall()),
        accounts=tuple(accounts.values()),
    )
    return encode(kept).decode()


def _account(lease: Lease, charge: Charge) -> KeptAccount:
    per = ERASED_PER if charge.per else ""
    digest = account_digest(lease, charge)
    return KeptAccount(digest, lease.deployment, charge.budget, per, charge.limit, charge.window_ms)


def _call(
    lease: Lease, granted_at: int, running_until: int, positions: dict[str, int], now: int
) -> KeptCall:
    call = KeptCall(key=None if lease.key is None else key_digest(lease))
    if lease.lock is not None and now < running_until:
        call = replace(call, lock=lock_digest(lease), locked_until=running_until)
    charges = tuple(
        (positions[account_digest(lease, charge)], charge.amount)
        for charge in lease.charges
        if now < granted_at + charge.window_ms
    )
    if charges:
        call = replace(call, id=lease_id(lease), charged_at=granted_at, charges=charges)
    return call
