"""What the log holds: an event or an answer, stamped with all that is not deterministic."""

from typing import final

from msgspec import Struct
from msgspec.json import Decoder

from handrail.core.analysis import Analysis
from handrail.core.entries import ENGINE, Entry
from handrail.core.events import Event, Invalid
from handrail.core.findings import Finding


class _Reply(Struct, frozen=True, tag_field="type"):
    pass


class Expired(_Reply, frozen=True, tag="expired"):
    """The hold's deadline has passed."""


class Judged(_Reply, frozen=True, tag="judged"):
    findings: tuple[Finding, ...] = ()


class JudgeFailed(_Reply, frozen=True, tag="judge_failed"):
    cause: str


class Analysed(_Reply, frozen=True, tag="analysed"):
    """It answers no hold: the question's number is that of the entry that waits to be written."""

    analysis: Analysis


class Free(_Reply, frozen=True, tag="free"):
    """A look-up found that nobody has used the key."""


class Granted(_Reply, frozen=True, tag="granted"):
    fence: int
    expires_at: int


class Completed(_Reply, frozen=True, tag="completed"):
    """A call under this key has finished, with this result."""

    result: str


class Conflict(_Reply, frozen=True, tag="conflict"):
    """The key is bound to another tool or input."""


class ResultErased(_Reply, frozen=True, tag="result_erased"):
    """A call in a session that has been erased took this key, and may have run."""


class InDoubt(_Reply, frozen=True, tag="in_doubt"):
    """The named call's lease on the key or the lock ran out, or its outcome is unknown."""

    session_id: str
    call_id: str


class OverBudget(_Reply, frozen=True, tag="over_budget"):
    """The call would pass this budget's limit, of which `used` is gone. Nothing was taken."""

    budget: str
    used: str


class Unavailable(_Reply, frozen=True, tag="unavailable"):
    """Redis cannot be reached, or has not been rebuilt."""

    cause: str


LeaseReply = (
    Free | Granted | Completed | Conflict | InDoubt | OverBudget | ResultErased | Unavailable
)
Reply = Expired | Analysed | Judged | JudgeFailed | LeaseReply

_reply: Decoder[Reply] = Decoder(Reply)


def reply_in(entry: Entry) -> Reply | None:
    """What the judge or Redis answered, if that is what ended the event's last hold."""
    stored = entry.answer_json
    return None if stored is None else _reply.decode(stored)


@final
class Answer(Struct, frozen=True, tag_field="type", tag="answer"):
    session_id: str
    question: int
    """The `seq` of the hold entry that asked."""
    reply: Reply


@final
class Sealed(Struct, frozen=True, kw_only=True, tag_field="type", tag="sealed"):
    """A body and its salt, encrypted under a key of its session.

    The fold meets one only in an erased session, whose keys are gone.
    """

    session_id: str
    id: str | None = None
    """None for an answer."""
    event_type: str
    key_id: bytes
    ciphertext: bytes


@final
class Archive(Struct, frozen=True, tag_field="type", tag="archive"):
    """Asks that a finished session take no more events, so that its entries can be moved."""

    session_id: str


class Origin(Struct, frozen=True):
    """Where an event's record lies on its input topic."""

    topic: str
    partition: int
    offset: int


class Envelope(Struct, frozen=True, kw_only=True):
    received_at: int
    """Unix milliseconds."""
    salt: str
    """At least 128 random bits, in hex."""
    policy: str
    """The digest of the policy in force."""
    body: Event | Invalid | Answer | Sealed | Archive
    origin: Origin | None = None
    traceparent: str | None = None
    engine: int = ENGINE
    """The engine of the worker that stamped it."""
