"""The record of input that gets no decision."""

from msgspec import Struct

from handrail.core.envelopes import Answer, Archive, Envelope, Origin, Sealed
from handrail.core.events import event_digest
from handrail.core.fold import DeadLetterCause, Refusal
from handrail.core.limits import MESSAGE_CHARACTERS
from handrail.core.wording import clipped

KEPT_BYTES = 2**18
"""Even in base64, this is less than the smallest record that a topic must take."""


class DeadLetter(Struct, frozen=True, kw_only=True):
    cause: str
    message: str
    topic: str
    partition: int
    offset: int
    received_at: int
    session_id: str | None = None
    event_id: str | None = None
    event_digest: str | None = None
    value: bytes | None = None


def unreadable(origin: Origin, value: bytes | None, message: str, received_at: int) -> DeadLetter:
    return DeadLetter(
        cause=DeadLetterCause.UNREADABLE.value,
        message=clipped(message, MESSAGE_CHARACTERS),
        topic=origin.topic,
        partition=origin.partition,
        offset=origin.offset,
        received_at=received_at,
        value=None if value is None else value[:KEPT_BYTES],
    )


def refused(envelope: Envelope, refusal: Refusal) -> DeadLetter:
    """For an event that the fold refused. The log keeps the event itself."""
    event, origin = envelope.body, envelope.origin or Origin("", -1, -1)
    assert not isinstance(event, Answer | Archive)
    return DeadLetter(
        cause=refusal.cause.value,
        message=refusal.message,
        topic=origin.topic,
        partition=origin.partition,
        offset=origin.offset,
        received_at=envelope.received_at,
        session_id=event.session_id,
        event_id=event.id,
        event_digest=None if isinstance(event, Sealed) else event_digest(event),
    )
