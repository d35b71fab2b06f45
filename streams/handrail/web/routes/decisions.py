"""Decisions as server-sent events."""

import re
from collections.abc import AsyncIterator
from typing import Annotated

import msgspec
from msgspec import Meta
from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.responses import Response

from handrail.core.decisions import decision_of
from handrail.core.entries import Entry
from handrail.core.limits import ID_CHARACTERS
from handrail.web.operations import EVERY_ROLE, ApiRequest, Documented, QueryParameters, operation
from handrail.web.problems import ApiError
from handrail.web.routes.sessions import DAMAGED

STREAMS = 200
_SEND_SECONDS = 30


class Following(QueryParameters, frozen=True):
    session_id: Annotated[
        str, Meta(max_length=ID_CHARACTERS, description="Follow one session, from its start.")
    ] = ""


@operation(
    "GET /api/decisions",
    EVERY_ROLE,
    {
        200: Documented("Each event's `data` is a Decision.", other_media=("text/event-stream",)),
        409: DAMAGED,
    },
    Following,
)
async def follow_decisions(call: ApiRequest, query: Following) -> Response:
    """Follow decisions as server-sent events.

    For one session, each event's `id` is its `seq`, and the header `Last-Event-ID` resumes after
    it. Without a session, the stream has new decisions only. A reader that falls far behind is
    disconnected.
    """
    ledger = call.services.ledger
    last = call.request.headers.get("last-event-id", "")
    if last and not (query.session_id and re.fullmatch("[0-9]{1,15}", last)):
        raise ApiError(400, "invalid_request", "Last-Event-ID must be a seq, with a session_id")
    if query.session_id:
        call.check_may_see(query.session_id)
    if ledger.subscriptions.held_by(call.caller.name) >= STREAMS:
        message = f"this key already has {STREAMS} streams open"
        raise ApiError(429, "busy", message, {"Retry-After": "5"})
    await ledger.current()
    call.check_is_sound(query.session_id)
    events = _of_one(call, query.session_id, int(last or -1)) if query.session_id else _of_all(call)
    return EventSourceResponse(events, send_timeout=_SEND_SECONDS)


async def _of_all(call: ApiRequest) -> AsyncIterator[ServerSentEvent]:
    with call.services.ledger.subscriptions.open(call.caller.name, call.caller.may_see) as new:
        yield ServerSentEvent(comment="following")
        while entry := await new.next():
            yield _event(entry, None)


async def _of_one(call: ApiRequest, session_id: str, last: int) -> AsyncIterator[ServerSentEvent]:
    ledger = call.services.ledger
    # The subscription comes first, so that nothing falls between the past and the new.
    with ledger.subscriptions.open(call.caller.name, session_id.__eq__) as new:
        yield ServerSentEvent(comment="following")
        try:
            past = iter(await ledger.entries(session_id))
        except ApiError as refusal:
            if refusal.status != 404:
                return
            past = iter(())
        while entry := next(past, None) or await new.next():
            if entry.header.seq > last:
                last = entry.header.seq
                yield _event(entry, str(last))


def _event(entry: Entry, event_id: str | None) -> ServerSentEvent:
    return ServerSentEvent(msgspec.json.encode(decision_of(entry)).decode(), id=event_id)
