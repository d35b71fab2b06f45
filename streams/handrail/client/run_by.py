"""Who may run an allowed call, which its `run_by` field says.

Where several processes could, a `tool_start` event settles which of them does. That costs a round
trip, which a call that only its caller may run is spared.
"""

import re

from handrail.core.entries import Entry
from handrail.core.verdicts import Reason

CALLER = "caller"
CALLER_UNLESS_APPROVED = "caller_unless_approved"

_ENGINE_1_ID = re.compile("(call|proposal)-[0-9a-f]{24}")
_ENGINE_1_RUN_BY = {"call": CALLER, "proposal": CALLER_UNLESS_APPROVED}


def anyone_may_start(run_by: str | None, reason: str) -> bool:
    """`reason` is that of the call's latest decision."""
    if run_by == CALLER_UNLESS_APPROVED:
        return reason in (Reason.AWAITING_APPROVAL, Reason.APPROVED)
    return run_by is None


def stored_run_by(first: Entry) -> str | None:
    """A stored call's `run_by`. Ledgers of engine 1 have no such field, and hold it in the ID."""
    if first.header.engine == 1 and (match := _ENGINE_1_ID.fullmatch(first.header.event_id)):
        return _ENGINE_1_RUN_BY[match[1]]
    return first.run_by
