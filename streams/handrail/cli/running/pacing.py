"""When each line may be published, so that the decisions are those of the file's order.

Kafka orders nothing across topics or partitions. A lane is something that lines share: a session,
an idempotency key, a budget, or the locks. A line waits until the lines before it in each of its
lanes have gone as far as they can unaided.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from handrail.cli.running.event_file import EventLine
from handrail.client.decision_future import DecisionFuture
from handrail.client.transport import type_of
from handrail.core.decisions import Decision
from handrail.core.events import Event, Invalid, ToolCall
from handrail.core.policy import Policy
from handrail.core.policy_tables import Mode
from handrail.core.verdicts import Reason
from handrail.kafka.topics import Topics

# Lines that wait in Kafka cannot be reordered or stopped, and each is also kept here.
IN_FLIGHT_BYTES = 1 << 20
_RECORD_BYTES = 1_000
_WAITING_LINES = 2_000
_WAITING_BYTES = 32 << 20
# A call may be waiting for a lease that only a later line will free.
LEASE_PATIENCE_SECONDS = 2

_JUDGING = (Reason.AWAITING_JUDGE, Reason.AWAITING_HANDOFF)
_LEASING = (Reason.AWAITING_LOOKUP, Reason.AWAITING_LEASE)

Lane = tuple[str, str]


@dataclass(eq=False)
class PacedLine:
    line: EventLine
    event: Event | Invalid
    topic: str
    lanes: list[Lane]
    weight_bytes: int
    never_asks: bool
    """It needs no judge and no lease, so the next line to its topic may follow at once."""
    first_to_lease: bool
    changed_at: float = 0

    def delays(self, later: "PacedLine | None", now: float) -> bool:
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
        self._waiting: list[PacedLine] = []
        self._waiting_bytes = 0
        self._in_flight_bytes = 0
        self._open: defaultdict[Lane, list[PacedLine]] = defaultdict(list)
        self._leased: set[Lane] = set()

    @property
    def has_room(self) -> bool:
        return len(self._waiting) < _WAITING_LINES and self._waiting_bytes < _WAITING_BYTES

    @property
    def unanswered(self) -> bool:
        return self._in_flight_bytes > 0

    @property
    def in_flight(self) -> bool:
        """Whether any line has yet to get its first decision."""
        return bool(self._waiting) or self.unanswered

    def add(self, line: EventLine) -> None:
        event = line.event
        assert event is not None
        shared = self._shared_lanes(event)
        unjudged = self._policy.tables.handoffs.mode is Mode.DETERMINISTIC
        paced = PacedLine(
            line,
            event,
            self._topics.for_event(type_of(event)),
            [("session", event.session_id), *shared],
            len(line.value) + _RECORD_BYTES,
            never_asks=self._policy_is_known and unjudged and not shared,
            first_to_lease=self._policy_is_known and self._leased.isdisjoint(shared),
        )
        self._leased.update(shared)
        self._waiting.append(paced)
        self._waiting_bytes += len(line.value)

    def release(self, now: float) -> list[PacedLine]:
        """The lines to publish now, in order."""
        released: list[PacedLine] = []
        blocked: set[Lane] = set()
        for paced in self._waiting:
            if not blocked.isdisjoint(paced.lanes) or self._is_delayed(paced, now):
                blocked.update(paced.lanes)
                continue
            if (
                self._in_flight_bytes
                and self._in_flight_bytes + paced.weight_bytes > IN_FLIGHT_BYTES
            ):
                break
            self._in_flight_bytes += paced.weight_bytes
            self._waiting_bytes -= len(paced.line.value)
            for lane in paced.lanes:
                self._open[lane].append(paced)
            released.append(paced)
        if gone := set(released):
            self._waiting = [paced for paced in self._waiting if paced not in gone]
        return released

    def update(self, paced: PacedLine, future: DecisionFuture, now: float) -> None:
        """Take in what has become of a published line."""
        line = paced.line
        if line.done:
            return
        if line.decision is None:
            self._in_flight_bytes -= paced.weight_bytes
        if future.failure:
            line.dead_letter = f"{future.failure.message} [{future.failure.cause}]"
        elif future.decision is not line.decision:
            line.decision, paced.changed_at = future.decision, now
        if line.done:
            line.value = b""
            for lane in paced.lanes:
                self._open[lane].remove(paced)
                if not self._open[lane]:
                    del self._open[lane]

    def stuck(self, now: float) -> Iterator[Decision]:
        """In each session that only an outsider could move on, the hold that would end first."""
        sessions = [lines for (kind, _), lines in self._open.items() if kind == "session"]
        moving = [any(paced.delays(None, now) for paced in lines) for lines in sessions]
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
        if rule is not None:
            lanes += [("lock", "")] if rule.lock else []
            lanes += [("budget", budget.key) for budget in rule.budgets]
        return lanes

    def _is_delayed(self, paced: PacedLine, now: float) -> bool:
        earlier = (each for lane in paced.lanes for each in reversed(self._open.get(lane, ())))
        return any(each.delays(paced, now) for each in earlier)
