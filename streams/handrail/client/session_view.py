"""Where a session stands, as one guard has seen it: enough to fill in the next event's parents.

Another process may add to the same session, and a decision does not say what its event follows. So
after another's event the next one names no parents, and the fold gives it the true leaves.
"""

import threading
import weakref
from collections.abc import Sequence

from handrail.core.decisions import Decision, decision_of
from handrail.core.entries import Entry
from handrail.core.limits import PARENTS
from handrail.core.verdicts import ACCEPTING, Verdict
from handrail.ledger.erasures import erasure_in
from handrail.ledger.projections import OpenWork

Parents = tuple[str, ...] | None

_NOT_PARENTS = frozenset({"tool_start", "approval", "reset", "freeze"})


class SessionView:
    def __init__(self, *, new: bool) -> None:
        self.seq = -1
        self.frozen = False
        self.freeze: Decision | None = None
        self.stopped_at = -1
        """The last `seq` at which the session was frozen or closed."""
        self.seen_from = 0
        """The `seq` since which this guard has missed no decision."""
        self.text: str | None = None
        self.guardrails: dict[str, None] = {}
        self.handing_off = threading.Lock()
        self.running: set[str] = set()
        """The calls whose tools have started and not reported."""
        self.parents_of: dict[str, Parents] = {}
        """What was sent for each handoff that the host named, since a repeat must say the same."""
        self._lock = threading.Lock()
        self._text_seq = -1
        self._erased = False
        self._sources: dict[int, str] = {}
        self._leaves: dict[str, None] = {}
        self._stages: dict[str, None] = {}
        """The sources and handoffs that no handoff follows yet."""
        self._sent: dict[str, tuple[str, Parents, int]] = {}
        self._unseen = not new
        # Others' events so far; how many of them lie behind our leaves; how many we have read.
        self._foreign = self._followed = self._read = 0

    @property
    def whole(self) -> bool:
        """Whether this guard knows every event of the session."""
        return not self._unseen and self._read == self._foreign

    @property
    def sources(self) -> tuple[str, ...]:
        with self._lock:
            return tuple(self._sources[seq] for seq in sorted(self._sources))

    def parents_for(self, kind: str) -> Parents:
        with self._lock:
            if self._unseen or self._followed != self._foreign:
                return None
            # Tool results do not replace the text that the agent was given.
            parents = tuple(self._stages | self._leaves if kind == "handoff" else self._leaves)
        return parents if len(parents) <= PARENTS else None

    def expect(self, event_id: str, kind: str, parents: Parents) -> None:
        """Note an event that is about to be sent."""
        self._sent[event_id] = (kind, parents, self._foreign)

    def observe(self, decision: Decision) -> None:
        verdict = decision.verdict
        with self._lock:
            sent = None if verdict is Verdict.HOLD else self._sent.pop(decision.event_id, None)
            if decision.seq <= self.seq:
                return
            if decision.seq > self.seq + 1:
                self._foreign += 1
                self.seen_from = decision.seq
            self._stand_at(decision)
            if verdict not in ACCEPTING:
                return
            if decision.event_type == "erase":
                self._forget(decision.seq)
            elif sent is not None:
                self._advance(decision.event_id, decision.seq, *sent)
            elif decision.event_type not in _NOT_PARENTS:
                self._foreign += 1

    def reach(self, seq: int, text: str, guardrail: str | None, source_id: str | None) -> None:
        """Note an allowed source or handoff."""
        with self._lock:
            if self._erased:
                return
            if source_id is not None:
                self._sources[seq] = source_id
            if seq > self._text_seq:
                self._text_seq, self.text = seq, text
            if guardrail and guardrail.strip():
                self.guardrails[guardrail] = None

    def catch_up(self, entries: Sequence[Entry]) -> None:
        """Learn the session from all of its entries."""
        past = SessionView(new=True)
        work, firsts = OpenWork(entries), dict[str, Entry]()
        for entry in entries:
            header = entry.header
            first = firsts.setdefault(header.event_id, entry)
            past.seq = header.seq
            if header.frozen:
                past.stopped_at = header.seq
            if header.verdict in ACCEPTING and header.type not in _NOT_PARENTS:
                parents = tuple(link.id for link in header.parents)
                past._advance(header.event_id, header.seq, header.type, parents, 0)
                if first.text is not None:
                    source_id = header.event_id if header.type == "source" else None
                    self.reach(header.seq, first.text, first.guardrail, source_id)
        freeze = None if work.freeze is None else decision_of(work.freeze)
        with self._lock:
            self.stopped_at = max(self.stopped_at, past.stopped_at)
            if past.seq + 1 >= self.seen_from:
                self.seen_from = 0
            if past.seq >= self.seq:
                self.seq, self.frozen, self.freeze = past.seq, freeze is not None, freeze
                self._leaves, self._stages = past._leaves, past._stages
                self._followed = self._read = self._foreign
                self._unseen = False
            elif self.frozen and self.freeze is None:
                self.freeze = freeze
            if erasure := erasure_in(entries):
                self._forget(erasure.header.seq)

    def _forget(self, erased_at: int) -> None:
        self._erased, self.stopped_at = True, max(self.stopped_at, erased_at)
        self.text = self.freeze = None
        self.guardrails = {}

    def _stand_at(self, decision: Decision) -> None:
        self.seq, self.frozen, self._unseen = decision.seq, decision.frozen, False
        if not decision.frozen:
            self.freeze = None
            return
        self.stopped_at = decision.seq
        if decision.verdict is Verdict.FREEZE:
            self.freeze = decision

    def _advance(self, event_id: str, seq: int, kind: str, parents: Parents, seen: int) -> None:
        if not parents and kind != "source":
            self._followed = max(self._followed, seen)
            self._leaves.clear()
            if kind == "handoff":
                self._stages.clear()
        for parent_id in parents or ():
            self._leaves.pop(parent_id, None)
            if kind == "handoff":
                self._stages.pop(parent_id, None)
        self._leaves[event_id] = None
        if kind in ("source", "handoff"):
            self._stages[event_id] = None
        elif kind == "close":
            self.stopped_at = seq


class SessionViews:
    """One view for each session that somebody still holds."""

    def __init__(self) -> None:
        self.open: weakref.WeakValueDictionary[str, SessionView] = weakref.WeakValueDictionary()
        self.lock = threading.Lock()

    def observe(self, decision: Decision) -> None:
        if view := self.open.get(decision.session_id):
            view.observe(decision)
