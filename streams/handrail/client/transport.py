"""What a guard needs from the process or from Kafka. Every method is safe from any thread."""

import json
from collections.abc import Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from handrail.client.decision_future import DecisionFuture
from handrail.core.admission import admit
from handrail.core.decisions import Decision
from handrail.core.entries import Entry
from handrail.core.events import Event, Invalid
from handrail.core.limits import Limits
from handrail.core.policy import Policy
from handrail.core.verdicts import Reason
from handrail.errors import HandrailError

if TYPE_CHECKING:
    from handrail.kafka.connection import Connection

Item = TypeVar("Item")


class Reader(Protocol[Item]):
    @property
    def closed(self) -> bool: ...

    def poll(self, seconds: float, /) -> list[Item]:
        """What is new, waiting at most this long for the first."""

    def close(self) -> None: ...


class Transport(Protocol):
    @property
    def policy(self) -> Policy | None: ...

    @property
    def connection(self) -> "Connection | None": ...

    @property
    def ledger_path(self) -> Path | None: ...

    def send(self, fields: Mapping[str, Any]) -> DecisionFuture:
        """Never waits for the network."""

    def at_hand(self, session_id: str) -> list[Entry] | None:
        """A session's entries, if they can be had without the network."""

    def entries(self, session_id: str | None) -> Iterator[Entry]: ...

    def follow_entries(self, from_start: bool) -> Reader[Entry]: ...

    def follow_decisions(self, from_start: bool) -> Reader[Decision]: ...

    def close(self) -> None: ...


def type_of(event: Event | Invalid) -> str:
    return event.event_type if isinstance(event, Invalid) else event.type


def admitted(fields: Mapping[str, Any], limits: Limits) -> Event | Invalid:
    """Raises for a Python value that no record could carry, so that both transports agree."""
    event = admit(fields, limits)
    if isinstance(event, Invalid) and event.reason == Reason.INVALID_EVENT:
        try:
            carried = admit(json.loads(as_json(fields)), limits)
        except (TypeError, ValueError, RecursionError):
            carried = None
        if not isinstance(carried, Invalid):
            raise HandrailError(event.message)
    return event


def as_json(fields: Mapping[str, Any]) -> bytes:
    """An event that is known to be invalid, as a worker must see it to refuse it."""
    return json.dumps(dict(fields), default=_number).encode()


def _number(value: object) -> float:
    if not isinstance(value, Decimal):
        raise TypeError(type(value).__name__)
    return float(value)
