"""The events that have gone to Kafka and have no final decision yet."""

import threading
import time
from collections.abc import Mapping
from itertools import count
from typing import Any

from handrail.client.decision_future import DecisionFuture
from handrail.client.reviewer import WIDEST_LIMITS
from handrail.client.transport import admitted, as_json, type_of
from handrail.core.decisions import Decision
from handrail.core.events import Event, Invalid, event_digest
from handrail.core.limits import Limits
from handrail.errors import HandrailError
from handrail.ledger.codecs import encode_event
from handrail.ledger.dead_letters import DeadLetter
from handrail.ledger.intake import read_event

FORGET_SECONDS = 3_600
"""How long after its sending, or its hold's deadline, an event's decision is still looked for."""

_SWEEP_SECONDS = 60
_TIGHTEST = Limits(json_values=0)
_order = count()


class SentEvent:
    __slots__ = ("_digest", "at", "future", "kind", "order", "produced", "record")

    def __init__(self, event: Event | Invalid, record: bytes) -> None:
        self.future, self.record = DecisionFuture(event), record
        self.kind = type_of(event)
        self.at, self.order = time.time(), next(_order)
        self.produced = False
        self._digest = event_digest(event)

    def has_digest(self, digest: str | None) -> bool:
        if not digest:
            # Nothing is recorded of an event for an erased or archived session, and it is refused.
            return True
        # An input past the workers' limits on JSON, which we do not know, is digested as it lies.
        return digest == self._digest or digest == event_digest(read_event(self.record, _TIGHTEST))


def sent_for(fields: Mapping[str, Any]) -> SentEvent:
    event = admitted(fields, WIDEST_LIMITS)
    if not isinstance(event, Invalid):
        return SentEvent(event, encode_event(event))
    # It goes all the same, so that the ledger shows the attempt.
    try:
        record = as_json(fields)
    except (TypeError, ValueError, RecursionError):
        raise HandrailError(event.message) from None
    return SentEvent(read_event(record, WIDEST_LIMITS), record)


class InFlight:
    """Futures are told outside the lock, since their watchers may send more events."""

    def __init__(self) -> None:
        self._sessions: dict[str, dict[str, list[SentEvent]]] = {}
        self._lock = threading.RLock()
        self._swept_at = time.time()

    def has(self, session_id: str) -> bool:
        return session_id in self._sessions

    def add(self, sent: SentEvent) -> None:
        event = sent.future.event
        with self._lock:
            self._sessions.setdefault(event.session_id, {}).setdefault(event.id, []).append(sent)

    def all(self) -> list[SentEvent]:
        """In the order of sending."""
        with self._lock:
            found = [
                s for events in self._sessions.values() for same in events.values() for s in same
            ]
        return sorted(found, key=lambda sent: sent.order)

    def decide(self, decision: Decision) -> None:
        for sent in self._named(decision.session_id, decision.event_id, decision.event_digest):
            if decision.final:
                self._remove(sent)
            sent.future.update(decision)

    def refuse(self, letter: DeadLetter) -> None:
        for sent in self._named(letter.session_id, letter.event_id, letter.event_digest):
            self.fail(sent, letter.message, letter.cause)

    def fail(self, sent: SentEvent, message: str, cause: str) -> None:
        self._remove(sent)
        sent.future.fail(message, cause)

    def forget_the_stale(self, now: float) -> None:
        if now < self._swept_at + _SWEEP_SECONDS:
            return
        self._swept_at = now
        for sent in self.all():
            hold = sent.future.decision
            if now > max(sent.at, ((hold and hold.expires_at) or 0) / 1000) + FORGET_SECONDS:
                self.fail(sent, "no decision came; is a worker running?", "timeout")

    def _named(
        self, session_id: str | None, event_id: str | None, digest: str | None
    ) -> list[SentEvent]:
        with self._lock:
            same = list(self._sessions.get(session_id or "", {}).get(event_id or "", ()))
        return [sent for sent in same if sent.has_digest(digest)]

    def _remove(self, sent: SentEvent) -> None:
        event = sent.future.event
        with self._lock:
            events = self._sessions.get(event.session_id, {})
            if sent in (same := events.get(event.id, [])):
                same.remove(sent)
                if not same:
                    del events[event.id]
                if not events:
                    del self._sessions[event.session_id]
