"""What hosts and reviewers publish. `admission.admit` makes these from untrusted fields.

The classes are final, so the fold's busiest lines can test `type(event) is ToolCall`. On a struct
that takes a third of the time of `isinstance`.
"""

from hashlib import sha256
from typing import Annotated, ClassVar, Literal, final, get_args

from msgspec import Meta, Struct
from msgspec.json import Encoder
from msgspec.structs import replace

from handrail.core.limits import ID_CHARACTERS, NAME_CHARACTERS

Id = Annotated[str, Meta(min_length=1, max_length=ID_CHARACTERS)]
Name = Annotated[str, Meta(min_length=1, max_length=NAME_CHARACTERS)]
# RFC 8785 carries integers exactly only up to 2**53, and these enter the header.
Milliseconds = Annotated[int, Meta(ge=0, lt=2**53)]


class _Event(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="type"):
    type: ClassVar[str]
    session_id: Id
    id: Id
    parents: tuple[Id, ...] | None = None
    timestamp: Milliseconds | None = None


@final
class Source(_Event, frozen=True, kw_only=True, tag="source"):
    type: ClassVar[str] = "source"
    text: str
    label: Annotated[str, Meta(max_length=NAME_CHARACTERS)] | None = None
    guardrail: str | None = None
    trusted: bool = True


@final
class Handoff(_Event, frozen=True, kw_only=True, tag="handoff"):
    type: ClassVar[str] = "handoff"
    agent_id: Name
    text: str
    claims: dict[Id, str] | None = None
    dry_run: bool = False


@final
class Close(_Event, frozen=True, kw_only=True, tag="close"):
    type: ClassVar[str] = "close"


@final
class ToolCall(_Event, frozen=True, kw_only=True, tag="tool_call"):
    type: ClassVar[str] = "tool_call"
    agent_id: Name
    tool: Name
    input: str
    """The arguments, in the form that `canonical` gives."""
    server: Name | None = None
    idempotency_key: Name | None = None
    dry_run: bool = False
    lock_scope: Name | None = None
    """Calls in different scopes, such as two tenants', share no lock and no budget with a `per`."""
    run_by: Literal["caller", "caller_unless_approved"] | None = None
    """Who may run it with no `tool_start`. Without this, any process may start it with one."""


@final
class ToolStart(_Event, frozen=True, kw_only=True, tag="tool_start"):
    """Takes the one right to run an allowed call that several processes know of."""

    type: ClassVar[str] = "tool_start"
    call_id: Id


@final
class ToolResult(_Event, frozen=True, kw_only=True, tag="tool_result"):
    type: ClassVar[str] = "tool_result"
    call_id: Id
    output: str
    is_error: bool = False
    duration_ms: Milliseconds | None = None
    outcome_unknown: bool = False
    """The tool may or may not have acted, as after a time-out."""
    not_run: bool = False
    """The sender gives the call up, and has not run it."""


@final
class Approval(_Event, frozen=True, kw_only=True, tag="approval"):
    type: ClassVar[str] = "approval"
    token: str


@final
class Reset(_Event, frozen=True, kw_only=True, tag="reset"):
    type: ClassVar[str] = "reset"
    token: str


@final
class Freeze(_Event, frozen=True, kw_only=True, tag="freeze"):
    type: ClassVar[str] = "freeze"
    token: str


@final
class Settle(_Event, frozen=True, kw_only=True, tag="settle"):
    type: ClassVar[str] = "settle"
    token: str


@final
class Erase(_Event, frozen=True, kw_only=True, tag="erase"):
    type: ClassVar[str] = "erase"
    token: str


@final
class Invalid(Struct, frozen=True, kw_only=True, tag_field="type", tag="invalid"):
    """All that is kept of an event that has readable IDs but is malformed or over a limit."""

    session_id: str
    id: str
    event_type: str
    """The type that it claimed, or "invalid" if that is none of ours."""
    digest: str
    reason: str
    message: str
    call_id: str | None = None
    ending: str | None = None
    """For a result that is only too large: its call, and the `Ending` that it reports."""


Signed = Approval | Reset | Freeze | Settle | Erase
Event = Source | Handoff | Close | ToolCall | ToolStart | ToolResult | Signed

EVENT_TYPES: dict[str, type[Event]] = {kind.type: kind for kind in get_args(Event)}

_encode = Encoder(order="sorted").encode


def event_digest(event: Event | Invalid) -> str:
    """What makes two events the same: all but the timestamp, with null equal to absent."""
    if type(event) is Invalid:
        return event.digest
    timeless = event if event.timestamp is None else replace(event, timestamp=None)
    return sha256(_encode(timeless)).hexdigest()
