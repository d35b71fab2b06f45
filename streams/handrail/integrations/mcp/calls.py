"""A call inside the proxy: what was asked, and what became of it."""

import time
from collections.abc import Awaitable, Callable, Hashable

import msgspec
from msgspec import Struct

from handrail.client import AsyncCall, AsyncSession
from handrail.core.decisions import Decision
from handrail.integrations.mcp.messages import PREFIX, Message, meta_of, table_in
from handrail.integrations.mcp.policy_view import ToolTerms
from handrail.integrations.mcp.server_link import ServerLink
from handrail.integrations.mcp.sessions import CallOrigin

Notify = Callable[[Message, AsyncCall | None], Awaitable[None]]
"""Sends the client a notification about its request, and about this call if there is one yet."""

_MARGIN_SECONDS = 2
_sorted_json = msgspec.json.Encoder(decimal_format="number", order="sorted").encode


class CallRequest(Struct, frozen=True, kw_only=True):
    tool: str
    arguments: Message
    """As the tool will get them."""
    origin: CallOrigin
    link: ServerLink
    terms: ToolTerms
    schemas: Message

    def identity(self, judged: Message, *, answers_only: bool = False) -> Hashable:
        """Equal for a call and its retry. Never the JSON-RPC ID, since a retry has a new one."""
        return self.origin.identity, self.tool, _sorted_json(judged), answers_only


class ProposedCall(Struct, eq=False):
    """Once admitted it may go to the server, and ends by `CallGate.finish` or `CallGate.fail`."""

    request: CallRequest
    call: AsyncCall
    session: AsyncSession
    identity: Hashable
    keyed: bool
    ended: bool = False
    has_asked: bool = False
    """Whether the tool has begun, and answered with `input_required`."""
    allowed_answers: set[Hashable] = msgspec.field(default_factory=set)

    def forwarded(self, message: Message) -> Message:
        """The client's message, with the arguments that were judged and this call's lineage."""
        meta = {k: v for k, v in meta_of(message).items() if not k.startswith(PREFIX)}
        meta |= {f"{PREFIX}session": self.session.id, f"{PREFIX}parent": self.call.id}
        params = message["params"] | {"_meta": meta}
        if self.request.arguments or "arguments" in params:
            params["arguments"] = self.request.arguments
        return message | {"params": params}

    @property
    def seconds_left(self) -> float:
        return seconds_left(self.call.decision)


def marked(result: Message, call: AsyncCall) -> Message:
    decision = call.decision
    own = {
        "session": call.session_id,
        "node": call.id,
        "verdict": decision.verdict.value,
        "reason": decision.reason,
    }
    return result | {"_meta": table_in(result, "_meta") | {PREFIX + k: v for k, v in own.items()}}


class OwnResult(Struct, frozen=True):
    """The proxy's own result, for a call that does not go to the server."""

    result: Message
    call: AsyncCall | None = None

    @property
    def marked(self) -> Message:
        return self.result if self.call is None else marked(self.result, self.call)


def seconds_left(decision: Decision) -> float:
    seconds = (decision.expires_at or 0) / 1000 - time.time()
    return max(seconds - _MARGIN_SECONDS, seconds / 2)
