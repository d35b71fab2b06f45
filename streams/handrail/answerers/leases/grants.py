"""What both stores say of leases, beyond the replies that go into the log."""

from typing import Literal

from msgspec import Struct

from handrail.core.entries import Entry
from handrail.core.leases import Lease

Resource = Literal["key", "lock"]


class OpenLease(Struct, frozen=True):
    """A lease that has been granted and has not ended."""

    lease: Lease
    fence: int
    expires_at: int


class Busy(Struct, frozen=True):
    """Other calls hold these. Ask again when one comes free, or at `until`."""

    resources: tuple[Resource, ...]
    until: int


def granted_by(entry: Entry) -> OpenLease | None:
    header = entry.header
    if header.fence is None or (lease := entry.lease) is None:
        return None
    return OpenLease(lease, header.fence, header.expires_at or 0)


def granted_at(grant: OpenLease) -> int:
    """When a grant that the ledger records was made, which is the date of its charges."""
    return grant.expires_at - grant.lease.duration_ms
