"""What is waiting for a reviewer, as the ledger shows it."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from handrail.client import ids
from handrail.client.values import parsed
from handrail.clock import now_ms
from handrail.core.decisions import Decision, decision_of
from handrail.core.entries import Entry
from handrail.core.policy import Policy, stored_policy
from handrail.core.tokens import Order, Token, input_digest, read_unverified
from handrail.core.verdicts import Reason, Verdict


class PendingCall(Struct, frozen=True, kw_only=True):
    session_id: str
    call_id: str
    agent_id: str
    tool: str
    server: str | None
    input: str
    """The exact arguments, as canonical JSON."""
    deployment: str
    quorum: int
    approved_by: tuple[str, ...] = ()
    decision: Decision

    @property
    def arguments(self) -> dict[str, Any]:
        return parsed(self.input)  # type: ignore[no-any-return]


class PendingFreeze(Struct, frozen=True, kw_only=True):
    session_id: str
    deployment: str
    decision: Decision


class Pending(Struct, frozen=True):
    calls: list[PendingCall]
    """Held for approval."""
    freezes: list[PendingFreeze]
    in_doubt: list[PendingCall]
    """Allowed under a key or a lock, with no result by the end of the lease."""


class _Open:
    """What is still open in one session."""

    __slots__ = ("abandoned", "approvals", "calls", "freeze")

    def __init__(self) -> None:
        self.calls: dict[str, tuple[Entry, Entry]] = {}
        self.abandoned: set[str] = set()
        self.approvals: dict[str, tuple[str, Token]] = {}
        self.freeze: Entry | None = None


class Backlog:
    """Give it entries, each session's in order, and it says what is pending."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self._policies = {Policy().digest: Policy()}
        self._sessions: dict[str, _Open] = {}
        for entry in entries:
            self.add(entry)

    def add(self, entry: Entry) -> None:
        header = entry.header
        if header.policy not in self._policies and "policy" in entry.content:
            self._policies[header.policy] = stored_policy(entry.content["policy"])
        state = self._sessions.get(header.session_id) or _Open()
        allowed = header.verdict is Verdict.ALLOW
        if header.verdict is Verdict.FREEZE:
            state.freeze = entry
            state.approvals.clear()
        elif allowed and header.type in ("reset", "close"):
            state.freeze = None
            state.approvals.clear()
        elif header.type == "tool_call":
            _add_call(state, entry)
        elif header.call_id is not None and header.call_id in state.calls:
            _add_sequel(state, header.call_id, entry)
        elif allowed and header.type == "approval" and "token" in entry.content:
            token = read_unverified(entry.content["token"])
            if token.action is Order.APPROVE:
                state.approvals[token.id] = (header.reviewers[0], token)
        if state.calls or state.freeze or state.approvals:
            self._sessions[header.session_id] = state
        else:
            self._sessions.pop(header.session_id, None)

    def pending(self) -> Pending:
        now, found = now_ms(), Pending([], [], [])
        for session_id, state in self._sessions.items():
            if freeze := state.freeze:
                deployment = self._policy(freeze).tables.deployment
                found.freezes.append(
                    PendingFreeze(
                        session_id=session_id, deployment=deployment, decision=decision_of(freeze)
                    )
                )
            for call_id, (first, last) in state.calls.items():
                overdue = (last.header.expires_at or 0) <= now
                if last.header.verdict is Verdict.ALLOW and overdue:
                    found.in_doubt.append(self._call(first, last, last.header.reviewers))
                elif last.header.reason == Reason.AWAITING_APPROVAL and not (
                    overdue or call_id in state.abandoned
                ):
                    found.calls.append(self._call(first, last, _approvers(state, first, now)))
        return found

    def _policy(self, entry: Entry) -> Policy:
        return self._policies.get(entry.header.policy) or Policy()

    def _call(self, first: Entry, last: Entry, approved_by: tuple[str, ...]) -> PendingCall:
        header, policy = first.header, self._policy(last)
        rule = policy.rule_for(header.tool or "")
        return PendingCall(
            session_id=header.session_id,
            call_id=header.event_id,
            agent_id=header.agent_id or "",
            tool=header.tool or "",
            server=header.server,
            input=first.content["input"],
            deployment=policy.tables.deployment,
            quorum=rule.quorum if rule else 1,
            approved_by=approved_by,
            decision=decision_of(last),
        )


def _add_call(state: _Open, entry: Entry) -> None:
    header = entry.header
    for token_id in header.tokens:
        state.approvals.pop(token_id, None)
    first, _ = state.calls.get(header.event_id, (entry, entry))
    if header.verdict is Verdict.HOLD or header.fence is not None:
        state.calls[header.event_id] = (first, entry)
    else:
        state.calls.pop(header.event_id, None)
        state.abandoned.discard(header.event_id)


def _add_sequel(state: _Open, call_id: str, entry: Entry) -> None:
    header = entry.header
    if header.verdict is Verdict.ALLOW and header.type != "tool_start":
        del state.calls[call_id]
        state.abandoned.discard(call_id)
    elif header.verdict is Verdict.HOLD and (
        header.is_error or ids.minted_as(header.event_id) == ids.ABANDON
    ):
        state.abandoned.add(call_id)


def _approvers(state: _Open, first: Entry, now: int) -> tuple[str, ...]:
    header = first.header
    scope = (header.server, header.tool, input_digest(first.content["input"]))
    names = {
        name
        for name, token in state.approvals.values()
        if (token.server, token.tool, token.input_digest) == scope
        and token.call_id in (None, header.event_id)
        and token.expires * 1000 > now
    }
    return tuple(sorted(names))
