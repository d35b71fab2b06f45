"""The ASGI application: the API's routes behind their keys, and the console's files."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from handrail import audit
from handrail.client import AsyncGuard
from handrail.core.policy import Policy
from handrail.web.api_keys import LOCAL_CALLER, NOBODY, ApiKeys, Caller
from handrail.web.gate import Gate
from handrail.web.mirror import Mirror
from handrail.web.openapi import document
from handrail.web.operations import Call, Operation, Service
from handrail.web.problems import Refused, json_response
from handrail.web.rates import Rates, Turns
from handrail.web.routes import OPERATIONS
from handrail.web.webhook import Webhook

_CONSOLE = Path(__file__).parent / "console"


def make_app(
    guard: AsyncGuard,
    *,
    keys: ApiKeys | None = None,
    webhook: Webhook | None = None,
    policy: Policy | None = None,
    requests_per_minute: int = 6_000,
    body_bytes: int = 16 * 2**20,
) -> ASGIApp:
    """The API and the console for a guard, which stays the caller's to close.

    Without `keys` it answers only requests to localhost. It starts to follow the ledger with its
    lifespan or, where it is mounted in another application, with its first request.

    Over Kafka, traces are judged under `policy`, or else under the newest that the ledger shows.
    """
    mirror = Mirror(guard, policy, webhook)
    service = Service(guard=guard, mirror=mirror, heavy=Turns(), body_bytes=body_bytes)
    rates, described = Rates(requests_per_minute), document(OPERATIONS)

    def endpoint(operation: Operation) -> Callable[[Request], Awaitable[Response]]:
        async def answer(request: Request) -> Response:
            mirror.start()
            caller = _admitted(request, operation, keys, rates) if operation.roles else NOBODY
            query = operation.query_of(request)
            return await operation.handler(Call(request, caller, service), query)

        return answer

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        mirror.start()
        try:
            yield
        finally:
            await mirror.stop()

    routes = [
        *(Route(each.path, endpoint(each), methods=[each.method]) for each in OPERATIONS),
        Route("/openapi.json", lambda _: json_response(described)),
        Route("/", lambda _: FileResponse(_CONSOLE / "index.html")),
        Route("/docs", lambda _: FileResponse(_CONSOLE / "docs.html")),
        Mount("/console", StaticFiles(directory=_CONSOLE)),
    ]
    handlers = dict.fromkeys((Refused, audit.NotFound, HTTPException, Exception), _explained)
    app = Starlette(routes=routes, exception_handlers=handlers, lifespan=lifespan)
    app.router.redirect_slashes = False
    return Gate(app, local_only=keys is None)


def _admitted(request: Request, operation: Operation, keys: ApiKeys | None, rates: Rates) -> Caller:
    caller = LOCAL_CALLER if keys is None else _bearer(request, keys)
    request.state.response_headers.update(rates.spend(caller.name))
    if not caller.roles & operation.roles:
        roles = " or ".join(sorted(operation.roles))
        raise Refused(403, "forbidden", f"this needs a key with the role {roles}")
    return caller


def _bearer(request: Request, keys: ApiKeys) -> Caller:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    offered = scheme.lower() == "bearer"
    if offered and (caller := keys.caller_with(secret.strip())):
        return caller
    message = "that API key is not known" if offered else "send Authorization: Bearer API_KEY"
    raise Refused(401, "unauthorized", message, {"WWW-Authenticate": "Bearer"})


async def _explained(_: Request, error: Exception) -> Response:
    match error:
        case Refused():
            refusal = error
        case audit.NotFound():
            refusal = Refused(404, "not_found", str(error))
        case HTTPException(status_code=status, detail=detail):
            code = detail.lower().replace(" ", "_")
            refusal = Refused(status, code, "/docs lists the routes", error.headers)
        case _:
            refusal = Refused(500, "internal_error", "the server failed; its log says why")
    return refusal.response()
