"""One declaration for each route, from which both its checks and its OpenAPI entry are made."""

from collections.abc import Awaitable, Callable, Mapping
from hashlib import sha256
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from handrail.core.limits import ID_CHARACTERS
from handrail.core.wording import quoted
from handrail.web.api_keys import Caller, KeyRole
from handrail.web.entry_cache import EntryCache
from handrail.web.labels import LabelStore
from handrail.web.ledger_view import LedgerView
from handrail.web.limiters import JobLimiter
from handrail.web.problems import ApiError, json_response

EVERY_ROLE = frozenset(KeyRole)
READERS = frozenset({KeyRole.REVIEWER, KeyRole.AUDITOR})

SessionId = Annotated[
    str, Meta(min_length=1, max_length=ID_CHARACTERS, description="The session.", examples=["s1"])
]


# A misspelt parameter is refused, or `redacted=true` would hand over the texts.
class QueryParameters(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Services(Struct, frozen=True, kw_only=True):
    """What all requests share."""

    ledger: LedgerView
    labels: LabelStore
    traces: EntryCache
    """The traces that the playground has just shown, for as long as there is room."""
    jobs: JobLimiter
    body_bytes: int


class ApiRequest(Struct, frozen=True):
    """One request that has passed its key, role and rate."""

    request: Request
    caller: Caller
    services: Services

    def check_may_see(self, session_id: str) -> None:
        if not self.caller.may_see(session_id):
            prefix = quoted(self.caller.session_prefix)
            raise ApiError(403, "forbidden", f"this key is for sessions that begin with {prefix}")

    def check_is_sound(self, session_id: str) -> None:
        if fault := self.services.ledger.damage_in(session_id):
            raise ApiError(409, "damaged", str(fault))

    async def text(self) -> str:
        """The JSON body, undecoded."""
        headers, most = self.request.headers, self.services.body_bytes
        if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise ApiError(415, "not_json", "send the header Content-Type: application/json")
        too_large = ApiError(413, "too_large", f"the body is over the limit of {most:,} bytes")
        if int(headers.get("content-length", 0)) > most:
            raise too_large
        body = bytearray()
        try:
            async for chunk in self.request.stream():
                body += chunk
                if len(body) > most:
                    raise too_large
            return body.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise ApiError(400, "invalid_request", f"byte {error.start + 1} is not UTF-8") from None
        except ClientDisconnect:
            raise ApiError(400, "invalid_request", "the body was cut short") from None

    def unchanged(self, tag: str) -> Response | None:
        """A 304, if the caller already has what this tag stands for."""
        # A proxy that compresses the answer marks its tag as weak.
        if self.request.headers.get("if-none-match", "").removeprefix("W/") == f'"{tag}"':
            return Response(status_code=304, headers={"ETag": f'"{tag}"'})
        return None

    def tagged(self, body: object) -> Response:
        response = json_response(body)
        tag = sha256(response.body).hexdigest()
        response.headers["ETag"] = f'"{tag}"'
        return self.unchanged(tag) or response


class Documented(Struct, frozen=True):
    """One status of a route, for the OpenAPI document."""

    description: str
    body: Any = None
    """The type of its JSON."""
    other_media: tuple[str, ...] = ()


UNCHANGED = Documented("Nothing has changed since the `ETag` that `If-None-Match` gives.")

Handler = Callable[[ApiRequest, Any], Awaitable[Response]]


class Operation(Struct, frozen=True, kw_only=True):
    """The handler's docstring is its summary and description."""

    method: str
    path: str
    roles: frozenset[KeyRole]
    """Who may call it. With none, it needs no key."""
    query: type[QueryParameters]
    body: Mapping[str, Any] | None
    """The request's OpenAPI media type object."""
    answers: Mapping[int, Documented]
    handler: Handler

    def query_of(self, request: Request) -> QueryParameters:
        given = request.query_params
        if len(given.multi_items()) > len(given):
            raise ApiError(400, "invalid_request", "a query parameter is given twice")
        try:
            return msgspec.convert(dict(given), self.query, strict=False)
        except msgspec.ValidationError as error:
            cause = str(error).replace("`", "").replace(" - at $.", " for ").removeprefix("Object ")
            raise ApiError(400, "invalid_request", f"in the query: {cause}") from None


def operation(
    route: str,
    roles: frozenset[KeyRole],
    answers: Mapping[int, Documented],
    query: type[QueryParameters] = QueryParameters,
    body: Mapping[str, Any] | None = None,
) -> Callable[[Handler], Operation]:
    method, path = route.split()
    return lambda handler: Operation(
        method=method,
        path=path,
        roles=roles,
        query=query,
        body=body,
        answers=answers,
        handler=handler,
    )
