"""About the server and the caller."""

from importlib.metadata import version
from typing import Literal

from msgspec import Struct
from starlette.responses import Response

from handrail.web.api_keys import Role
from handrail.web.operations import EVERY_ROLE, READERS, UNCHANGED, Answer, Call, Query, operation
from handrail.web.problems import json_response

VERSION = version("handrail")


class Me(Struct, frozen=True, kw_only=True):
    """`name` is null on a server with no keys. `reviewers` gives names by public key."""

    name: str | None
    roles: list[Role]
    session_prefix: str
    reviewers: dict[str, str]


class Health(Struct, frozen=True, kw_only=True):
    status: Literal["ok"]
    version: str
    transport: Literal["kafka", "in_process"]


@operation("GET /api/me", EVERY_ROLE, {200: Answer("The caller.", Me), 304: UNCHANGED})
async def read_caller(call: Call, _: Query) -> Response:
    """Say what this key may do."""
    caller, mirror = call.caller, call.service.mirror
    await mirror.current()
    me = Me(
        name=caller.name,
        roles=sorted(caller.roles),
        session_prefix=caller.session_prefix,
        reviewers=mirror.policy.reviewer_names if caller.roles & READERS else {},
    )
    return call.tagged(me)


@operation("GET /api/health", frozenset(), {200: Answer("The server is ready.", Health)})
async def read_health(call: Call, _: Query) -> Response:
    """Say whether the server is ready.

    It is once it has read the ledger, and while Kafka answers. Workers have their own probes.
    """
    await call.service.mirror.current()
    over_kafka = call.service.guard.connection is not None
    health = Health(status="ok", version=VERSION, transport="kafka" if over_kafka else "in_process")
    return json_response(health)
