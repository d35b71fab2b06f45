"""The list of sessions and the reviewers' queue: the ledger's projections, in bounded memory."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Literal

from cachetools import FIFOCache
from msgspec import Struct
from msgspec.structs import replace

from handrail.audit import Fault
from handrail.clock import now_ms
from handrail.core.entries import Entry, Header
from handrail.core.policy import Policy
from handrail.core.tokens import Order
from handrail.core.verdicts import Reason, Verdict
from handrail.core.wording import clipped
from handrail.ledger.projections import (
    CallStatus,
    OpenCall,
    OpenWork,
    PendingWork,
    SessionSummary,
    State,
    state_after,
)
from handrail.web.damage import ChainEnd, DamageLog, fault_in

KEPT = 20_000
"""How many sessions are listed, and how many freezes. Calls that are open are never dropped."""
_PREVIEW_CHARACTERS = 160

Flag = Literal["would_stop", "damaged"]


class ListedSession(Struct, kw_only=True, gc=False):
    """One row in the list of sessions."""

    session_id: str
    title: str = ""
    state: State = "open"
    entries: int = 0
    held_calls: int = 0
    updated_at: int = 0
    would_stop: int = 0
    damage: Fault | None = None
    erased: bool = False


class QueuedCall(Struct, frozen=True, kw_only=True):
    """A call that waits for approval. Read its session for the whole input."""

    session_id: str
    event_id: str
    agent_id: str
    tool: str
    server: str | None
    preview: str
    since: int
    expires_at: int | None
    needed: int
    approved_by: tuple[str, ...]
    rule: str | None


class CallInDoubt(Struct, frozen=True, kw_only=True):
    """A call with a key or a lock, of which nobody knows whether it ran."""

    session_id: str
    event_id: str
    agent_id: str
    tool: str
    server: str | None
    since: int


class FrozenSession(Struct, frozen=True, kw_only=True):
    """A session's first freeze since its last reset."""

    session_id: str
    event_id: str
    reason: str
    message: str
    since: int
    later_freezes: int


class SessionList(Struct, frozen=True):
    """The most recently active first."""

    sessions: list[ListedSession]
    total: int


class Queue(Struct, frozen=True, kw_only=True):
    """What waits for a reviewer: held calls by their deadline, and the rest from the newest."""

    held_calls: list[QueuedCall]
    held_calls_total: int
    freezes: list[FrozenSession]
    freezes_total: int
    in_doubt: list[CallInDoubt]
    in_doubt_total: int
    for_others: int
    damaged: list[Fault]
    damaged_total: int


def would_stop(header: Header) -> bool:
    """Whether only shadow mode let the event through."""
    stopping = header.would_verdict not in (None, Verdict.ALLOW, Verdict.REUSE)
    return stopping and header.reason != Reason.DRY_RUN


class Overview:
    def __init__(self, kept: int = KEPT) -> None:
        self.damage = DamageLog()
        self.partial = False
        """Some of the ledger's sessions have been passed over, or archived."""
        self._rows: FIFOCache[str, tuple[ListedSession, str]] = FIFOCache(kept)
        """With the hash of the last entry. Writing a row again makes it the newest."""
        # Kept apart from the rows, so that a flood of quiet sessions cannot empty the queue.
        self._pending = PendingWork(abridge=_preview)
        self._without_calls: FIFOCache[str, None] = FIFOCache(kept)

    def add(self, entry: Entry) -> bool:
        """False for an entry seen before: a worker that recovers may write one again."""
        header = entry.header
        session_id, end = header.session_id, self.end_of(header.session_id)
        if fault := fault_in(entry, end):
            self.damage.add(fault)
        if end and header.seq < end.entries:
            return False
        row, _ = self._rows.get(session_id) or (ListedSession(session_id=session_id), "")
        row.entries, row.updated_at = header.seq + 1, header.time
        row.state = state_after(row.state, header)
        row.would_stop += would_stop(header)
        if header.type == "source" and not row.title:
            row.title = clipped(entry.text or "", _PREVIEW_CHARACTERS)
        if entry.is_erasure:
            row.title, row.erased = "", True
            self.damage.note_erasure(session_id)
        self._rows[session_id] = (row, entry.hash)
        self._pending.add(entry)
        self._bound_the_queue(session_id)
        return True

    def end_of(self, session_id: str) -> ChainEnd | None:
        """None for a session that may be in the ledger, but is not in the list."""
        if session_id in self._rows:
            row, last_hash = self._rows[session_id]
            return ChainEnd(row.entries, last_hash)
        return None if self.partial or len(self._rows) >= self._rows.maxsize else ChainEnd()

    def ends(self) -> dict[str, ChainEnd]:
        return {name: ChainEnd(row.entries, last) for name, (row, last) in self._rows.items()}

    def may_hold(self, session_id: str) -> bool:
        """False only if the ledger is known to have no such session."""
        return self.end_of(session_id) != ChainEnd()

    def is_sound(self, session_id: str) -> bool:
        return session_id not in self.damage.sessions

    def work_in(self, session_id: str) -> OpenWork:
        return self._pending.sessions.get(session_id) or OpenWork()

    def still_waits(self, entry: Entry) -> bool:
        """Whether the hold or the freeze that this entry began has yet to end."""
        work = self.work_in(entry.header.session_id)
        if entry.header.verdict is Verdict.FREEZE:
            return any(freeze.hash == entry.hash for freeze in work.freezes)
        call = work.calls.get(entry.header.event_id)
        return call is not None and call.status(now_ms()) is CallStatus.AWAITING_APPROVAL

    def sessions(
        self,
        prefix: str,
        search: str,
        state: State | None,
        limit: int,
        flag: Flag | None = None,
        among: Iterable[SessionSummary] | None = None,
    ) -> SessionList:
        """The recent sessions, or else those that a search of the whole ledger has found."""
        search, damaged = search.casefold(), self.damage.sessions
        unlisted = (ListedSession(session_id=name) for name in damaged if name not in self._rows)
        recent = chain((row for row, _ in self._rows.values()), unlisted)
        found = [
            row
            for row in (recent if among is None else map(self._row_for, among))
            if row.session_id.startswith(prefix)
            and state in (None, row.state)
            and (flag != "would_stop" or row.would_stop)
            and (flag != "damaged" or row.session_id in damaged)
            and (not search or search in f"{row.session_id}\n{row.title}".casefold())
        ]
        found.sort(key=lambda row: row.updated_at)
        return SessionList([self._completed(row) for row in found[::-1][:limit]], len(found))

    def queue(self, prefix: str, limit: int, policy: Policy, reviewer: str | None = None) -> Queue:
        """With a `reviewer`, only what the policy lets them decide."""
        now = now_ms()

        def theirs(order: Order, tool: str | None = None) -> bool:
            return reviewer is None or reviewer in policy.reviewers_for(order, tool)

        every_held = list(self._calls(prefix, CallStatus.AWAITING_APPROVAL, now))
        every_doubt = [call for _, call in self._calls(prefix, CallStatus.IN_DOUBT, now)]
        every_freeze = [work.freezes for work in self._work(prefix) if work.freezes]
        held = [each for each in every_held if theirs(Order.APPROVE, each[1].first.header.tool)]
        doubts = every_doubt if theirs(Order.SETTLE) else []
        freezes = every_freeze if theirs(Order.RESET) else []
        held.sort(key=lambda each: each[1].last.header.expires_at or 0)
        doubts.sort(key=lambda call: -call.in_doubt_from)
        freezes.sort(key=lambda freezes: -freezes[0].header.time)
        damaged = [fault for name, fault in self.damage.sessions.items() if name.startswith(prefix)]
        # A record that names no session could be another tenant's.
        damaged += [] if prefix else self.damage.elsewhere
        waiting = len(every_held) + len(every_doubt) + len(every_freeze)
        return Queue(
            held_calls=[_held(work, call, policy, now) for work, call in held[:limit]],
            held_calls_total=len(held),
            freezes=list(map(_frozen, freezes[:limit])),
            freezes_total=len(freezes),
            in_doubt=list(map(_in_doubt, doubts[:limit])),
            in_doubt_total=len(doubts),
            for_others=waiting - len(held) - len(doubts) - len(freezes),
            damaged=damaged[:limit],
            damaged_total=len(damaged),
        )

    def _row_for(self, summary: SessionSummary) -> ListedSession:
        known, _ = self._rows.get(summary.session_id) or (None, "")
        erased = summary.erased_at is not None
        return ListedSession(
            session_id=summary.session_id,
            title=known.title if known and not erased else "",
            state=summary.state,
            entries=summary.entries,
            updated_at=summary.updated_at,
            would_stop=known.would_stop if known else 0,
            erased=erased,
        )

    def _work(self, prefix: str) -> Iterator[OpenWork]:
        return (work for name, work in self._pending.sessions.items() if name.startswith(prefix))

    def _calls(
        self, prefix: str, status: CallStatus, now: int
    ) -> Iterator[tuple[OpenWork, OpenCall]]:
        for work in self._work(prefix):
            yield from ((work, call) for call in work.calls_that_are(status, now))

    def _completed(self, row: ListedSession) -> ListedSession:
        work = self._pending.sessions.get(row.session_id)
        held = list(work.calls_that_are(CallStatus.AWAITING_APPROVAL, now_ms())) if work else []
        return replace(row, held_calls=len(held), damage=self.damage.sessions.get(row.session_id))

    def _bound_the_queue(self, session_id: str) -> None:
        work, droppable = self._pending.sessions.get(session_id), self._without_calls
        droppable.pop(session_id, None)
        if work and not work.calls:
            if len(droppable) == droppable.maxsize:
                del self._pending.sessions[droppable.popitem()[0]]
            droppable[session_id] = None


def _preview(entry: Entry) -> Entry:
    shown = {
        "input": clipped(entry.input or "", _PREVIEW_CHARACTERS),
        "message": clipped(entry.message, 2 * _PREVIEW_CHARACTERS),
        "rule": entry.rule or "",
    }
    return Entry(replace(entry.header, digests={}, parents=()), entry.hash, "", shown)


def _held(work: OpenWork, call: OpenCall, policy: Policy, now: int) -> QueuedCall:
    header = call.first.header
    return QueuedCall(
        session_id=header.session_id,
        event_id=header.event_id,
        agent_id=header.agent_id or "",
        tool=header.tool or "",
        server=header.server,
        preview=call.first.input or "",
        since=header.time,
        expires_at=call.last.header.expires_at,
        needed=work.quorum(call, policy),
        approved_by=work.approved_by(call, now, policy),
        rule=call.last.rule or None,
    )


def _in_doubt(call: OpenCall) -> CallInDoubt:
    header = call.first.header
    return CallInDoubt(
        session_id=header.session_id,
        event_id=header.event_id,
        agent_id=header.agent_id or "",
        tool=header.tool or "",
        server=header.server,
        since=call.in_doubt_from,
    )


def _frozen(freezes: list[Entry]) -> FrozenSession:
    header = freezes[0].header
    return FrozenSession(
        session_id=header.session_id,
        event_id=header.event_id,
        reason=header.reason,
        message=freezes[0].message,
        since=header.time,
        later_freezes=len(freezes) - 1,
    )
