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
from handrail.web.entry_cache import EntryCache
from handrail.web.labels import LabelStore
from handrail.web.ledger_view import LedgerView
from handrail.web.limiters import JobLimiter, RateLimiter
from handrail.web.openapi import document
from handrail.web.operations import ApiRequest, Operation, Services
from handrail.web.problems import ApiError, json_response
from handrail.web.request_checks import RequestChecks
from handrail.web.routes import OPERATIONS
from handrail.web.stored_ledger import Checkpoints, StoredLedger
from handrail.web.webhook import Webhook

_CONSOLE = Path(__file__).parent / "console"
_TRACE_BYTES = 64 * 2**20


def make_app(
    guard: AsyncGuard | Path,
    *,
    keys: ApiKeys | None = None,
    webhook: Webhook | None = None,
    policy: Policy | None = None,
    labels: Path | None = None,
    checkpoints: Checkpoints | None = None,
    requests_per_minute: int = 6_000,
    body_bytes: int = 16 * 2**20,
) -> ASGIApp:
    """The API and the console for a guard, which stays the caller's to close.

    Without `keys` it answers only requests to localhost. It starts to follow the ledger with its
    lifespan or, where it is mounted in another application, with its first request.

    Given a ledger file's path in place of a guard, it serves that file and decides nothing. Over
    Kafka, traces are judged under `policy`, or else under the workers' newest. Labels are kept in
    the file `labels`, or else beside the ledger file, or else in memory.
    """
    stored = StoredLedger(guard, checkpoints)
    beside = stored.path and stored.path.with_name(f"{stored.path.name}.labels")
    label_store = LabelStore(labels or beside)
    ledger = LedgerView(stored, policy, webhook, label_store)
    services = Services(
        ledger=ledger,
        labels=label_store,
        traces=EntryCache(_TRACE_BYTES),
        jobs=JobLimiter(),
        body_bytes=body_bytes,
    )
    rates, described = RateLimiter(requests_per_minute), document(OPERATIONS)

    def endpoint(operation: Operation) -> Callable[[Request], Awaitable[Response]]:
        async def answer(request: Request) -> Response:
            ledger.start()
            caller = _admitted(request, operation, keys, rates) if operation.roles else NOBODY
            query = operation.query_of(request)
            return await operation.handler(ApiRequest(request, caller, services), query)

        return answer

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        ledger.start()
        try:
            yield
        finally:
            await ledger.stop()
            label_store.close()

    routes = [
        *(Route(each.path, endpoint(each), methods=[each.method]) for each in OPERATIONS),
        Route("/openapi.json", lambda _: json_response(described)),
        Route("/", lambda _: FileResponse(_CONSOLE / "index.html")),
        Route("/docs", lambda _: FileResponse(_CONSOLE / "docs.html")),
        Mount("/console", StaticFiles(directory=_CONSOLE)),
    ]
    handlers = dict.fromkeys((ApiError, audit.NotFound, HTTPException, Exception), _explained)
    app = Starlette(routes=routes, exception_handlers=handlers, lifespan=lifespan)
    app.router.redirect_slashes = False
    return RequestChecks(app, local_only=keys is None)


def _admitted(
    request: Request, operation: Operation, keys: ApiKeys | None, rates: RateLimiter
) -> Caller:
    caller = LOCAL_CALLER if keys is None else _bearer(request, keys)
    request.state.response_headers.update(rates.spend(caller.name))
    if not caller.roles & operation.roles:
        roles = " or ".join(sorted(operation.roles))
        raise ApiError(403, "forbidden", f"this needs a key with the role {roles}")
    return caller


def _bearer(request: Request, keys: ApiKeys) -> Caller:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    offered = scheme.lower() == "bearer"
    if offered and (caller := keys.caller_with(secret.strip())):
        return caller
    message = "that API key is not known" if offered else "send Authorization: Bearer API_KEY"
    raise ApiError(401, "unauthorized", message, {"WWW-Authenticate": "Bearer"})


async def _explained(_: Request, error: Exception) -> Response:
    match error:
        case ApiError():
            refusal = error
        case audit.NotFound():
            refusal = ApiError(404, "not_found", str(error))
        case HTTPException(status_code=status, detail=detail):
            code = detail.lower().replace(" ", "_")
            refusal = ApiError(status, code, "/docs lists the routes", error.headers)
        case _:
            refusal = ApiError(500, "internal_error", "the server failed; its log says why")
    return refusal.response()
