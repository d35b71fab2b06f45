"""What auditors take away. Both routes read the stored ledger afresh, never the server's copy."""

from typing import Annotated, Any, Literal

from msgspec import Meta
from starlette.responses import Response

from handrail import audit
from handrail.errors import HandrailError
from handrail.web.operations import READERS, Answer, Call, Query, SessionId, operation
from handrail.web.problems import Refused, json_response
from handrail.web.routes.sessions import UNKNOWN, Chain

_WRITERS = {"json": audit.export_json, "pdf": audit.export_pdf}


class OneSession(Query, frozen=True):
    session_id: SessionId


class Exporting(Chain, frozen=True):
    format: Annotated[Literal["json", "pdf"], Meta(description="A PDF is for people.")] = "json"
    redact: Annotated[bool, Meta(description="Leave out all content. It still verifies.")] = False


@operation(
    "GET /api/verification",
    READERS,
    {200: Answer("The outcome. Read `ok`.", audit.Verification), 404: UNKNOWN},
    OneSession,
)
async def verify_session(call: Call, query: OneSession) -> Response:
    """Verify a session's hash chain.

    Signed checkpoints are not read; `unchecked` says what only they would show.
    """
    call.check_may_see(query.session_id)
    return json_response((await call.service.mirror.history(query.session_id)).verification)


@operation(
    "GET /api/export",
    READERS,
    {200: Answer("The file.", dict[str, Any], ("application/pdf",)), 404: UNKNOWN},
    Exporting,
)
async def export_session(call: Call, query: Exporting) -> Response:
    """Export a session, or one event's chain.

    `handrail verify` checks the JSON file offline.
    """
    call.check_may_see(query.session_id)
    history = await call.service.mirror.history(query.session_id)

    def written() -> bytes:
        try:
            return _WRITERS[query.format](history, query.event_id or None, redact=query.redact)
        except audit.NotFound:
            raise
        except HandrailError as error:
            raise Refused(400, "cannot_export", str(error)) from None

    return Response(
        await call.service.heavy.run(written),
        headers={"Content-Disposition": f'attachment; filename="session.{query.format}"'},
        media_type=f"application/{query.format}",
    )
