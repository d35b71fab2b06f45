"""A lease that has been granted and has not ended."""

from msgspec import Struct

from handrail.core.entries import Entry
from handrail.core.leases import Lease, read_lease


class Held(Struct, frozen=True):
    lease: Lease
    fence: int
    expires_at: int


def granted_by(entry: Entry) -> Held | None:
    header = entry.header
    if header.fence is None:
        return None
    return Held(read_lease(entry.content["lease"]), header.fence, header.expires_at or 0)
