"""Which held events an entry could release.

Waking every call that shares a key or a scope would make N such calls cost N² entries. So where
only one of them can go on, only the first in line is tried, and its entry wakes the next.
"""

from collections.abc import Iterator

from handrail.core.approvals import scope_of_token
from handrail.core.calls import CallScope, scope_of_call
from handrail.core.entries import Ending, Entry
from handrail.core.holds import WaitList
from handrail.core.lineage import EventState
from handrail.core.session import SessionState
from handrail.core.tokens import Token
from handrail.core.verdicts import Verdict


def all_released_by(session: SessionState, entry: Entry) -> list[str]:
    """In their order of arrival, so that no side effect overtakes an earlier handoff."""
    header, holds, nodes = entry.header, session.holds, session.lineage.nodes
    found = {
        event_id
        for event_id in holds.watching(WaitList.PARENT, header.event_id)
        if header.verdict is Verdict.BLOCK or not holds.awaits_a_parent(event_id)
    }
    if call := _call_of(session, entry):
        if entry.ending is not None:
            found.add(call.first.header.event_id)
        if key := call.first.idempotency_key:
            if header.verdict is Verdict.REUSE or entry.ending in _KEEP_THE_KEY:
                found.update(holds.watching(WaitList.KEY, key))
            elif header.verdict is Verdict.ALLOW and header.type == "tool_call":
                found.update(holds.watching(WaitList.KEY_UNTAKEN, key))
    elif (token := _token_of(session, entry)) and token.call_id:
        found.add(token.call_id)
    return sorted(found & holds.entries.keys(), key=lambda held: nodes[held].first.header.seq)


def next_in_line(session: SessionState, entry: Entry) -> Iterator[str]:
    """The calls to try in turn, until one of them gets an entry."""
    holds, approvals = session.holds, session.approvals
    scope: CallScope | None = None
    if call := _call_of(session, entry):
        if (key := call.first.idempotency_key) and (first := holds.first(WaitList.KEY_QUEUE, key)):
            yield first
        if approvals.tokens:
            scope = scope_of_call(call.first)
    elif token := _token_of(session, entry):
        scope = scope_of_token(token)
    if scope is not None and approvals.any_open(scope):
        firsts = (holds.first(WaitList.SCOPE, scope), holds.first(WaitList.APPROVAL, scope))
        yield from filter(None, dict.fromkeys(firsts))
        # One of these may have the rest of a quorum.
        yield from approvals.bound_calls(scope)


def clear_of_the_judge(session: SessionState) -> list[str]:
    """The waiting side effects that came before every handoff still being judged."""
    calls = [call.first.header for call in session.waiting_for(WaitList.EARLIER_HANDOFF)]
    handoffs = session.waiting_for(WaitList.JUDGE) if calls else []
    oldest = min((handoff.first.header.seq for handoff in handoffs), default=session.seq)
    return [call.event_id for call in calls if call.seq < oldest]


_KEEP_THE_KEY = (Ending.SUCCEEDED, Ending.UNKNOWN)


def _call_of(session: SessionState, entry: Entry) -> EventState | None:
    """The call that this entry decides or ends."""
    header = entry.header
    if header.type == "tool_call":
        return session.lineage.nodes[header.event_id]
    return session.lineage.nodes[header.call_id or ""] if entry.ending else None


def _token_of(session: SessionState, entry: Entry) -> Token | None:
    """The approval or refusal that this entry brought, if it is still unspent."""
    header = entry.header
    if header.type != "approval" or header.verdict is not Verdict.ALLOW:
        return None
    return session.approvals.tokens.get(header.tokens[0])
