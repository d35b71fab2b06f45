"""One session's events, at their recorded times, under another policy or with today's detector.

Where that policy asks what nobody was asked, the event is marked unknown, and the run goes on
supposing the answer that keeps to what happened. Otherwise one open question would time out and
take with it every event that follows, and hide what the policy does to those.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial

from msgspec.structs import asdict, replace

from handrail.answerers.leases.memory import MemoryLeases
from handrail.audit.lineage import Graph
from handrail.audit.reanalysis import Reanalysis
from handrail.audit.replaying import policies_in
from handrail.audit.waits import waits_of
from handrail.core.analysis import Analysis, AnalysisRequest
from handrail.core.decisions import decision_of
from handrail.core.entries import ENGINE, Entry
from handrail.core.envelopes import (
    Answer,
    Envelope,
    Expired,
    Free,
    Granted,
    Judged,
    OverBudget,
    Reply,
)
from handrail.core.events import Event, Invalid, Reset
from handrail.core.fold import step
from handrail.core.leases import Lease
from handrail.core.policy import Policy
from handrail.core.questions import Ask, Question
from handrail.core.recording import envelopes_of
from handrail.core.session import SessionState
from handrail.core.tokens import (
    TOKEN_FORMAT,
    InvalidToken,
    Order,
    Token,
    input_digest,
    read_unverified,
)
from handrail.core.verdicts import ACCEPTING, Reason, Verdict
from handrail.core.wording import quoted

_QUESTIONS: dict[str, str] = {
    Reason.AWAITING_JUDGE: "the judge's verdict",
    Reason.AWAITING_APPROVAL: "a reviewer's approval",
    Reason.AWAITING_LOOKUP: "Redis's answer for its idempotency key",
    Reason.AWAITING_LEASE: "Redis's answer for its key or lock",
}

# A rerun's policy gains stand-in reviewers, so it must be a copy that decides nothing real.
_private_copy = lru_cache(maxsize=16)(partial(Policy, stored=True))


class Rerun:
    def __init__(
        self,
        recorded: Sequence[Entry],
        policy: Policy | None,
        budgets: MemoryLeases,
        *,
        redetect: bool = False,
    ) -> None:
        """With no `policy`, each envelope has the one that it had. `budgets` has the totals of
        all sessions that are being rerun."""
        self.latest: dict[str, Entry] = {}
        """Once run, each event's last entry. An event that would be a dead letter has none."""
        self.entries = len(recorded)
        self.of_another_engine = any(entry.header.engine != ENGINE for entry in recorded)
        self._budgets = budgets
        self.past = Graph(recorded)
        self.unknown: dict[str, str] = {}
        """What each event would need that was never recorded."""
        self._tried, self._recorded = policy, recorded
        self._past_policy = policies_in(recorded, {})
        self._policy = self._policy_at(recorded[0].header.policy)
        self._analyses = Reanalysis(self.past, self._past_policy, redetect=redetect)
        self._session = SessionState(recorded[0].header.session_id)
        self._waits = {node.id: waits_of(node) for node in self.past.nodes.values()}
        self._supposed: set[tuple[str, str]] = set()
        self._touched: deque[str] = deque()
        self._now = 0
        self._passed = 0
        """How many recorded entries lie at or before `_now`."""

    def run(self) -> Iterator[int]:
        """It yields the time of each envelope before it decides it."""
        for offset, envelope in envelopes_of(self._recorded):
            yield envelope.received_at
            self._now, body = envelope.received_at, envelope.body
            self._policy = self._policy_at(envelope.policy)
            if isinstance(body, Answer):
                self._time_out()
            elif isinstance(body, Reset):
                self._reset(body)
            elif isinstance(body, Event | Invalid):
                self._admit(body)
            self._pass(offset)
            self._answer_touched()
        nodes, holds = self._session.lineage.nodes, self._session.holds
        still_open = {
            event_id: held
            for event_id, held in holds.entries.items()
            if self.past.nodes[event_id].last.header.verdict is Verdict.HOLD
        }
        while earliest := holds.earliest():
            self._now = max(self._now, earliest.header.expires_at or 0)
            self._time_out()
        self.latest = {event_id: node.last for event_id, node in nodes.items()} | still_open

    def _submit(self, body: Event | Invalid | Answer) -> None:
        envelope = Envelope(received_at=self._now, salt="", policy=self._policy.digest, body=body)
        entries = step(self._session, envelope, 0, self._policy, self._analyse).entries
        for entry in entries:
            self._touched.append(entry.header.event_id)
            self._analyses.note(entry)
            if (lease := entry.released_lease) and lease.charges:
                self._ask_budgets(Ask.RELEASE, lease)

    def _analyse(self, request: AnalysisRequest) -> Analysis:
        return self._analyses.answer(request, self._policy)

    def _policy_at(self, digest: str) -> Policy:
        return _private_copy((self._tried or self._past_policy(digest)).text)

    def _time_out(self) -> None:
        held = self._session.holds.earliest()
        if held and (held.header.expires_at or 0) <= self._now:
            self._submit(Answer(self._session.id, held.header.seq, Expired()))

    def _pass(self, offset: int) -> None:
        recorded = self._recorded
        while self._passed < len(recorded) and recorded[self._passed].header.offset == offset:
            self._touched.append(recorded[self._passed].header.event_id)
            self._passed += 1

    def _admit(self, event: Event | Invalid) -> None:
        if isinstance(event, Invalid) and event.reason == Reason.OVER_LIMIT:
            then = self._past_policy(self.past.nodes[event.id].first.header.policy).limits
            if any(getattr(then, name) < now for name, now in asdict(self._policy.limits).items()):
                self.unknown[event.id] = "its content, which was over a limit"
        self._submit(event)

    def _reset(self, event: Reset) -> None:
        """A reset names its freeze by a hash, which another policy changes."""
        session = self._session
        try:
            named = read_unverified(event.token).freeze_hash or ""
        except InvalidToken:
            named = ""
        cause = None if session.freeze is None else session.freeze.header.event_id
        same = cause is not None and self.past.nodes[cause].last.hash == named
        obeyed = self.past.nodes[event.id].last.header.verdict is Verdict.ALLOW
        if session.freeze and (same or obeyed):
            session.freeze = replace(session.freeze, hash=named)
        self._submit(event)
        if cause is not None and not same and session.freeze is None:
            self.unknown[event.id] = f"a reviewer's reset of the freeze by {quoted(cause)}"

    def _answer_touched(self) -> None:
        while self._touched:
            held = self._session.holds.entries.get(self._touched.popleft())
            if held and held.header.reason in _QUESTIONS and (reply := self._reply_to(held)):
                self._submit(Answer(self._session.id, held.header.seq, reply))

    def _reply_to(self, held: Entry) -> Reply | None:
        """What was recorded of a budget says nothing of another limit, so totals are kept anew."""
        lease = held.lease
        if lease is None:
            return self._recorded_reply(held)
        looking = held.header.reason == Reason.AWAITING_LOOKUP
        free = Free() if looking else Granted(0, self._now + lease.duration_ms)
        reply = self._recorded_reply(held) if lease.key or lease.lock else free
        # Redis looks at the budgets last, so it had found the key and the lock free.
        reply = free if isinstance(reply, OverBudget) else reply
        if lease.charges and isinstance(reply, Free | Granted):
            answer = self._ask_budgets(Ask.LOOKUP if looking else Ask.ACQUIRE, lease)
            return answer if isinstance(answer, OverBudget) else reply
        return reply

    def _ask_budgets(self, ask: Ask, lease: Lease) -> object:
        question = Question(
            ask=ask,
            session_id=lease.session_id,
            seq=lease.seq,
            event_id=lease.call_id,
            lease=replace(lease, key=None, lock=None),
        )
        return self._budgets.answer(question, self._now)

    def _recorded_reply(self, held: Entry) -> Reply | None:
        for wait in self._waits[held.header.event_id]:
            if wait.used or not wait.bears_on(held):
                continue
            begun = wait.hold.header.seq < self._passed
            ended = wait.end is not None and wait.end.header.seq < self._passed
            if wait.reply is not None and (ended or not begun):
                return wait.answer(held, self._now)
            if not ended:
                return None
        return self._suppose(held)

    def _suppose(self, held: Entry) -> Reply | None:
        event_id, question = held.header.event_id, held.header.reason
        self.unknown.setdefault(event_id, _QUESTIONS[question])
        then = decision_of(self.past.nodes[event_id].last)
        if (event_id, question) in self._supposed:
            return None
        self._supposed.add((event_id, question))
        if question == Reason.AWAITING_JUDGE and then.verdict is Verdict.FREEZE:
            return Judged(then.findings)
        if then.verdict not in ACCEPTING:
            return None
        if question == Reason.AWAITING_JUDGE:
            return Judged()
        if question == Reason.AWAITING_APPROVAL:
            self._approve(event_id)
        elif question == Reason.AWAITING_LEASE and (lease := held.lease):
            return Granted(0, self._now + lease.duration_ms)
        # For an approval this only has the call looked at again.
        return Free()

    def _approve(self, call_id: str) -> None:
        first = self._session.lineage.nodes[call_id].first
        rule = self._policy.rule_for(first.header.tool or "")
        for number in range(rule.quorum if rule else 0):
            reviewer = f"stand-in {number}"
            self._policy.add_stand_in(reviewer)
            token = Token(
                format=TOKEN_FORMAT,
                reviewer=reviewer,
                deployment=self._policy.tables.deployment,
                session_id=self._session.id,
                id=f"{reviewer} for {call_id}",
                expires=2**43,
                action=Order.APPROVE,
                server=first.header.server,
                tool=first.header.tool,
                input_digest=input_digest(first.input or ""),
                call_id=call_id,
            )
            self._session.approvals.keep(token)
