"""The list of sessions and the reviewers' queue, folded from the ledger in bounded memory."""

from collections import OrderedDict
from itertools import islice
from typing import Literal, TypeVar

from msgspec import Struct

from handrail.clock import now_ms
from handrail.core.entries import Entry
from handrail.core.verdicts import Reason, Verdict
from handrail.core.wording import clipped

K = TypeVar("K")
V = TypeVar("V")

State = Literal["open", "frozen", "closed"]

KEPT = 20_000
"""How many sessions, calls and freezes are listed, each. Older sessions open by their ID."""
_PREVIEW_CHARACTERS = 160


class SessionSummary(Struct, kw_only=True, gc=False):
    """`title` is the opening of its first source."""

    session_id: str
    title: str = ""
    state: State = "open"
    entries: int = 0
    held_calls: int = 0
    updated_at: int = 0


class HeldCall(Struct, kw_only=True, gc=False):
    """`preview` is the opening of its input. Read the session for all of it."""

    session_id: str
    event_id: str
    agent_id: str
    tool: str
    server: str | None
    preview: str
    since: int
    expires_at: int | None = None


class CallInDoubt(Struct, frozen=True, kw_only=True, gc=False):
    """It has a key or a lock, and its lease ended at `since` with no result."""

    session_id: str
    event_id: str
    agent_id: str
    tool: str
    server: str | None
    since: int


class FrozenSession(Struct, frozen=True, kw_only=True, gc=False):
    session_id: str
    event_id: str
    reason: str
    message: str
    since: int


class Sessions(Struct, frozen=True):
    """The most recently active first."""

    sessions: list[SessionSummary]
    total: int


class Queue(Struct, frozen=True, kw_only=True):
    """What waits for a reviewer: held calls by their deadline, and the rest from the newest."""

    held_calls: list[HeldCall]
    held_calls_total: int
    freezes: list[FrozenSession]
    freezes_total: int
    in_doubt: list[CallInDoubt]
    in_doubt_total: int


def needs_approval(entry: Entry) -> bool:
    return entry.header.verdict is Verdict.HOLD and entry.header.reason == Reason.AWAITING_APPROVAL


class Overview:
    def __init__(self, kept: int = KEPT) -> None:
        self._kept = kept
        self._sessions: OrderedDict[str, SessionSummary] = OrderedDict()
        # Kept apart from the sessions, so that a flood of quiet ones cannot empty the queue.
        self._held: OrderedDict[tuple[str, str], HeldCall] = OrderedDict()
        self._frozen: OrderedDict[str, FrozenSession] = OrderedDict()
        self._leased: OrderedDict[tuple[str, str], CallInDoubt] = OrderedDict()

    def add(self, entry: Entry) -> bool:
        """False for an entry seen before: a worker that recovers may write one again."""
        header = entry.header
        summary = self._sessions.get(header.session_id) or SessionSummary(
            session_id=header.session_id
        )
        if header.seq < summary.entries:
            return False
        self._keep(self._sessions, header.session_id, summary)
        summary.entries, summary.updated_at = header.seq + 1, header.time
        if header.type == "source" and not summary.title:
            summary.title = clipped(entry.content.get("text", ""), _PREVIEW_CHARACTERS)
        if header.type == "close" and header.verdict is Verdict.ALLOW:
            summary.state = "closed"
        elif summary.state != "closed":
            summary.state = "frozen" if header.frozen else "open"
        if header.type == "tool_call":
            self._follow_call(entry, summary)
        elif header.type == "tool_result" and header.verdict is Verdict.HOLD:
            # A host reports on a call that is still held only when it has given the call up.
            self._release((header.session_id, header.call_id or ""), summary)
        self._follow_freeze(entry, summary)
        self._follow_lease(entry)
        return True

    def entries_in(self, session_id: str) -> int:
        summary = self._sessions.get(session_id)
        return summary.entries if summary else 0

    def may_hold(self, session_id: str) -> bool:
        """False only if the ledger is known to have no such session."""
        return session_id in self._sessions or len(self._sessions) >= self._kept

    def still_waits(self, entry: Entry) -> bool:
        """Whether the hold or the freeze that this entry began has yet to end."""
        header = entry.header
        if header.verdict is Verdict.FREEZE:
            freeze = self._frozen.get(header.session_id)
            return freeze is not None and freeze.event_id == header.event_id
        return (header.session_id, header.event_id) in self._held

    def sessions(self, prefix: str, search: str, state: State | None, limit: int) -> Sessions:
        search = search.casefold()
        found = [
            summary
            for summary in self._sessions.values()
            if summary.session_id.startswith(prefix)
            and state in (None, summary.state)
            and (not search or search in f"{summary.session_id}\n{summary.title}".casefold())
        ]
        found.sort(key=lambda summary: summary.updated_at)
        return Sessions(list(islice(reversed(found), limit)), len(found))

    def queue(self, prefix: str, limit: int) -> Queue:
        calls = [c for c in self._held.values() if c.expires_at and c.session_id.startswith(prefix)]
        calls.sort(key=lambda call: call.expires_at or 0)
        freezes = [f for f in self._frozen.values() if f.session_id.startswith(prefix)]
        freezes.sort(key=lambda freeze: -freeze.since)
        now = now_ms()
        lapsed = [
            c for c in self._leased.values() if c.since <= now and c.session_id.startswith(prefix)
        ]
        lapsed.sort(key=lambda call: -call.since)
        return Queue(
            held_calls=calls[:limit],
            held_calls_total=len(calls),
            freezes=freezes[:limit],
            freezes_total=len(freezes),
            in_doubt=lapsed[:limit],
            in_doubt_total=len(lapsed),
        )

    def _follow_call(self, entry: Entry, summary: SessionSummary) -> None:
        header = entry.header
        key = (header.session_id, header.event_id)
        call = self._release(key, summary)
        if header.verdict is not Verdict.HOLD:
            return
        # Only its first entry has the input, and that may be a hold for a parent or for Redis.
        call = call or HeldCall(
            session_id=header.session_id,
            event_id=header.event_id,
            agent_id=header.agent_id or "",
            tool=header.tool or "",
            server=header.server,
            preview=clipped(entry.content.get("input", ""), _PREVIEW_CHARACTERS),
            since=header.time,
        )
        call.expires_at = header.expires_at if needs_approval(entry) else None
        summary.held_calls += needs_approval(entry)
        self._keep(self._held, key, call)

    def _release(self, key: tuple[str, str], summary: SessionSummary) -> HeldCall | None:
        call = self._held.pop(key, None)
        if call and call.expires_at:
            summary.held_calls = max(0, summary.held_calls - 1)
        return call

    def _follow_freeze(self, entry: Entry, summary: SessionSummary) -> None:
        header = entry.header
        if summary.state != "frozen":
            self._frozen.pop(header.session_id, None)
        elif header.verdict is Verdict.FREEZE:
            freeze = FrozenSession(
                session_id=header.session_id,
                event_id=header.event_id,
                reason=header.reason,
                message=clipped(entry.content["message"], 2 * _PREVIEW_CHARACTERS),
                since=header.time,
            )
            self._keep(self._frozen, header.session_id, freeze)

    def _follow_lease(self, entry: Entry) -> None:
        header = entry.header
        if header.verdict is not Verdict.ALLOW:
            return
        if header.type in ("tool_result", "settle"):
            self._leased.pop((header.session_id, header.call_id or ""), None)
        elif header.type == "tool_call" and header.fence is not None:
            call = CallInDoubt(
                session_id=header.session_id,
                event_id=header.event_id,
                agent_id=header.agent_id or "",
                tool=header.tool or "",
                server=header.server,
                since=header.expires_at or header.time,
            )
            self._keep(self._leased, (header.session_id, header.event_id), call)

    def _keep(self, table: OrderedDict[K, V], key: K, value: V) -> None:
        table[key] = value
        table.move_to_end(key)
        if len(table) > self._kept:
            table.popitem(last=False)
