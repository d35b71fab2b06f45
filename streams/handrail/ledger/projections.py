"""What a ledger says of its sessions, worked out here once for the client, the console and audit.

`SessionSummary` counts a session's entries and knows its state. `OpenWork` knows what is still to
be decided in one session: its freezes, its calls, and the approvals that no call has spent.
`PendingWork` is `OpenWork` for every session that has any.

Each takes a session's entries in order and once, as `LedgerReader` gives them. None raises for an
entry whose content is redacted.
"""

import json
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from contextlib import suppress
from decimal import Decimal
from enum import StrEnum
from typing import Any, Literal

from msgspec import Struct

from handrail.clock import now_ms
from handrail.core.approvals import Approvals
from handrail.core.calls import CallScope, scope_of_call
from handrail.core.decisions import Decision, decision_of
from handrail.core.entries import Ending, Entry, Header
from handrail.core.policy import Policy, PolicyError, stored_policy
from handrail.core.tokens import InvalidToken, Order, read_unverified
from handrail.core.verdicts import Reason, Verdict

State = Literal["open", "frozen", "closed"]


def state_after(before: State, header: Header) -> State:
    closing = header.type in ("close", "erase") and header.verdict is Verdict.ALLOW
    if before == "closed" or closing:
        return "closed"
    return "frozen" if header.frozen else "open"


def awaits_approval(header: Header) -> bool:
    return header.verdict is Verdict.HOLD and header.reason == Reason.AWAITING_APPROVAL


class SessionSummary(Struct, kw_only=True):
    session_id: str
    state: State = "open"
    entries: int = 0
    events: int = 0
    held: int = 0
    refused: int = 0
    """Events that got `block` or `freeze`."""
    started_at: int
    """Unix milliseconds."""
    updated_at: int = 0
    erased_by: str | None = None
    erased_at: int | None = None

    def add(self, header: Header, *, was_held: bool) -> None:
        """`was_held` says that an earlier entry held the same event."""
        self.entries += 1
        self.events += not was_held
        self.held += (header.verdict is Verdict.HOLD) - was_held
        self.refused += header.verdict in (Verdict.BLOCK, Verdict.FREEZE)
        self.updated_at = header.time
        self.state = state_after(self.state, header)
        if self.erased_at is None and header.type == "erase" and header.verdict is Verdict.ALLOW:
            self.erased_by, self.erased_at = ", ".join(header.reviewers), header.time


class CallStatus(StrEnum):
    """Where a call stands that has not ended."""

    AWAITING_APPROVAL = "awaiting_approval"
    WAITING = "waiting"
    """Held for something other than a reviewer."""
    GIVEN_UP = "given_up"
    """Still held, but its caller has promised never to run it."""
    EXPIRED = "expired"
    """Its time for approval is over, and the refusal is not yet written."""
    RUNNING = "running"
    IN_DOUBT = "in_doubt"


class OpenCall(Struct, kw_only=True):
    """A call that is held, or that holds a lease and has no known outcome."""

    first: Entry
    last: Entry
    scope: CallScope
    given_up: bool = False
    unknown_at: int | None = None
    """When its host reported that it could not tell whether the tool had acted."""

    @property
    def in_doubt_from(self) -> int:
        return self.unknown_at or self.last.header.expires_at or 0

    def status(self, now: int) -> CallStatus:
        header = self.last.header
        overdue = (header.expires_at or 0) <= now
        if header.verdict is not Verdict.HOLD:
            return CallStatus.IN_DOUBT if overdue or self.unknown_at else CallStatus.RUNNING
        if self.given_up:
            return CallStatus.GIVEN_UP
        if not awaits_approval(header):
            return CallStatus.WAITING
        return CallStatus.EXPIRED if overdue else CallStatus.AWAITING_APPROVAL


class OpenWork:
    """What is still to be decided in one session.

    Entries are kept as `abridge` returns them, so a reader that shows only previews stays small.
    """

    __slots__ = ("_abridge", "_approvals", "calls", "freezes", "policy", "state")

    def __init__(
        self, entries: Iterable[Entry] = (), abridge: Callable[[Entry], Entry] = lambda entry: entry
    ) -> None:
        self.state: State = "open"
        self.policy = stored_policy("")
        """The policy of the latest entry."""
        self.freezes: list[Entry] = []
        """Every freeze since the last reset, oldest first. A reset names the last, and ends all."""
        self.calls: dict[str, OpenCall] = {}
        self._approvals = Approvals()
        self._abridge = abridge
        for entry in entries:
            self.add(entry)

    def __bool__(self) -> bool:
        return bool(self.calls or self.freezes or self._approvals.tokens)

    @property
    def freeze(self) -> Entry | None:
        """The entry that a reset must name."""
        return self.freezes[-1] if self.freezes else None

    def add(self, entry: Entry) -> None:
        header = entry.header
        self.state = state_after(self.state, header)
        if header.policy != self.policy.digest:
            self.policy = _policy_in(entry)
        allowed = header.verdict is Verdict.ALLOW
        if header.verdict is Verdict.FREEZE:
            self.freezes.append(self._abridge(entry))
            self._approvals.void()
        elif entry.is_erasure:
            # Nothing more can be decided in it, and the entries that are kept here hold content.
            self.calls.clear()
            self.freezes.clear()
            self._approvals.void()
        elif allowed and header.type in ("reset", "close"):
            self.freezes.clear()
            self._approvals.void()
        elif header.type == "tool_call":
            self._add_call(entry)
        elif allowed and header.type == "approval":
            self._add_approval(entry)
        elif header.call_id is not None and header.call_id in self.calls:
            self._add_report(self.calls[header.call_id], entry)

    def calls_that_are(self, status: CallStatus, now: int) -> Iterator[OpenCall]:
        return (call for call in self.calls.values() if call.status(now) is status)

    def quorum(self, call: OpenCall, policy: Policy | None = None) -> int:
        """`policy` is the one in force, if that is newer than the session's."""
        rule = (policy or self.policy).rule_for(call.scope.tool)
        return rule.quorum if rule else 1

    def approved_by(
        self, call: OpenCall, now: int, policy: Policy | None = None
    ) -> tuple[str, ...]:
        """Who has approved a held call so far, or whose approvals an allowed call spent."""
        header, policy = call.last.header, policy or self.policy
        if header.verdict is not Verdict.HOLD:
            return header.reviewers
        tokens = self._approvals.live(call.scope, header.event_id, policy, now)
        approvals = (token for token in tokens if token.action is Order.APPROVE)
        return tuple(sorted(policy.reviewer_names[token.reviewer] for token in approvals))

    def _add_call(self, entry: Entry) -> None:
        header, call = entry.header, self.calls.get(entry.header.event_id)
        if call or self._approvals.tokens:
            self._use_approvals(entry, call.scope if call else scope_of_call(entry))
        if header.verdict is not Verdict.HOLD and header.fence is None:
            self.calls.pop(header.event_id, None)
        elif call:
            call.last = self._abridge(entry)
        else:
            kept = self._abridge(entry)
            self.calls[header.event_id] = OpenCall(
                first=kept, last=kept, scope=scope_of_call(entry)
            )

    def _use_approvals(self, entry: Entry, scope: CallScope) -> None:
        header, approvals = entry.header, self._approvals
        approvals.end_reservation(header.event_id)
        if header.verdict is Verdict.HOLD:
            with suppress(ValueError):
                approvals.reserve(header.event_id, entry.reserved_tokens)
        elif header.verdict is Verdict.BLOCK and header.tokens:
            approvals.spend_all(scope, header.event_id)
        else:
            for token_id in header.tokens:
                approvals.spend(token_id)

    def _add_approval(self, entry: Entry) -> None:
        with suppress(InvalidToken):
            token = read_unverified(entry.token or "")
            if token.id not in self._approvals.tokens:
                self._approvals.keep(token)

    def _add_report(self, call: OpenCall, entry: Entry) -> None:
        """A start, a result or a settlement."""
        header, ending = entry.header, ending_in(entry)
        if ending is Ending.UNKNOWN:
            call.unknown_at = header.time
        elif ending is not None and call.last.header.verdict is not Verdict.HOLD:
            del self.calls[call.last.header.event_id]
        elif ending is Ending.NOT_RUN:
            call.given_up = True
        elif header.verdict is Verdict.HOLD and header.type != "settle":
            # A host that means to run a call waits for its allow. One that gives it up does not
            # wait: it reports an error, or takes the only start so that nobody else can run it.
            # A good result that is sent ahead comes from a recorded run, which still needs review.
            call.given_up = header.type == "tool_start" or header.is_error


def ending_in(entry: Entry) -> Ending | None:
    """How the entry ends its call, if it does and is not damaged."""
    try:
        return entry.ending
    except ValueError:
        return None


def _policy_in(entry: Entry) -> Policy:
    try:
        return stored_policy(entry.policy_text or "")
    except PolicyError:
        return stored_policy("")


def parsed(text: str) -> Any:
    """JSON with fractions as floats, except where a float would be another number."""
    return json.loads(text, parse_float=_fraction)


def _fraction(text: str) -> float | Decimal:
    exact, near = Decimal(text), float(text)
    return near if Decimal(repr(near)) == exact else exact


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
    approvers: tuple[str, ...] = ()
    """Who may approve or reject it."""
    decision: Decision

    @property
    def arguments(self) -> dict[str, Any]:
        return parsed(self.input)  # type: ignore[no-any-return]


class PendingFreeze(Struct, frozen=True, kw_only=True):
    session_id: str
    deployment: str
    decision: Decision
    earlier: tuple[Decision, ...] = ()
    """Freezes that came before this one, and that its reset ends too."""


class Pending(Struct, frozen=True):
    calls: list[PendingCall]
    """Held for approval."""
    freezes: list[PendingFreeze]
    in_doubt: list[PendingCall]
    """Allowed under a key or a lock, with an unknown outcome or none by the end of the lease."""


class PendingWork:
    """The open work of every session that has any. Pass `sessions` to bound how many are kept."""

    def __init__(
        self,
        entries: Iterable[Entry] = (),
        *,
        sessions: MutableMapping[str, OpenWork] | None = None,
        abridge: Callable[[Entry], Entry] = lambda entry: entry,
    ) -> None:
        self.sessions = {} if sessions is None else sessions
        self._abridge = abridge
        # A session states its policy only when that changes, and may be forgotten in between.
        self._policies: dict[str, Policy] = {}
        for entry in entries:
            self.add(entry)

    def add(self, entry: Entry) -> None:
        header = entry.header
        work = self.sessions.get(header.session_id) or OpenWork(abridge=self._abridge)
        work.policy = self._policies.get(header.policy, work.policy)
        work.add(entry)
        self._policies.setdefault(work.policy.digest, work.policy)
        if work:
            self.sessions[header.session_id] = work
        else:
            self.sessions.pop(header.session_id, None)

    def pending(self, now: int | None = None) -> Pending:
        now = now_ms() if now is None else now
        found = Pending([], [], [])
        lists = {CallStatus.AWAITING_APPROVAL: found.calls, CallStatus.IN_DOUBT: found.in_doubt}
        for session_id, work in self.sessions.items():
            if work.freezes:
                *earlier, decision = map(decision_of, work.freezes)
                found.freezes.append(
                    PendingFreeze(
                        session_id=session_id,
                        deployment=work.policy.tables.deployment,
                        decision=decision,
                        earlier=tuple(earlier),
                    )
                )
            for status, calls in lists.items():
                calls += (_pending(work, call, now) for call in work.calls_that_are(status, now))
        return found


def _pending(work: OpenWork, call: OpenCall, now: int) -> PendingCall:
    header = call.first.header
    return PendingCall(
        session_id=header.session_id,
        call_id=header.event_id,
        agent_id=header.agent_id or "",
        tool=header.tool or "",
        server=header.server,
        input=call.first.input or "",
        deployment=work.policy.tables.deployment,
        quorum=work.quorum(call),
        approved_by=work.approved_by(call, now),
        approvers=tuple(sorted(work.policy.reviewers_for(Order.APPROVE, header.tool))),
        decision=decision_of(call.last),
    )
