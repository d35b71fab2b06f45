"""How the API refuses a request: one JSON shape, with a stable code."""

from collections.abc import Mapping

import msgspec
from msgspec import Struct
from starlette.responses import Response

from handrail.core.wording import quoted
from handrail.errors import HandrailError


class Problem(Struct, frozen=True):
    """Why a request was refused. `error` is a stable code, and `message` is for a person."""

    error: str
    message: str


class ApiError(HandrailError):
    def __init__(
        self, status: int, code: str, message: str, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.headers = status, code, headers

    def response(self) -> Response:
        # A message may quote the request, which may hold half of a surrogate pair.
        message = str(self).encode(errors="backslashreplace").decode()
        return json_response(Problem(self.code, message), self.status, self.headers)


def no_session(session_id: str) -> ApiError:
    return ApiError(404, "not_found", f"the ledger holds no session {quoted(session_id)}")


def json_response(
    body: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(msgspec.json.encode(body), status, headers, "application/json")
