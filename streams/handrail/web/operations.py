"""One declaration for each route, from which both its checks and its OpenAPI entry are made."""

from collections.abc import Awaitable, Callable, Mapping
from hashlib import sha256
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from handrail.client import AsyncGuard
from handrail.core.limits import ID_CHARACTERS
from handrail.core.wording import quoted
from handrail.web.api_keys import Caller, Role
from handrail.web.mirror import Mirror
from handrail.web.problems import Refused, json_response
from handrail.web.rates import Turns

EVERY_ROLE = frozenset(Role)
READERS = frozenset({Role.REVIEWER, Role.AUDITOR})

SessionId = Annotated[
    str, Meta(min_length=1, max_length=ID_CHARACTERS, description="The session.", examples=["s1"])
]


# A misspelt parameter is refused, or `redacted=true` would hand over the texts.
class Query(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Service(Struct, frozen=True, kw_only=True):
    """What all requests share."""

    guard: AsyncGuard
    mirror: Mirror
    heavy: Turns
    body_bytes: int


class Call(Struct, frozen=True):
    """One request that has passed its key, role and rate."""

    request: Request
    caller: Caller
    service: Service

    def check_may_see(self, session_id: str) -> None:
        if not self.caller.may_see(session_id):
            prefix = quoted(self.caller.session_prefix)
            raise Refused(403, "forbidden", f"this key is for sessions that begin with {prefix}")

    async def text(self) -> str:
        """The JSON body, undecoded."""
        headers, most = self.request.headers, self.service.body_bytes
        if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise Refused(415, "not_json", "send the header Content-Type: application/json")
        too_large = Refused(413, "too_large", f"the body is over the limit of {most:,} bytes")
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
            raise Refused(400, "invalid_request", f"byte {error.start + 1} is not UTF-8") from None
        except ClientDisconnect:
            raise Refused(400, "invalid_request", "the body was cut short") from None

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


class Answer(Struct, frozen=True):
    description: str
    body: Any = None
    """The type of its JSON."""
    other_media: tuple[str, ...] = ()


UNCHANGED = Answer("Nothing has changed since the `ETag` that `If-None-Match` gives.")

Handler = Callable[[Call, Any], Awaitable[Response]]


class Operation(Struct, frozen=True, kw_only=True):
    """The handler's docstring is its summary and description."""

    method: str
    path: str
    roles: frozenset[Role]
    """Who may call it. With none, it needs no key."""
    query: type[Query]
    body: Mapping[str, Any] | None
    """The request's OpenAPI media type object."""
    answers: Mapping[int, Answer]
    handler: Handler

    def query_of(self, request: Request) -> Query:
        given = request.query_params
        if len(given.multi_items()) > len(given):
            raise Refused(400, "invalid_request", "a query parameter is given twice")
        try:
            return msgspec.convert(dict(given), self.query, strict=False)
        except msgspec.ValidationError as error:
            cause = str(error).replace("`", "").replace(" - at $.", " for ").removeprefix("Object ")
            raise Refused(400, "invalid_request", f"in the query: {cause}") from None


def operation(
    route: str,
    roles: frozenset[Role],
    answers: Mapping[int, Answer],
    query: type[Query] = Query,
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
