"""Reviewers' labels on handoffs, shared by all who use this server."""

import asyncio
from collections.abc import Callable, Iterator
from typing import Annotated, TypeVar

from msgspec import UNSET, Meta, Struct, UnsetType
from starlette.responses import Response, StreamingResponse

from handrail.core.limits import ID_CHARACTERS
from handrail.errors import HandrailError
from handrail.web.labelled_runs import LabelledRun, labelled_run, line_of
from handrail.web.labels import WHOLE, HandoffLabel, Mark
from handrail.web.operations import (
    READERS,
    UNCHANGED,
    ApiRequest,
    Documented,
    QueryParameters,
    SessionId,
    operation,
)
from handrail.web.problems import ApiError, json_response
from handrail.web.routes.sessions import DAMAGED, UNKNOWN, Page

T = TypeVar("T")


class LabelList(Struct, frozen=True):
    """The newest first."""

    labels: list[HandoffLabel]
    total: int
    finished: int
    lasting: bool


class OneHandoff(QueryParameters, frozen=True):
    session_id: SessionId
    event_id: Annotated[
        str, Meta(max_length=ID_CHARACTERS, description="The handoff.", examples=["b"])
    ]
    trace: Annotated[
        str, Meta(max_length=64, description="For a trace, the `head` of its evaluation's `view`.")
    ] = ""


class Marking(OneHandoff, frozen=True):
    finding: Annotated[
        Annotated[int, Meta(ge=0)] | UnsetType,
        Meta(description="Its place among the decision's findings. Without it, the whole handoff."),
    ] = UNSET
    mark: Annotated[Mark | UnsetType, Meta(description="Without it, the mark is taken back.")] = (
        UNSET
    )


class OneLabel(QueryParameters, frozen=True):
    id: Annotated[str, Meta(max_length=64, description="The label.", examples=["9f2c"])]


_ONE = {200: Documented("The handoff's label.", HandoffLabel), 404: UNKNOWN, 409: DAMAGED}


@operation(
    "GET /api/labels", READERS, {200: Documented("The labels.", LabelList), 304: UNCHANGED}, Page
)
async def list_labels(call: ApiRequest, query: Page) -> Response:
    """List the labelled handoffs."""
    store = call.services.labels
    labels = await _stored(lambda: store.all(call.caller.session_prefix))
    finished = sum(label.label is not None for label in labels)
    return call.tagged(LabelList(labels[: query.limit], len(labels), finished, bool(store.path)))


@operation(
    "GET /api/labels/export",
    READERS,
    {200: Documented("One run on each line.", other_media=("application/jsonl",))},
)
async def export_labels(call: ApiRequest, _: QueryParameters) -> Response:
    """Export the finished labels, each with its whole run, for `handrail eval`."""
    store = call.services.labels
    labels = await _stored(lambda: store.all(call.caller.session_prefix))

    def lines() -> Iterator[bytes]:
        for label in reversed(labels):
            if label.label and (run := store.run_of(label.id)):
                yield line_of(label, run)

    headers = {"Content-Disposition": 'attachment; filename="labels.jsonl"'}
    return StreamingResponse(lines(), headers=headers, media_type="application/jsonl")


@operation("GET /api/label", READERS, _ONE, OneHandoff)
async def read_label(call: ApiRequest, query: OneHandoff) -> Response:
    """Read a handoff's label, which may have no marks yet."""
    label = (await _run_of(call, query)).label
    if stored := await _stored(lambda: call.services.labels.get(label.id)):
        label.marks, label.marked_by, label.time = stored.marks, stored.marked_by, stored.time
        label.conclude()
    return json_response(label)


@operation("PUT /api/label", READERS, _ONE, Marking)
async def mark_handoff(call: ApiRequest, query: Marking) -> Response:
    """Say whether a finding, or a whole handoff, is drift.

    This changes no decision. The same request again changes nothing.
    """
    run, store = await _run_of(call, query), call.services.labels
    subject = WHOLE
    if query.finding is not UNSET:
        subjects = run.label.findings
        if not (found := query.finding < len(subjects) and subjects[query.finding]):
            raise ApiError(400, "invalid_request", "the handoff has no such finding about its text")
        subject = found
    mark = None if query.mark is UNSET else query.mark
    owner = call.caller.session_prefix if query.trace else query.session_id
    return json_response(
        await _stored(
            lambda: store.mark(run.label, owner, run.run, subject, mark, call.caller.name)
        )
    )


@operation("DELETE /api/label", READERS, {204: Documented("It is gone.")}, OneLabel)
async def remove_label(call: ApiRequest, query: OneLabel) -> Response:
    """Remove a label, and the texts that were kept with it."""
    await _stored(lambda: call.services.labels.remove(query.id, call.caller.session_prefix))
    return Response(status_code=204)


async def _run_of(call: ApiRequest, query: OneHandoff) -> LabelledRun:
    services, prefix = call.services, call.caller.session_prefix
    if query.trace:
        if not (entries := services.traces.get(f"{query.trace}:{prefix}")):
            raise ApiError(404, "not_found", "the server no longer has this trace; check it again")
    else:
        call.check_may_see(query.session_id)
        entries = await services.ledger.entries(query.session_id)
        call.check_is_sound(query.session_id)
    tenant = prefix if query.trace else None
    return await asyncio.to_thread(labelled_run, entries, query.event_id, tenant)


async def _stored(work: Callable[[], T]) -> T:
    try:
        return await asyncio.to_thread(work)
    except HandrailError as error:
        raise ApiError(503, "unavailable", str(error)) from None
