"""What reviewers read: the queue, the list of sessions, and one session or chain."""

import asyncio
from hashlib import sha256
from typing import Annotated

from msgspec import UNSET, Meta, UnsetType
from starlette.responses import Response

from handrail.clock import now_ms
from handrail.core.limits import ID_CHARACTERS
from handrail.errors import HandrailError
from handrail.ledger.filters import TEXT_CHARACTERS, Filter
from handrail.ledger.projections import State
from handrail.web.api_keys import KeyRole
from handrail.web.operations import (
    READERS,
    UNCHANGED,
    ApiRequest,
    Documented,
    QueryParameters,
    SessionId,
    operation,
)
from handrail.web.overview import Flag, Queue, SessionList
from handrail.web.problems import ApiError, Problem, json_response
from handrail.web.session_view import SessionDetail, view_of

UNKNOWN = Documented("The ledger has no such session or event.", Problem)
DAMAGED = Documented("The session's stored entries are damaged. The message says where.", Problem)


class Page(QueryParameters, frozen=True):
    limit: Annotated[int, Meta(ge=1, le=1_000, description="The most items in a list.")] = 200


class QueuePage(Page, frozen=True):
    reviewer: Annotated[
        str,
        Meta(
            max_length=200,
            description="Only what this reviewer, by name or public key, may decide. The default "
            "is the API key's name, if the policy lists it.",
        ),
    ] = ""
    everyone: Annotated[bool, Meta(description="Also what only others may decide.")] = False


def _condition(description: str) -> Meta:
    return Meta(max_length=TEXT_CHARACTERS, description=description)


class Search(Page, frozen=True):
    search: Annotated[
        str, Meta(max_length=200, description="Part of an ID, or of the first source's opening.")
    ] = ""
    state: Annotated[State | UnsetType, Meta(description="Only sessions in this state.")] = UNSET
    only: Annotated[
        Flag | UnsetType,
        Meta(description="Only sessions that shadow mode would have stopped, or damaged ones."),
    ] = UNSET
    after: Annotated[str, _condition("An entry at or after this: ISO 8601, or an age: 90d.")] = ""
    before: Annotated[str, _condition("An entry before this. With no zone, it is UTC.")] = ""
    agent: Annotated[str, _condition("A handoff or a call by this agent.")] = ""
    tool: Annotated[str, _condition("A call of this tool.")] = ""
    verdict: Annotated[str, _condition("An entry with this verdict.")] = ""
    reviewer: Annotated[str, _condition("This reviewer's order, or a call they approved.")] = ""
    type: Annotated[str, _condition("An event of this type, such as `approval`.")] = ""
    text: Annotated[str, _condition("Anywhere in the session's ID or content, in any case.")] = ""

    def filter(self) -> Filter:
        try:
            return Filter(
                **{name: getattr(self, name) or None for name in Filter.__struct_fields__}
            )
        except HandrailError as error:
            raise ApiError(400, "invalid_request", str(error)) from None


class Chain(QueryParameters, frozen=True):
    session_id: SessionId
    event_id: Annotated[
        str, Meta(max_length=ID_CHARACTERS, description="Only this event and all that it follows.")
    ] = ""


class ChainUpdate(Chain, frozen=True):
    after: Annotated[
        str, Meta(max_length=64, description="An earlier answer's `head`: only what has changed.")
    ] = ""


@operation(
    "GET /api/queue", READERS, {200: Documented("The queue.", Queue), 304: UNCHANGED}, QueuePage
)
async def read_queue(call: ApiRequest, query: QueuePage) -> Response:
    """List the held calls, frozen sessions and calls in doubt that wait for a reviewer."""
    ledger, caller = call.services.ledger, call.caller
    await ledger.current()
    names = ledger.policy.reviewer_names
    own = (
        caller.name if KeyRole.REVIEWER in caller.roles and caller.name in names.values() else None
    )
    reviewer = None if query.everyone else names.get(query.reviewer, query.reviewer) or own
    queue = ledger.overview.queue(caller.session_prefix, query.limit, ledger.policy, reviewer)
    return call.tagged(queue)


@operation(
    "GET /api/sessions",
    READERS,
    {200: Documented("The sessions.", SessionList), 304: UNCHANGED},
    Search,
)
async def list_sessions(call: ApiRequest, query: Search) -> Response:
    """List recent sessions, or find any.

    With `after`, `before`, `agent`, `tool`, `verdict`, `reviewer`, `type` or `text`, the whole
    ledger is searched. One entry must meet them all, though the text may be in another.
    """
    ledger, prefix = call.services.ledger, call.caller.session_prefix
    await ledger.current()
    state = None if query.state is UNSET else query.state
    flag = None if query.only is UNSET else query.only
    among = await ledger.find(where) if (where := query.filter()) else None
    return call.tagged(
        ledger.overview.sessions(prefix, query.search, state, query.limit, flag, among)
    )


@operation(
    "GET /api/session",
    READERS,
    {200: Documented("The session.", SessionDetail), 304: UNCHANGED, 404: UNKNOWN, 409: DAMAGED},
    ChainUpdate,
)
async def read_session(call: ApiRequest, query: ChainUpdate) -> Response:
    """Read a session, or one event's chain.

    Each event comes once, after its parents, with its content and its latest decision.
    """
    call.check_may_see(query.session_id)
    ledger, now = call.services.ledger, now_ms()
    entries = await ledger.entries(query.session_id)
    policy, damage = ledger.policy, ledger.damage_in(query.session_id)
    work = ledger.overview.work_in(query.session_id)
    # Time alone puts a call in doubt, and ends an approval.
    calls = [(each.status(now), work.approved_by(each, now)) for each in work.calls.values()]
    depends_on = (entries[-1].hash, ledger.reading, policy.digest, damage, calls)
    tag = sha256(repr(depends_on).encode()).hexdigest()

    def drawn() -> Response:
        chain_of = query.event_id or None
        view = view_of(entries, policy, chain_of=chain_of, after=query.after, damage=damage)
        return json_response(view, 200, {"ETag": f'"{tag}"'})

    return call.unchanged(tag) or await asyncio.to_thread(drawn)
