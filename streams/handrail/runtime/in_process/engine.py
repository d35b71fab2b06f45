"""What a worker does, in one process: stamp, fold, keep, and answer the fold's questions.

An event is decided in its caller's thread, and so is every question that can be answered at once.
Only a judge, and a hold that outlasts its turn, involve another thread.
"""

import os
import threading
from collections import deque
from collections.abc import Callable
from functools import partial

from handrail.analysis import Analyser
from handrail.answerers.deadlines import Alarms
from handrail.answerers.dispatch import dispatch, seconds_left
from handrail.answerers.leases.in_process import InProcessLeases
from handrail.clock import now_ms
from handrail.core.decide_texts import judge_request
from handrail.core.entries import ENGINE, Entry
from handrail.core.envelopes import Answer, Envelope, Expired, JudgeFailed, Reply
from handrail.core.events import Event, Invalid
from handrail.core.fold import Refusal, Step, step
from handrail.core.policy import Policy
from handrail.core.questions import JudgeRequest, Question, questions_of
from handrail.core.session import SessionState
from handrail.core.verdicts import Verdict
from handrail.errors import HandrailError
from handrail.ledger.stores import Ledger
from handrail.runtime.session_cache import CachedSession, session_cache

CACHE_BYTES = 64 << 20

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
        self._sessions = session_cache(CACHE_BYTES)
        self._offset = 0
        self._analyse = Analyser()
        self._leases = InProcessLeases(self)
        self._alarms = Alarms()
        self._questions: deque[Question] = deque()
        self._deadlines: list[Question] = []
        with self.lock:
            self.inherited = self._resume()
            """The holds that an earlier run left open."""

    def submit(self, event: Event | Invalid) -> Entry | Refusal:
        """The event's latest entry, once all that can be answered at once has been."""
        with self.lock:
            if self.closed:
                raise HandrailError("this guard is closed")
            refused = self._step(event).refused
            if self._questions:
                self._answer_questions()
            return refused or self.session(event.session_id).lineage.nodes[event.id].last

    def session(self, session_id: str) -> SessionState:
        """A session's state, rebuilt from the ledger if it is not cached. Hold `lock`."""
        return self._cached(session_id).session

    def close(self) -> None:
        with self.lock:
            self.closed = True
            self._alarms.clear()
            self._sessions.clear()
            self._analyse = Analyser()
            self.ledger.close()

    # What the answerers use. Each runs under `lock`.

    def is_open(self, question: Question) -> bool:
        return self.session(question.session_id).holds.asked_at(question.seq) is not None

    def record(self, question: Question, reply: Reply) -> None:
        self._step(Answer(question.session_id, question.seq, reply))

    def later(self, at_ms: int, action: Callable[[], None]) -> None:
        self._alarms.set(at_ms, partial(self._from_outside, action))

    def wait_for_deadline(self, question: Question) -> None:
        # Most holds end within their turn, and need no alarm.
        self._deadlines.append(question)

    def ask_judge(self, question: Question) -> None:
        request = judge_request(self.session(question.session_id), question)
        if request is None:
            return
        if self._ask_judge is None:
            self.record(question, JudgeFailed("this guard has no judge"))
        else:
            self._ask_judge(
                request,
                seconds_left(question, now_ms()),
                lambda reply: self._from_outside(partial(self.record, question, reply)),
            )

    def ask_leases(self, question: Question) -> None:
        self._leases.answer(question)

    def _cached(self, session_id: str) -> CachedSession:
        try:
            return self._sessions[session_id]
        except KeyError:
            entries = list(self.ledger.of_session(session_id))
        cached = CachedSession(SessionState(session_id, entries))
        cached.count(entries)
        self._sessions[session_id] = cached
        return cached

    def _step(self, body: Event | Invalid | Answer) -> Step:
        cached = self._cached(body.session_id)
        envelope = Envelope(
            received_at=now_ms(), salt=os.urandom(16).hex(), policy=self.policy.digest, body=body
        )
        self._offset += 1
        try:
            done = step(cached.session, envelope, self._offset - 1, self.policy, self._analyse)
            if done.entries:
                self.ledger.append(done.entries)
        except BaseException:
            # The state may have run ahead of the ledger.
            self._sessions.pop(body.session_id, None)
            raise
        cached.count(done.entries)
        self._sessions[body.session_id] = cached
        for entry in done.entries:
            self._questions += questions_of(entry)
            self._on_entry(entry)
        return done

    def _answer_questions(self) -> None:
        try:
            while self._questions:
                dispatch(self._questions.popleft(), self)
        finally:
            deadlines, self._deadlines = self._deadlines, []
            for question in filter(self.is_open, deadlines):
                self.later(question.deadline or 0, partial(self.record, question, Expired()))

    def _from_outside(self, action: Callable[[], None]) -> None:
        """Take in what another thread or task brings."""
        with self.lock:
            if not self.closed:
                action()
                self._answer_questions()

    def _resume(self) -> list[Entry]:
        holds: dict[tuple[str, str], Entry] = {}
        for entry in self.ledger.between(0, len(self.ledger)):
            header = entry.header
            if header.engine > ENGINE:
                raise HandrailError(
                    f"a newer release wrote this ledger (engine {header.engine}, not {ENGINE}); "
                    "upgrade Handrail to go on with it"
                )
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
