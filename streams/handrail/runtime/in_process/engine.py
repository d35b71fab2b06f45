"""What a worker does, in one process: stamp, fold, keep, and answer the fold's questions.

An event is decided in its caller's thread, and so is every question that can be answered at once.
Only a judge, and a hold that outlasts its turn, involve another thread.
"""

import os
import threading
from collections import OrderedDict, deque
from collections.abc import Callable
from functools import partial

from handrail.analysis import Analyser
from handrail.answerers.deadlines import Alarms
from handrail.answerers.leases.memory import Busy, MemoryLeases
from handrail.clock import now_ms
from handrail.core.decide_texts import judge_request
from handrail.core.entries import Entry
from handrail.core.envelopes import Answer, Envelope, Expired, Granted, JudgeFailed, Reply
from handrail.core.events import Event, Invalid
from handrail.core.fold import Refusal, Step, step
from handrail.core.leases import Lease
from handrail.core.policy import Policy
from handrail.core.questions import Ask, JudgeRequest, Question, questions_of
from handrail.core.session import Session
from handrail.core.verdicts import Verdict
from handrail.errors import HandrailError
from handrail.ledger.stores import Ledger
from handrail.runtime.in_process.wait_queue import Lines

CACHED_SESSIONS = 1_024

AskJudge = Callable[[JudgeRequest, float, Callable[[Reply], None]], None]
"""Starts a judge on a request, with a time-out in seconds, and calls back later with its reply."""


class Engine:
    def __init__(
        self,
        policy: Policy,
        ledger: Ledger,
        on_entry: Callable[[Entry], None],
        ask_judge: AskJudge | None = None,
    ) -> None:
        """Carries on from what `ledger` holds. `on_entry` runs under `lock`, and must be quick."""
        self.policy = policy
        self.ledger = ledger
        self.lock = threading.RLock()
        self.closed = False
        self._on_entry = on_entry
        self._ask_judge = ask_judge
        self._sessions: OrderedDict[str, Session] = OrderedDict()
        self._offset = 0
        self._analyse = Analyser()
        self._leases = MemoryLeases()
        self._alarms = Alarms()
        self._questions: deque[Question] = deque()
        self._lines = Lines()
        with self.lock:
            self.inherited = self._resume()
            """The holds that an earlier run left open."""

    def submit(self, event: Event | Invalid) -> Entry | Refusal:
        """The event's latest entry, once all that can be answered at once has been."""
        with self.lock:
            if self.closed:
                raise HandrailError("this guard is closed")
            session = self.session(event.session_id)
            refused = self._step(session, event).refused
            if self._questions:
                self._answer_questions()
                session = self.session(event.session_id)
            return refused or session.lineage.nodes[event.id].last

    def session(self, session_id: str) -> Session:
        """A session's state, rebuilt from the ledger if it is not cached. Hold `lock`."""
        session = self._sessions.get(session_id)
        if session is None:
            session = Session(session_id, self.ledger.of_session(session_id))
            self._sessions[session_id] = session
            if len(self._sessions) > CACHED_SESSIONS:
                self._sessions.popitem(last=False)
        else:
            self._sessions.move_to_end(session_id)
        return session

    def close(self) -> None:
        with self.lock:
            self.closed = True
            self._alarms.clear()
            self._sessions.clear()
            self.ledger.close()

    def _step(self, session: Session, body: Event | Invalid | Answer) -> Step:
        envelope = Envelope(
            received_at=now_ms(), salt=os.urandom(16).hex(), policy=self.policy.digest, body=body
        )
        self._offset += 1
        try:
            done = step(session, envelope, self._offset - 1, self.policy, self._analyse)
            if done.entries:
                self.ledger.append(done.entries)
        except BaseException:
            # The state may have run ahead of the ledger.
            self._sessions.pop(session.id, None)
            raise
        for entry in done.entries:
            self._questions += questions_of(entry)
            self._on_entry(entry)
        return done

    def _answer_questions(self) -> None:
        deadlines = []
        try:
            while self._questions:
                question = self._questions.popleft()
                if question.ask is Ask.DEADLINE:
                    deadlines.append(question)
                elif question.ask in (Ask.COMPLETE, Ask.RELEASE):
                    self._end_lease(question)
                elif question.ask is Ask.JUDGE:
                    self._judge(question)
                else:
                    self._seek_lease(question)
        finally:
            for question in filter(self._is_open, deadlines):
                self._alarms.set(question.deadline or 0, partial(self._reply, question, Expired()))

    def _is_open(self, question: Question) -> bool:
        return self.session(question.session_id).holds.asked_at(question.seq) is not None

    def _record(self, question: Question, reply: Reply) -> None:
        answer = Answer(question.session_id, question.seq, reply)
        self._step(self.session(question.session_id), answer)

    def _reply(self, question: Question, reply: Reply) -> None:
        """An answer that comes later, from another thread or task."""
        with self.lock:
            if not self.closed:
                self._record(question, reply)
                self._answer_questions()

    def _judge(self, question: Question) -> None:
        request = judge_request(self.session(question.session_id), question)
        if request is None:
            return
        if self._ask_judge is None:
            self._record(question, JudgeFailed("this guard has no judge"))
        else:
            seconds = ((question.deadline or 0) - now_ms()) / 1000
            self._ask_judge(request, seconds, partial(self._reply, question))

    def _seek_lease(self, question: Question) -> bool:
        """Whether the lease was granted."""
        lease = question.lease
        assert lease is not None
        reply = self._leases.answer(question, now_ms()) if self._is_open(question) else None
        if isinstance(reply, Busy):
            if lease not in self._lines:
                self._lines.join(lease, question)
                self._alarms.set(reply.until, partial(self._ask_again, lease, question))
            return False
        self._lines.leave(lease)
        if reply is not None:
            self._record(question, reply)
        return isinstance(reply, Granted)

    def _ask_again(self, lease: Lease, question: Question) -> None:
        with self.lock:
            if not self.closed and lease in self._lines:
                self._lines.leave(lease)
                self._questions.append(question)
                self._answer_questions()

    def _end_lease(self, question: Question) -> None:
        lease = question.lease
        assert lease is not None
        freed = self._leases.holds(lease)
        self._leases.answer(question, now_ms())
        self._lines.leave(lease)
        for line in self._lines.behind(lease) if freed else ():
            for waiting in line:
                if self._seek_lease(waiting):
                    break

    def _resume(self) -> list[Entry]:
        holds: dict[tuple[str, str], Entry] = {}
        for entry in self.ledger.between(0, len(self.ledger)):
            header = entry.header
            self._offset = max(self._offset, header.offset + 1)
            self._leases.restore(entry)
            if header.verdict is Verdict.HOLD:
                holds[header.session_id, header.event_id] = entry
            else:
                holds.pop((header.session_id, header.event_id), None)
        for entry in holds.values():
            self._questions += questions_of(entry)
        self._answer_questions()
        return list(holds.values())
