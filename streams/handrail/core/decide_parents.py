"""Which events an event follows, and whether they let it go on."""

from itertools import islice

from handrail.core.decision_context import DecisionContext
from handrail.core.entries import Header
from handrail.core.envelopes import Expired
from handrail.core.events import (
    Approval,
    Erase,
    Event,
    Handoff,
    Signed,
    Source,
    ToolResult,
    ToolStart,
)
from handrail.core.limits import PARENTS, PARENTS_BYTES, first_within
from handrail.core.outcomes import Outcome, after, block, hold
from handrail.core.session import SessionState
from handrail.core.verdicts import ACCEPTING, Reason, Verdict
from handrail.core.wording import quoted

LEAVES_LINKED = 16
"""How many of the latest leaves an event is linked to, unless it is allowed and takes their place.

An event that is held or refused leaves them as they are, so to link each such event to all of them
would make the ledger quadratic. Its evidence is still all that came before it.
"""


def parents_of(session: SessionState, event: Event) -> tuple[str, ...]:
    """The parents by which a new event is decided."""
    named = event.parents or ()
    if type(event) is ToolResult or type(event) is ToolStart:
        return tuple(dict.fromkeys((event.call_id, *named))) if named else (event.call_id,)
    if type(event) is Erase:
        return ()
    if named:
        return named if len(named) == 1 else tuple(dict.fromkeys(named))
    if type(event) is Source and (event.parents is not None or not session.lineage.evidence):
        return ()
    return _latest_leaves(session, PARENTS if type(event) is Handoff else LEAVES_LINKED)


def parents_to_record(context: DecisionContext, event: Event, outcome: Outcome) -> tuple[str, ...]:
    """The parents that a new event's entry is linked to."""
    parents = context.parents
    if event.parents:
        return parents
    if outcome.verdict in ACCEPTING or outcome.verdict is Verdict.FREEZE:
        return _latest_leaves(context.session, PARENTS)
    claimed = event.claims or {} if isinstance(event, Handoff) else {}
    earlier = [parent for parent in parents[:-LEAVES_LINKED] if parent in claimed]
    return (*earlier, *parents[-LEAVES_LINKED:])


def _latest_leaves(session: SessionState, most: int) -> tuple[str, ...]:
    leaves = session.lineage.leaves
    if len(leaves) <= LEAVES_LINKED:
        return tuple(leaves)
    return first_within(islice(reversed(leaves), most), PARENTS_BYTES)[::-1]


def decide_parents(context: DecisionContext, event: Event) -> Outcome | None:
    """A hold or a block, or None if the parents are in order."""
    # A result waits for its call alone: to lose one would leave a finished call in doubt.
    parents = context.parents[:1] if type(event) is ToolResult else context.parents
    missing: list[str] = []
    undecided: dict[str, int] = {}
    for parent_id in parents:
        parent = context.session.lineage.nodes.get(parent_id)
        if parent is None:
            missing.append(parent_id)
        elif parent.last.header.verdict in ACCEPTING:
            continue
        elif parent.last.header.verdict is Verdict.HOLD:
            if _waits_for(event, parent.last.header):
                undecided[parent_id] = parent.last.header.expires_at or 0
        elif _needs_allowed_parents(event):
            name = quoted(parent_id)
            if parent.discarded:
                return block(Reason.PARENT_DISCARDED, f"a reset discarded its parent {name}")
            return block(Reason.PARENT_REFUSED, f"its parent {name} was refused")
    if not missing and not undecided:
        return None
    name = quoted([*missing, *undecided][0])
    # A child waits as long as its parents do, but never longer, or a cycle would wait for ever.
    deadline = max(undecided.values(), default=0)
    if not (isinstance(context.reply, Expired) and context.waited_for == Reason.AWAITING_PARENT):
        own = after(context.now, context.policy.tables.timeouts.parent_seconds)
        deadline = own if missing else max(own, deadline)
    elif missing:
        return block(Reason.PARENT_MISSING, f"its parent {name} never arrived")
    elif deadline <= context.now:
        return block(Reason.PARENT_MISSING, f"its parent {name} was not decided in time")
    return hold(Reason.AWAITING_PARENT, f"waiting for its parent {name}", deadline)


def _waits_for(event: Event, held: Header) -> bool:
    # A refusal that waited for the call that it names would come too late to stop it.
    if isinstance(event, Approval):
        return held.type != "tool_call"
    # A reviewer may name the very call that is waiting for them.
    return not (isinstance(event, Signed) and held.reason == Reason.AWAITING_APPROVAL)


def _needs_allowed_parents(event: Event) -> bool:
    # A reset or a freeze is often about an event that was refused.
    return isinstance(event, Approval) or not isinstance(event, Signed)
