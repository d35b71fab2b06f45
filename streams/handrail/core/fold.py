"""The fold: one envelope in, the entries that it causes out.

The worker, the in-process guard, replay and trace import all call `step`. It reads no clock and
draws no random number, so the same log always gives the same bytes. Its order is fixed:

1. A repeated event repeats its decision, and changes nothing.
2. Holds whose deadlines have passed time out, so a late answer finds its question closed.
3. The event or the answer is decided.
4. After each entry, the held events that it could release are decided again.
"""

from collections import deque
from enum import StrEnum

from msgspec import Struct

from handrail.core import decide
from handrail.core.admission import over_limit
from handrail.core.calls import scope_of
from handrail.core.cases import Case
from handrail.core.decide_parents import parents_of
from handrail.core.entries import Entry
from handrail.core.envelopes import Answer, Envelope, Expired, Reply
from handrail.core.events import Event, Handoff, Invalid, Source, ToolCall, event_digest
from handrail.core.holds import Cause
from handrail.core.outcomes import Outcome
from handrail.core.policy import Policy
from handrail.core.recording import entry_for, event_of
from handrail.core.session import JUDGED, JUDGING, Session
from handrail.core.tokens import read_unverified
from handrail.core.verdicts import Reason, Verdict
from handrail.core.wording import quoted


class Undecided(StrEnum):
    """Why a record became a dead letter."""

    UNREADABLE = "unreadable"
    ID_CONFLICT = "id_conflict"
    SESSION_FULL = "session_full"


class Refusal(Struct, frozen=True):
    cause: Undecided
    message: str


class Step(Struct, frozen=True):
    entries: list[Entry]
    repeated: Entry | None = None
    """For an event seen before, the entry whose decision is to be sent again."""
    refused: Refusal | None = None
    """For an event that gets no decision, what its dead letter is to say."""


def step(session: Session, envelope: Envelope, offset: int, policy: Policy) -> Step:
    """Decide the envelope at this log offset under the policy that it names, evolving `session`."""
    body = envelope.body
    if not isinstance(body, Answer) and (known := session.lineage.nodes.get(body.id)):
        if known.first.content["event_digest"] == event_digest(body):
            return Step([], repeated=known.last)
        message = f"the ID {quoted(body.id)} was already used for an event with other content"
        return Step([], refused=Refusal(Undecided.ID_CONFLICT, message))
    if session.policy is not None and session.policy.tables.revision > policy.tables.revision:
        policy = session.policy
    turn = _Turn(session, envelope, offset, policy)
    if isinstance(body, Answer):
        turn.answer(body)
        return Step(turn.entries)
    refused = turn.admit(body)
    return Step(turn.entries, None, refused)


class _Turn:
    """The work on one envelope."""

    __slots__ = ("entries", "envelope", "now", "offset", "policy", "session")

    def __init__(self, session: Session, envelope: Envelope, offset: int, policy: Policy) -> None:
        self.session, self.envelope, self.offset, self.policy = session, envelope, offset, policy
        self.now = max(session.time, envelope.received_at)
        self.entries: list[Entry] = []

    def admit(self, event: Event | Invalid) -> Refusal | None:
        session, limits = self.session, self.policy.limits
        if session.holds.entries:
            self._time_out()
        full = session.seq >= limits.entries
        if full and isinstance(event, (Source, Handoff, ToolCall, Invalid)):
            return self._full()
        if not isinstance(event, Invalid) and (excess := decide.excess_in(session, event, limits)):
            event = over_limit(event, excess)
        parents = () if isinstance(event, Invalid) else parents_of(session, event)
        case = Case(session, self.policy, self.now, parents)
        outcome = decide.decide(case, event)
        # A full session still takes what finishes its work: results, orders and its close.
        if full and outcome.verdict not in (Verdict.ALLOW, Verdict.FREEZE):
            return self._full()
        self._follow(self._record(case, event, outcome))
        return None

    def answer(self, answer: Answer) -> None:
        held = self.session.holds.asked_at(answer.question)
        if held is None:
            return
        if isinstance(answer.reply, Expired):
            self.now = max(self.now, held.header.expires_at or 0)
        self._time_out()
        if self.session.holds.asked_at(answer.question):
            self._follow(self._reconsider(held, answer.reply))

    def _full(self) -> Refusal:
        message = (
            f"the session has reached its limit of {self.policy.limits.entries:,} entries "
            "(limits.entries); go on in a new session"
        )
        return Refusal(Undecided.SESSION_FULL, message)

    def _time_out(self) -> None:
        """A hold's turn comes after that of the holds that it waits for, which may extend it."""
        holds = self.session.holds
        while (earliest := holds.earliest()) and self._overdue(earliest):
            path, seen = [(earliest, self._overdue_ahead_of(earliest))], {earliest.header.seq}
            while path:
                held, ahead = path[-1]
                if ahead and (other := ahead.pop()).header.seq not in seen:
                    seen.add(other.header.seq)
                    path.append((other, self._overdue_ahead_of(other)))
                elif not ahead:
                    path.pop()
                    if holds.asked_at(held.header.seq):
                        self._follow(self._reconsider(held, Expired()))

    def _overdue_ahead_of(self, held: Entry) -> list[Entry]:
        holds = self.session.holds
        if held.header.reason == Reason.AWAITING_HANDOFF:
            awaited = holds.watching(JUDGING)
        else:
            awaited = [link.id for link in held.header.parents]
        found = (holds.entries.get(event_id) for event_id in reversed(awaited))
        return [other for other in found if other and self._overdue(other)]

    def _overdue(self, held: Entry) -> bool:
        return (held.header.expires_at or 0) <= self.now

    def _reopen(self, held: Entry, reply: Reply | None) -> tuple[Case, Event | Invalid]:
        parents = tuple([link.id for link in held.header.parents])
        first = self.session.lineage.nodes[held.header.event_id].first
        return Case(self.session, self.policy, self.now, parents, held, reply), event_of(first)

    def _reconsider(self, held: Entry, reply: Reply | None) -> Entry | None:
        case, event = self._reopen(held, reply)
        outcome = decide.decide(case, event)
        if reply is None and outcome.reason == held.header.reason:
            return None
        return self._record(case, event, outcome)

    def _record(self, case: Case, event: Event | Invalid, outcome: Outcome) -> Entry:
        entry = entry_for(case, event, outcome, self.envelope, self.offset)
        self.session.evolve(entry)
        self.entries.append(entry)
        return entry

    def _follow(self, entry: Entry | None) -> None:
        """Decide again whatever this entry, and each that follows from it, could release."""
        holds = self.session.holds
        if entry is None or not holds.entries:
            return
        changed = deque([entry])
        judged = False
        while changed or judged:
            if changed:
                entry = changed.popleft()
                waiting = self._affected_by(entry)
                judged |= entry.header.type == "handoff"
            else:
                # Side effects go last, when every handoff that can reach the judge has done so.
                waiting, judged = self._ahead_of_the_judge(), False
            if self._end_every_hold(entry):
                return
            for event_id in waiting:
                held = holds.entries.get(event_id)
                reply = Expired() if held and self._overdue(held) else None
                if held and (later := self._reconsider(held, reply)):
                    if self._end_every_hold(later):
                        return
                    changed.append(later)

    def _end_every_hold(self, entry: Entry) -> bool:
        """A freeze, a reset or a close blocks all that is held."""
        header = entry.header
        if header.verdict is Verdict.FREEZE:
            outcome = decide.frozen(self.session)
        elif header.verdict is Verdict.ALLOW and header.type in ("reset", "close"):
            outcome = decide.RESET if header.type == "reset" else decide.CLOSED
        else:
            return False
        for held in list(self.session.holds.entries.values()):
            case, event = self._reopen(held, None)
            self._record(case, event, decide.interrupted(case, event, outcome))
        return True

    def _affected_by(self, entry: Entry) -> list[str]:
        """In their order of arrival, so that no side effect overtakes an earlier handoff."""
        holds, nodes = self.session.holds, self.session.lineage.nodes
        refused = entry.header.verdict is Verdict.BLOCK
        affected = {
            event_id
            for cause in self._causes_changed_by(entry)
            for event_id in holds.watching(cause)
            if refused or not holds.awaits_a_parent(event_id)
        }
        return sorted(affected, key=lambda event_id: nodes[event_id].first.header.seq)

    def _ahead_of_the_judge(self) -> list[str]:
        """The waiting side effects that came before every handoff still being judged."""
        calls = [call.first.header for call in self.session.waiting_for(JUDGED)]
        handoffs = self.session.waiting_for(JUDGING) if calls else []
        oldest = min((handoff.first.header.seq for handoff in handoffs), default=self.session.seq)
        return [call.event_id for call in calls if call.seq < oldest]

    def _causes_changed_by(self, entry: Entry) -> list[Cause]:
        header, nodes = entry.header, self.session.lineage.nodes
        causes: list[Cause] = [("event", header.event_id)]
        if header.verdict in (Verdict.BLOCK, Verdict.HOLD):
            return causes
        content = nodes[header.call_id or header.event_id].first.content
        if key := content.get("idempotency_key"):
            causes.append(("key", key))
        if header.type == "approval":
            token = read_unverified(content["token"])
            causes.append(scope_of(token.server, token.tool, token.input_digest))
        return causes
