"""When each line may be published, so that the decisions are those of the file's order.

Kafka orders nothing across topics or partitions. So a line waits in its lanes (its session, and any
idempotency key or lock) until the lines before it there have gone as far as they can unaided.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from handrail.cli.running.lines import Line
from handrail.core.decisions import Decision
from handrail.core.events import Event, Invalid, ToolCall, event_digest
from handrail.core.policy import Policy
from handrail.core.policy_tables import Mode
from handrail.core.verdicts import Reason
from handrail.kafka.topics import Topics
from handrail.ledger.dead_letters import DeadLetter

# Far enough under the embedded broker's 5 MB a partition for all that the events cause.
FLYING_BYTES = 400_000
_RECORD_BYTES = 1_000
_WAITING_LINES = 2_000
_WAITING_BYTES = 32 << 20
# A call may be waiting for a lease that only a later line will free.
LEASE_PATIENCE_SECONDS = 2

_JUDGING = (Reason.AWAITING_JUDGE, Reason.AWAITING_HANDOFF)
_LEASING = (Reason.AWAITING_LOOKUP, Reason.AWAITING_LEASE)

Lane = tuple[str, str]


@dataclass(eq=False)
class Paced:
    line: Line
    event: Event | Invalid
    digest: str
    topic: str
    lanes: list[Lane]
    weight_bytes: int
    never_asks: bool
    """It needs no judge and no lease, so the next line to its topic may follow at once."""
    first_to_lease: bool
    changed_at: float = 0

    def holds_up(self, later: "Paced | None", now: float) -> bool:
        decision = self.line.decision
        if decision is None:
            return not (
                later
                and self.never_asks
                and self.topic == later.topic
                and self.event.id != later.event.id
            )
        if decision.reason in _LEASING:
            return self.first_to_lease or now - self.changed_at < LEASE_PATIENCE_SECONDS
        return decision.reason in _JUDGING


class Pacer:
    """`policy` is the workers' own if `policy_is_known`, and otherwise only a guess at it."""

    def __init__(self, topics: Topics, policy: Policy, *, policy_is_known: bool) -> None:
        self._topics = topics
        self._policy = policy
        self._policy_is_known = policy_is_known
        self._waiting: list[Paced] = []
        self._waiting_bytes = 0
        self._flying_bytes = 0
        self._open: defaultdict[Lane, list[Paced]] = defaultdict(list)
        self._leased: set[Lane] = set()
        self._longest_bytes: dict[str, int] = {}

    @property
    def has_room(self) -> bool:
        return len(self._waiting) < _WAITING_LINES and self._waiting_bytes < _WAITING_BYTES

    @property
    def unanswered(self) -> bool:
        return self._flying_bytes > 0

    @property
    def in_flight(self) -> bool:
        """Whether any line has yet to get its first decision."""
        return bool(self._waiting) or self.unanswered

    def add(self, line: Line) -> None:
        event = line.event
        assert event is not None
        shared = self._shared_lanes(event)
        # A freeze repeats an earlier text of the session, however short the line that causes it.
        longest = max(self._longest_bytes.get(event.session_id, 0), len(line.value))
        if longest > 4 * _RECORD_BYTES:
            self._longest_bytes[event.session_id] = longest
        unjudged = self._policy.tables.handoffs.mode is Mode.DETERMINISTIC
        paced = Paced(
            line,
            event,
            event_digest(event),
            self._topics.for_event(event.event_type if isinstance(event, Invalid) else event.type),
            [("session", event.session_id), *shared],
            longest + _RECORD_BYTES,
            never_asks=self._policy_is_known and unjudged and not shared,
            first_to_lease=self._policy_is_known and self._leased.isdisjoint(shared),
        )
        self._leased.update(shared)
        self._waiting.append(paced)
        self._waiting_bytes += len(line.value)

    def release(self, now: float) -> list[Paced]:
        """The lines to publish now, in order."""
        released: list[Paced] = []
        blocked: set[Lane] = set()
        for paced in self._waiting:
            if not blocked.isdisjoint(paced.lanes) or self._held_up(paced, now):
                blocked.update(paced.lanes)
                continue
            if self._flying_bytes and self._flying_bytes + paced.weight_bytes > FLYING_BYTES:
                break
            self._flying_bytes += paced.weight_bytes
            self._waiting_bytes -= len(paced.line.value)
            for lane in paced.lanes:
                self._open[lane].append(paced)
            released.append(paced)
        if gone := set(released):
            self._waiting = [paced for paced in self._waiting if paced not in gone]
        return released

    def on_decision(self, decision: Decision, now: float) -> bool:
        """Whether the decision was news about one of the lines."""
        news = False
        for paced in self._about(decision.session_id, decision.event_id):
            earlier = paced.line.decision
            # Under other limits than the workers', an oversized event can get another digest.
            oversized = Reason.OVER_LIMIT in (decision.reason, getattr(paced.event, "reason", None))
            same = decision.event_digest == paced.digest or (
                oversized and not self._policy_is_known
            )
            if same and (earlier is None or earlier.seq < decision.seq):
                self._land(paced)
                paced.line.decision, paced.changed_at = decision, now
                self._close_if_done(paced)
                news = True
        return news

    def on_dead_letter(self, letter: DeadLetter) -> None:
        for paced in self._about(letter.session_id or "", letter.event_id or ""):
            same = letter.event_digest == paced.digest or not self._policy_is_known
            if same and paced.line.decision is None:
                self._land(paced)
                paced.line.dead_letter = f"{letter.message} [{letter.cause}]"
                self._close_if_done(paced)

    def stuck(self, now: float) -> Iterator[Decision]:
        """In each session that only an outsider could move on, the hold that would end first."""
        sessions = [lines for (kind, _), lines in self._open.items() if kind == "session"]
        moving = [any(paced.holds_up(None, now) for paced in lines) for lines in sessions]
        for lines, is_moving in zip(sessions, moving, strict=True):
            holds = [paced.line.decision for paced in lines if paced.line.decision]
            # What a moving session is about to report may free another's lease.
            if not is_moving and not (any(moving) and any(h.reason in _LEASING for h in holds)):
                yield min(holds, key=lambda hold: (hold.expires_at, hold.seq))

    def _shared_lanes(self, event: Event | Invalid) -> list[Lane]:
        if not isinstance(event, ToolCall):
            return []
        rule = self._policy.rule_for(event.tool)
        lanes = [("key", event.idempotency_key)] if event.idempotency_key else []
        return [*lanes, ("lock", "")] if rule and rule.lock else lanes

    def _held_up(self, paced: Paced, now: float) -> bool:
        earlier = (each for lane in paced.lanes for each in reversed(self._open.get(lane, ())))
        return any(each.holds_up(paced, now) for each in earlier)

    def _about(self, session_id: str, event_id: str) -> list[Paced]:
        lines = self._open.get(("session", session_id), ())
        return [paced for paced in lines if paced.event.id == event_id]

    def _land(self, paced: Paced) -> None:
        if paced.line.decision is None:
            self._flying_bytes -= paced.weight_bytes

    def _close_if_done(self, paced: Paced) -> None:
        if paced.line.done:
            paced.line.value = b""
            for lane in paced.lanes:
                self._open[lane].remove(paced)
                if not self._open[lane]:
                    del self._open[lane]
