"""What reviewers read: the queue, the list of sessions, and one session or chain."""

import asyncio
from typing import Annotated

from msgspec import UNSET, Meta, UnsetType
from starlette.responses import Response

from handrail.core.limits import ID_CHARACTERS
from handrail.web.operations import READERS, UNCHANGED, Answer, Call, Query, SessionId, operation
from handrail.web.overview import Queue, Sessions, State
from handrail.web.problems import Problem, json_response
from handrail.web.session_view import SessionView, view_of

UNKNOWN = Answer("The ledger has no such session or event.", Problem)


class Page(Query, frozen=True):
    limit: Annotated[int, Meta(ge=1, le=1_000, description="The most items in a list.")] = 200


class Search(Page, frozen=True):
    search: Annotated[
        str, Meta(max_length=200, description="Part of an ID, or of the first source's opening.")
    ] = ""
    state: Annotated[State | UnsetType, Meta(description="Only sessions in this state.")] = UNSET


class Chain(Query, frozen=True):
    session_id: SessionId
    event_id: Annotated[
        str, Meta(max_length=ID_CHARACTERS, description="Only this event and all that it follows.")
    ] = ""


@operation("GET /api/queue", READERS, {200: Answer("The queue.", Queue), 304: UNCHANGED}, Page)
async def read_queue(call: Call, query: Page) -> Response:
    """List the held calls, frozen sessions and calls in doubt that wait for a reviewer."""
    mirror = call.service.mirror
    await mirror.current()
    return call.tagged(mirror.overview.queue(call.caller.session_prefix, query.limit))


@operation(
    "GET /api/sessions", READERS, {200: Answer("The sessions.", Sessions), 304: UNCHANGED}, Search
)
async def list_sessions(call: Call, query: Search) -> Response:
    """List recent sessions."""
    mirror, prefix = call.service.mirror, call.caller.session_prefix
    await mirror.current()
    state = None if query.state is UNSET else query.state
    return call.tagged(mirror.overview.sessions(prefix, query.search, state, query.limit))


@operation(
    "GET /api/session",
    READERS,
    {200: Answer("The session.", SessionView), 304: UNCHANGED, 404: UNKNOWN},
    Chain,
)
async def read_session(call: Call, query: Chain) -> Response:
    """Read a session, or one event's chain.

    Each event comes once, after its parents, with its content and its latest decision.
    """
    call.check_may_see(query.session_id)
    entries = await call.service.mirror.entries(query.session_id)
    head = entries[-1].hash

    def drawn() -> Response:
        return json_response(view_of(entries, query.event_id or None), 200, {"ETag": f'"{head}"'})

    return call.unchanged(head) or await asyncio.to_thread(drawn)
