"""What auditors take away. Both routes read the stored ledger afresh, never the server's copy."""

from typing import Annotated, Any, Literal
from unicodedata import category
from urllib.parse import quote

from msgspec import Meta
from starlette.responses import Response

from handrail import audit
from handrail.errors import HandrailError
from handrail.web.operations import (
    READERS,
    ApiRequest,
    Documented,
    QueryParameters,
    SessionId,
    operation,
)
from handrail.web.problems import ApiError, json_response
from handrail.web.routes.sessions import DAMAGED, UNKNOWN, Chain

_WRITERS = {"json": audit.export_json, "pdf": audit.export_pdf}
_NAME_BYTES = 200


class OneSession(QueryParameters, frozen=True):
    session_id: SessionId


class Exporting(Chain, frozen=True):
    format: Annotated[Literal["json", "pdf"], Meta(description="A PDF is for people.")] = "json"
    redact: Annotated[bool, Meta(description="Leave out all content. It still verifies.")] = False


@operation(
    "GET /api/verification",
    READERS,
    {200: Documented("The outcome. Read `ok`.", audit.Verification), 404: UNKNOWN, 409: DAMAGED},
    OneSession,
)
async def verify_session(call: ApiRequest, query: OneSession) -> Response:
    """Verify a session's hash chain.

    It reads the stored ledger afresh, and the signed checkpoints if the server was given any.
    `unchecked` says what it could not tell.
    """
    call.check_may_see(query.session_id)
    return json_response((await call.services.ledger.history(query.session_id)).verification)


@operation(
    "GET /api/export",
    READERS,
    {
        200: Documented("The file.", dict[str, Any], ("application/pdf",)),
        404: UNKNOWN,
        409: DAMAGED,
    },
    Exporting,
)
async def export_session(call: ApiRequest, query: Exporting) -> Response:
    """Export a session, or one event's chain.

    `handrail verify` checks the JSON file offline.
    """
    call.check_may_see(query.session_id)
    history = await call.services.ledger.history(query.session_id)

    def written() -> bytes:
        try:
            return _WRITERS[query.format](history, query.event_id or None, redact=query.redact)
        except audit.NotFound:
            raise
        except HandrailError as error:
            raise ApiError(400, "cannot_export", str(error)) from None

    return Response(
        await call.services.jobs.run(written),
        headers={"Content-Disposition": f"attachment; filename*=UTF-8''{quote(_file_name(query))}"},
        media_type=f"application/{query.format}",
    )


def _file_name(query: Exporting) -> str:
    """Letters, marks and digits of any script stay. What could hide or leave the folder goes."""
    ids = "-".join(filter(None, (query.session_id, query.event_id)))
    name = "".join(c if c == "-" or category(c)[0] in "LMN" else "_" for c in ids)
    name = name.encode()[:_NAME_BYTES].decode(errors="ignore")
    kind = ("-chain" if query.event_id else "") + ("-redacted" if query.redact else "")
    return f"{name}{kind}.{query.format}"
