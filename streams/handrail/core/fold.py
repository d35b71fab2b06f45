"""The fold: one envelope in, the entries that it causes out.

The worker, the in-process guard, replay and trace import all call `step`. It reads no clock and
draws no random number, so the same log always gives the same bytes. Its order is fixed:

1. A repeated event repeats its decision, and changes nothing.
2. Holds whose deadlines have passed time out, so a late answer finds its question closed.
3. The event or the answer is decided.
4. After each entry, the held events that it could release are decided again.

The fold reads no language. Where a rule needs a text read, the step stops, and goes on with the
analyser's answer. The session's later envelopes wait their turn, so the entries are the same
whether the answer comes from a plain call or, a moment later, through the log.
"""

from collections import deque
from collections.abc import Generator, Iterable, Sequence
from enum import StrEnum
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from handrail.core import decide, forgetting, wakeups
from handrail.core.admission import over_limit
from handrail.core.analysis import Analyse, Analysis, AnalysisNeeded, AnalysisRequest
from handrail.core.decide_parents import LEAVES_LINKED, parents_of, parents_to_record
from handrail.core.decision_context import DecisionContext
from handrail.core.entries import Entry
from handrail.core.envelopes import Analysed, Answer, Archive, Envelope, Expired, Reply, Sealed
from handrail.core.events import Erase, Event, Handoff, Invalid, Source, ToolCall, event_digest
from handrail.core.holds import WaitList
from handrail.core.outcomes import Outcome
from handrail.core.policy import Policy
from handrail.core.recording import entry_for, event_of
from handrail.core.session import SessionState
from handrail.core.verdicts import Reason, Verdict
from handrail.core.wording import quoted


class DeadLetterCause(StrEnum):
    """Why a record became a dead letter."""

    UNREADABLE = "unreadable"
    ID_CONFLICT = "id_conflict"
    SESSION_FULL = "session_full"
    SESSION_ERASED = "session_erased"
    SESSION_ARCHIVED = "session_archived"


class Refusal(Struct, frozen=True):
    cause: DeadLetterCause
    message: str


_ARCHIVED = Refusal(
    DeadLetterCause.SESSION_ARCHIVED, "the session is archived; go on in a new session"
)
_ERASED = Refusal(DeadLetterCause.SESSION_ERASED, "the session was erased")


class Step(Struct, frozen=True):
    entries: list[Entry]
    repeated: Entry | None = None
    """For an event seen before, the entry whose decision is to be sent again."""
    refused: Refusal | None = None
    """For an event that gets no decision, what its dead letter is to say."""


T = TypeVar("T")

Asking = Generator[AnalysisRequest, Analysis, T]
"""Work that stops at each question about language, and goes on when it is sent the answer."""


def step(
    session: SessionState, envelope: Envelope, offset: int, policy: Policy, analyse: Analyse
) -> Step:
    """Decide the envelope at this log offset under the policy that it names, evolving `session`."""
    return finish(begin_step(session, envelope, offset, policy), analyse)


def finish(work: Asking[Step], analyse: Analyse) -> Step:
    advanced = advance(work, None)
    while isinstance(advanced, AnalysisRequest):
        advanced = advance(work, analyse(advanced))
    return advanced


def advance(work: Asking[Step], answer: Analysis | None) -> AnalysisRequest | Step:
    """Run up to the next question, or to the end. The first call has no answer to give."""
    try:
        return next(work) if answer is None else work.send(answer)
    except StopIteration as end:
        done: Step = end.value
        return done


def begin_step(
    session: SessionState,
    envelope: Envelope,
    offset: int,
    policy: Policy,
    begun: Sequence[Entry] = (),
) -> Asking[Step]:
    """`step`, for a caller whose answers come later. Nothing else may touch `session` meanwhile.

    `begun` holds what an earlier engine wrote for this envelope before it stopped. That stands,
    and only what is still to follow from it is decided.
    """
    body = envelope.body
    if session.erasure is not None or (begun and any(entry.is_erasure for entry in begun)):
        for entry in begun:
            session.evolve(entry)
        assert session.policy is not None
        return _Turn(session, envelope, offset, session.policy).after_erasure(begun)
    if session.unreadable or type(body) is Sealed:
        raise forgetting.ContentMissing(
            f"the content of session {quoted(session.id)} cannot be read, and it was not erased"
        )
    event = None if type(body) is Answer or type(body) is Archive else body
    if (
        event is not None
        and (event.id in session.lineage.nodes or session.archival is not None)
        and (unchanged := _without_an_entry(session, event)) is not None
    ):
        return unchanged
    if session.policy is not None and session.policy.tables.revision > policy.tables.revision:
        policy = session.policy
    turn = _Turn(session, envelope, offset, policy)
    if begun:
        yield from turn.take_over(begun)
    refused = None
    if type(body) is Answer:
        yield from turn.answer(body)
    elif event is None:
        turn.archive()
    elif event.id not in session.lineage.nodes:
        refused = yield from turn.admit(event)
    return Step(turn.entries, None, refused)


def _without_an_entry(session: SessionState, event: Event | Invalid) -> Step | None:
    """The step for an event whose ID is known, or that an archived session does not take."""
    if known := session.lineage.nodes.get(event.id):
        if known.first.event_digest == event_digest(event):
            return Step([], repeated=known.last)
        message = f"the ID {quoted(event.id)} was already used for an event with other content"
        return Step([], refused=Refusal(DeadLetterCause.ID_CONFLICT, message))
    refused_before = session.archival and event.id in session.archival.refused_erasures
    return None if isinstance(event, Erase) and not refused_before else Step([], refused=_ARCHIVED)


def _finishes_work(event: Event | Invalid, outcome: Outcome) -> bool:
    if outcome.ending is not None:
        return True
    return not isinstance(event, Invalid) and outcome.verdict in (Verdict.ALLOW, Verdict.FREEZE)


class _Turn:
    """The work on one envelope."""

    __slots__ = ("entries", "envelope", "now", "offset", "policy", "session")

    def __init__(
        self, session: SessionState, envelope: Envelope, offset: int, policy: Policy
    ) -> None:
        self.session, self.envelope, self.offset, self.policy = session, envelope, offset, policy
        self.now = max(session.time, envelope.received_at)
        self.entries: list[Entry] = []

    def take_over(self, begun: Sequence[Entry]) -> Asking[None]:
        for entry in begun:
            self.session.evolve(entry)
        self.now = max(self.now, self.session.time)
        for entry in begun:
            yield from self._follow(entry)

    def admit(self, event: Event | Invalid) -> Asking[Refusal | None]:
        session, limits = self.session, self.policy.limits
        if session.holds.entries:
            yield from self._time_out()
        full = session.seq >= limits.entries
        if full and isinstance(event, (Source, Handoff, ToolCall)):
            return self._full()
        if type(event) is not Invalid and (excess := decide.excess_in(session, event, limits)):
            event = over_limit(event, excess)
        parents = () if type(event) is Invalid else parents_of(session, event)
        context = DecisionContext(session, self.policy, self.now, parents)
        try:
            outcome = decide.decide(context, event)
        except AnalysisNeeded as needed:
            outcome = yield from self._analysed(context, event, needed)
        if type(event) is Erase and outcome.verdict is Verdict.ALLOW:
            salt, offset = self.envelope.salt, self.offset
            self._append(forgetting.erasure_entry(context, event, outcome, salt, offset))
            self._refuse_held_after_erasure()
            return None
        if session.archival is not None and not outcome.tokens:
            # Its earlier IDs are forgotten, so a stranger's event must not be able to repeat one.
            return replace(_ARCHIVED, message=f"the session is archived, and {outcome.message}")
        # A full session still takes what finishes its work: results, orders and its close.
        if full and not _finishes_work(event, outcome):
            return self._full()
        if len(parents) >= LEAVES_LINKED and type(event) is not Invalid:
            context = replace(context, parents=parents_to_record(context, event, outcome))
        entry = self._record(context, event, outcome)
        if session.holds.entries:
            yield from self._follow(entry)
        return None

    def answer(self, answer: Answer) -> Asking[None]:
        held = self.session.holds.asked_at(answer.question)
        if held is None or isinstance(answer.reply, Analysed):
            return
        if isinstance(answer.reply, Expired):
            self.now = max(self.now, held.header.expires_at or 0)
        yield from self._time_out()
        if self.session.holds.asked_at(answer.question):
            yield from self._follow((yield from self._reconsider(held, answer.reply)))

    def archive(self) -> None:
        if forgetting.may_archive(self.session):
            self._append(forgetting.archive_entry(self.session, self.policy, self.now, self.offset))

    def after_erasure(self, begun: Sequence[Entry]) -> Step:
        """The body may be sealed under a key that is gone, so only its ID and type are read."""
        session, body = self.session, self.envelope.body
        assert session.erasure is not None
        self._refuse_held_after_erasure()
        if isinstance(body, Archive):
            self.archive()
        if isinstance(body, (Archive, Answer)) or body.id is None:
            return Step(self.entries)
        if any(entry.header.event_id == body.id for entry in begun):
            return Step(self.entries)
        if body.id == session.erasure.header.event_id:
            return Step(self.entries, repeated=session.erasure)
        if session.archival is not None:
            return Step(self.entries, refused=_ARCHIVED)
        if body.id in session.lineage.nodes:
            return Step(self.entries, refused=_ERASED)
        if session.seq >= self.policy.limits.entries:
            return Step(self.entries, refused=self._full())
        kind = body.event_type if isinstance(body, (Sealed, Invalid)) else body.type
        self._append(forgetting.erased_entry(session, body.id, kind, self.now, self.offset))
        return Step(self.entries)

    def _refuse_held_after_erasure(self) -> None:
        session = self.session
        for event_id, held in list(session.holds.entries.items()):
            kind = held.header.type
            self._append(forgetting.erased_entry(session, event_id, kind, self.now, self.offset))

    def _full(self) -> Refusal:
        message = (
            f"the session has reached its limit of {self.policy.limits.entries:,} entries "
            "(limits.entries); go on in a new session"
        )
        return Refusal(DeadLetterCause.SESSION_FULL, message)

    def _time_out(self) -> Asking[None]:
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
                        yield from self._follow((yield from self._reconsider(held, Expired())))

    def _overdue_ahead_of(self, held: Entry) -> list[Entry]:
        holds = self.session.holds
        if held.header.reason == Reason.AWAITING_HANDOFF:
            awaited = holds.watching(WaitList.JUDGE)
        else:
            awaited = [link.id for link in held.header.parents]
        found = (holds.entries.get(event_id) for event_id in reversed(awaited))
        return [other for other in found if other and self._overdue(other)]

    def _overdue(self, held: Entry) -> bool:
        return (held.header.expires_at or 0) <= self.now

    def _reopen(self, held: Entry, reply: Reply | None) -> tuple[DecisionContext, Event | Invalid]:
        parents = tuple([link.id for link in held.header.parents])
        node = self.session.lineage.nodes[held.header.event_id]
        # Another policy may ask another question.
        analysed = node.analysed
        analysis = (
            analysed.analysis if analysed and analysed.header.policy == self.policy.digest else None
        )
        context = DecisionContext(
            self.session, self.policy, self.now, parents, held, reply, analysis
        )
        return context, event_of(node.first)

    def _analysed(
        self, context: DecisionContext, event: Event | Invalid, needed: AnalysisNeeded
    ) -> Asking[Outcome]:
        session = self.session
        analysis = yield AnalysisRequest(
            session.id, session.seq, event.id, needed.check, session.lineage.documents
        )
        outcome = decide.decide(replace(context, analysis=analysis), event)
        return replace(outcome, analysis=analysis)

    def _reconsider(self, held: Entry, reply: Reply | None) -> Asking[Entry | None]:
        context, event = self._reopen(held, reply)
        try:
            outcome = decide.decide(context, event)
        except AnalysisNeeded as needed:
            outcome = yield from self._analysed(context, event, needed)
        if reply is None and outcome.reason == held.header.reason:
            # The hold goes on. It is written again only for an answer that replay will need, or
            # because the call has become first in line and must watch a lease run out.
            deadline = held.header.expires_at or 0
            if outcome.reason is Reason.AWAITING_RESULT:
                deadline = min(deadline, outcome.expires_at or 0)
            if outcome.analysis is None and deadline == held.header.expires_at:
                return None
            outcome = replace(outcome, expires_at=deadline)
        return self._record(context, event, outcome)

    def _record(self, context: DecisionContext, event: Event | Invalid, outcome: Outcome) -> Entry:
        return self._append(entry_for(context, event, outcome, self.envelope, self.offset))

    def _append(self, entry: Entry) -> Entry:
        self.session.evolve(entry)
        self.entries.append(entry)
        return entry

    def _follow(self, entry: Entry | None) -> Asking[None]:
        """Decide again whatever this entry, and each that follows from it, could release."""
        session = self.session
        if entry is None or not session.holds.entries or self._end_every_hold(entry):
            return
        changed = deque([entry])
        judged = False
        while (changed or judged) and session.holds.entries:
            if changed:
                entry = changed.popleft()
                judged |= entry.header.type == "handoff"
                for event_id in wakeups.all_released_by(session, entry):
                    yield from self._wake_first((event_id,), changed)
                yield from self._wake_first(wakeups.next_in_line(session, entry), changed)
            else:
                # Side effects go last, when every handoff that can reach the judge has done so.
                judged = False
                for event_id in wakeups.clear_of_the_judge(session):
                    yield from self._wake_first((event_id,), changed)

    def _wake_first(self, event_ids: Iterable[str], changed: deque[Entry]) -> Asking[None]:
        """Decide these again in turn, until one of them gets an entry."""
        for event_id in event_ids:
            held = self.session.holds.entries.get(event_id)
            reply = Expired() if held and self._overdue(held) else None
            if held and (later := (yield from self._reconsider(held, reply))):
                if not self._end_every_hold(later):
                    changed.append(later)
                return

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
            context, event = self._reopen(held, None)
            self._record(context, event, decide.interrupted(context, event, outcome))
        return True
