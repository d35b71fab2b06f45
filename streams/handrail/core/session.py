"""One session's state. It changes only in `evolve`, so its entries alone rebuild it.

The state is updated in place, since a copy for each event would cost more as the session grew.
"""

from collections.abc import Iterable

from handrail.core.approvals import Approvals
from handrail.core.calls import Calls, scope_of_call
from handrail.core.documents import Document, Kind
from handrail.core.entries import NO_HASH, Ending, Entry
from handrail.core.envelopes import OverBudget, reply_in
from handrail.core.history import CallHistory
from handrail.core.holds import Holds, WaitList, Watch
from handrail.core.lineage import EventState, Lineage
from handrail.core.policy import Policy, stored_policy
from handrail.core.tokens import Order, read_unverified
from handrail.core.verdicts import ACCEPTING, Reason, Verdict


class SessionState:
    __slots__ = (
        "_refused_since_freeze",
        "approvals",
        "archival",
        "calls",
        "characters",
        "closed",
        "drifts",
        "erasure",
        "freeze",
        "guardrails",
        "head",
        "history",
        "holds",
        "id",
        "lease_entries",
        "lineage",
        "policy",
        "seq",
        "stages",
        "time",
        "unreadable",
        "untrusted",
    )

    def __init__(self, session_id: str, entries: Iterable[Entry] = ()) -> None:
        self.id = session_id
        self.seq = 0
        """The next entry's number."""
        self.head = NO_HASH
        self.time = 0
        self.policy: Policy | None = None
        self.freeze: Entry | None = None
        """The entry that a reset must name, while the session is frozen."""
        self.closed = False
        self.erasure: Entry | None = None
        self.archival: Entry | None = None
        self.unreadable = False
        """Whether its content is gone, so that it is known by its headers alone."""
        self.lease_entries: list[Entry] = []
        """Those that ask or tell Redis something, which an erasure must account for."""
        self._clear()
        for entry in entries:
            self.evolve(entry)

    @classmethod
    def after_archive(cls, session_id: str, entries: Iterable[Entry]) -> "SessionState":
        """From the archive's entry and what follows, and the few earlier ones that outlive it."""
        session = cls(session_id)
        for entry in entries:
            if session.archival or entry.is_archival or entry.is_erasure:
                session.evolve(entry)
            elif entry.concerns_a_lease:
                session.lease_entries.append(entry)
        return session

    def _clear(self) -> None:
        self.untrusted = False
        """Whether it has taken in an untrusted source or result. Nothing clears this."""
        self.drifts: dict[str, int] = {}
        """For each agent whose last handoff was blocked for drift, how many were in a row."""
        self.stages = 0
        self.characters = 0
        self.guardrails: list[Document] = []
        self.lineage = Lineage()
        self.holds = Holds()
        self.approvals = Approvals()
        self.calls = Calls()
        self.history = CallHistory(self.calls)
        self._refused_since_freeze: list[EventState] = []

    @property
    def guardrail(self) -> str | None:
        return "\n".join(document.text for document in self.guardrails) or None

    def waiting_for(self, wait: WaitList) -> list[EventState]:
        return [self.lineage.nodes[event_id] for event_id in self.holds.watching(wait)]

    def evolve(self, entry: Entry) -> None:
        header = entry.header
        self.seq, self.head, self.time = header.seq + 1, entry.hash, header.time
        forgetting = self.unreadable or header.type in ("erase", "archive") or not entry.content
        if forgetting and self._evolve_forgetting(entry):
            return
        if self.policy is None or self.policy.digest != header.policy:
            self.policy = stored_policy(entry.policy_text or "")
            self.history = CallHistory(self.calls)
        node = self.lineage.nodes.get(header.event_id)
        if node is None:
            node = self.lineage.add(entry)
            self._count(entry)
        else:
            self._end_hold(node, entry)
        if not entry.is_plain:
            self._note_uncommon(node)
        self.lineage.place(node)
        if header.verdict is Verdict.HOLD:
            self._hold(node)
            return
        if self.holds.entries:
            self.holds.decided(header.event_id)
        if header.tokens:
            self._use_tokens(node)
        if header.verdict not in ACCEPTING:
            self._refuse(node)
        elif header.would_reason is None or header.would_reason != Reason.OVER_LIMIT:
            self._accept(node)
        if header.call_id is not None and (ending := entry.ending):
            self._end_call(self.lineage.nodes[header.call_id], node, ending)

    def _evolve_forgetting(self, entry: Entry) -> bool:
        """Take in an entry by its header alone. False for one that needs no such care."""
        header = entry.header
        if entry.is_archival or entry.is_erasure:
            self.closed = True
            self.policy = stored_policy(entry.policy_text or "")
            self._forget_content(entry)
        elif entry.content and not self.unreadable:
            return False
        self.unreadable |= not entry.is_archival
        stripped = entry if entry.is_archival else entry.without_content()
        if header.verdict is Verdict.FREEZE or not header.frozen or self.freeze is None:
            self.freeze = stripped if header.frozen else None
        self._add_stripped(stripped)
        return True

    def _forget_content(self, entry: Entry) -> None:
        nodes, held = self.lineage.nodes, self.holds.entries
        self._clear()
        self.freeze = self.freeze and self.freeze.without_content()
        if entry.is_archival:
            self.archival = entry
            return
        self.erasure = entry
        self.lease_entries.clear()
        for event_id, node in nodes.items():
            self.lineage.nodes[event_id] = EventState(node.last.without_content(), 0)
        for hold in held.values():
            self.holds.add(hold.without_content(), set(), set())

    def _add_stripped(self, entry: Entry) -> None:
        event_id = entry.header.event_id
        self.lineage.nodes[event_id] = EventState(entry, 0)
        if entry.header.verdict is Verdict.HOLD:
            self.holds.add(entry, set(), set())
        elif event_id in self.holds.entries:
            self.holds.remove(event_id)

    def _note_uncommon(self, node: EventState) -> None:
        if node.last.is_analysed:
            node.analysed = node.last
        if node.last.concerns_a_lease:
            self.lease_entries.append(node.last)

    def _count(self, first: Entry) -> None:
        header = first.header
        if header.type == "tool_call":
            self.characters += len(first.input or "")
        elif header.call_id is not None:
            self.characters += len(first.output or "")
        elif header.type in ("source", "handoff") and (text := first.text) is not None:
            self.stages += not header.dry_run
            self.characters += len(text)

    def _hold(self, node: EventState) -> None:
        entry = node.last
        node.queued |= entry.header.reason == Reason.AWAITING_RESULT
        if reserved := entry.reserved_tokens:
            self.approvals.reserve(entry.header.event_id, reserved)
        if isinstance(reply := reply_in(entry), OverBudget):
            node.budgets_passed += (reply.budget,)
        self.holds.add(entry, _watches_of(node), self._awaited_by(node))

    def _end_hold(self, node: EventState, entry: Entry) -> None:
        header = entry.header
        if header.reason != node.last.header.reason:
            node.held_since = header.time
        node.last = entry
        self.approvals.end_reservation(header.event_id)
        if header.verdict is not Verdict.HOLD:
            self.holds.remove(header.event_id)

    def _awaited_by(self, node: EventState) -> set[str]:
        """The parents that must all be decided before this event can be allowed."""
        header, nodes = node.last.header, self.lineage.nodes
        first = node.first
        if header.reason != Reason.AWAITING_PARENT or first.token is not None or first.not_run:
            return set()
        links = header.parents[:1] if header.type == "tool_result" else header.parents
        return {p.id for p in links if p.id not in nodes or p.id in self.holds.entries}

    def _use_tokens(self, node: EventState) -> None:
        header, approvals = node.last.header, self.approvals
        if header.type != "tool_call":
            approvals.seen.update(header.tokens)
        elif header.verdict is Verdict.BLOCK:
            approvals.spend_all(scope_of_call(node.first), header.event_id)
        else:
            approvals.last_approved[scope_of_call(node.first)] = node.last
            for token_id in header.tokens:
                approvals.spend(token_id)

    def _refuse(self, node: EventState) -> None:
        header = node.last.header
        if header.verdict is Verdict.FREEZE:
            self.freeze = node.last
            self.approvals.void()
        elif header.reason == Reason.DRIFT:
            agent = header.agent_id or ""
            self.drifts[agent] = self.drifts.get(agent, 0) + 1
            # A short handoff must not be able to have a long text copied again and again.
            self.characters += len(node.last.verified_text or "")
        if self.freeze is not None:
            self._refused_since_freeze.append(node)

    def _accept(self, node: EventState) -> None:
        header, first = node.last.header, node.first
        match header.type:
            case "tool_call":
                self.calls.accept(node)
                if header.reviewers:
                    self.calls.note(header.tool or "", approved=True)
                if header.verdict is Verdict.REUSE:
                    self.characters += len(node.last.result or "")
                    self._end_call(node, node, Ending.SUCCEEDED)
                elif self.policy and self.policy.matched_arguments:
                    self.history.index(header.tool or "", self.policy.matched_arguments)
            case "source":
                self._add_source(node)
            case "handoff":
                agent = header.agent_id or ""
                self.drifts.pop(agent, None)
                handoff = Document(header.event_id, Kind.HANDOFF, agent, first.text or "")
                self.lineage.add_document(node, handoff)
            case "tool_start":
                self.lineage.nodes[header.call_id or ""].started = header.event_id
            case "approval":
                token = read_unverified(first.token or "")
                self.approvals.keep(token)
                if token.action is Order.APPROVE:
                    self.calls.note(token.tool or "", approved=True)
            case "reset":
                self.approvals.note_reset(self.freeze or node.last, node.last, first.token or "")
                self.freeze = None
                self.drifts.clear()
                while self._refused_since_freeze:
                    self._refused_since_freeze.pop().discarded = True
            case "close":
                self.closed = True
                self.approvals.void()

    def _add_source(self, node: EventState) -> None:
        first = node.first
        event_id, trusted = first.header.event_id, first.trusted
        label = first.label or event_id
        self.untrusted |= not trusted
        source = Document(event_id, Kind.SOURCE, label, first.text or "", trusted=trusted)
        self.lineage.add_document(node, source)
        guardrail = first.guardrail or ""
        if guardrail.strip() and all(known.text != guardrail for known in self.guardrails):
            self.guardrails.append(Document(event_id, Kind.SOURCE, label, guardrail))

    def _end_call(self, call: EventState, node: EventState, ending: Ending) -> None:
        """`node` is the result, the settlement or the refused start, or the call if reused."""
        before, call.ending = call.ending, ending
        entry, allowed = node.last, call.last
        if allowed.header.verdict not in ACCEPTING:
            return
        stored, trusted = entry.header.verdict in ACCEPTING, allowed.trusted
        call.output = entry.result if node is call else node.first.output or entry.output
        if stored and ending is not Ending.UNKNOWN:
            call.result = node
        self.calls.end(call, before)
        if entry.header.type == "tool_start":
            return
        self.untrusted |= not trusted and ending is not Ending.NOT_RUN
        result = Document(
            entry.header.event_id,
            Kind.RESULT,
            allowed.header.tool or "",
            (call.output or "") if stored else "",
            asked=call.first.input,
            side_effect=allowed.header.side_effect,
            is_error=ending is not Ending.SUCCEEDED,
            approved=bool(allowed.header.reviewers),
            trusted=trusted,
        )
        quotable = bool(result.text) and call.result is node and not entry.header.not_evidence
        self.lineage.add_document(node, result, quotable=quotable)


def _watches_of(node: EventState) -> set[Watch]:
    header = node.last.header
    if header.reason == Reason.AWAITING_PARENT:
        return {(WaitList.PARENT, link.id) for link in header.parents}
    if header.type != "tool_call":
        # A dry run changes nothing, so no side effect waits for it.
        return set() if header.dry_run else {(WaitList.JUDGE, None)}
    scope = scope_of_call(node.first)
    watches: set[Watch] = {(WaitList.SCOPE, scope)}
    if header.reason == Reason.AWAITING_HANDOFF:
        watches.add((WaitList.EARLIER_HANDOFF, None))
    elif header.reason == Reason.AWAITING_APPROVAL:
        watches.add((WaitList.APPROVAL, scope))
    if key := node.first.idempotency_key:
        watches.add((WaitList.KEY, key))
        if not node.queued:
            watches.add((WaitList.KEY_UNTAKEN, key))
        if header.reason == Reason.AWAITING_LEASE:
            watches.add((WaitList.KEY_LEASE, key))
        elif header.reason == Reason.AWAITING_RESULT:
            watches.add((WaitList.KEY_QUEUE, key))
    return watches
