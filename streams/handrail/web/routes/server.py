"""About the server and the caller."""

from importlib.metadata import version
from typing import Literal

from msgspec import Struct
from starlette.responses import Response

from handrail.web.api_keys import KeyRole
from handrail.web.ledger_view import READ_ONLY
from handrail.web.operations import (
    EVERY_ROLE,
    READERS,
    UNCHANGED,
    ApiRequest,
    Documented,
    QueryParameters,
    operation,
)
from handrail.web.problems import json_response

VERSION = version("handrail")


class Me(Struct, frozen=True, kw_only=True):
    """The caller, and what the server can do for them."""

    name: str | None
    roles: list[KeyRole]
    session_prefix: str
    reviewers: dict[str, str]
    read_only: str | None


class Health(Struct, frozen=True, kw_only=True):
    """The server's own state."""

    status: Literal["ok", "read_only"]
    version: str
    transport: Literal["kafka", "in_process"]


@operation("GET /api/me", EVERY_ROLE, {200: Documented("The caller.", Me), 304: UNCHANGED})
async def read_caller(call: ApiRequest, _: QueryParameters) -> Response:
    """Say what this key may do."""
    caller, ledger = call.caller, call.services.ledger
    await ledger.current()
    me = Me(
        name=caller.name,
        roles=sorted(caller.roles),
        session_prefix=caller.session_prefix,
        reviewers=ledger.policy.reviewer_names if caller.roles & READERS else {},
        read_only=None if ledger.stored.guard else READ_ONLY,
    )
    return call.tagged(me)


@operation("GET /api/health", frozenset(), {200: Documented("The server is ready.", Health)})
async def read_health(call: ApiRequest, _: QueryParameters) -> Response:
    """Say whether the server is ready.

    It is once it has read the ledger, and while Kafka answers. Workers have their own probes.
    """
    await call.services.ledger.current()
    stored = call.services.ledger.stored
    health = Health(
        status="ok" if stored.guard else "read_only",
        version=VERSION,
        transport="kafka" if stored.connection else "in_process",
    )
    return json_response(health)
