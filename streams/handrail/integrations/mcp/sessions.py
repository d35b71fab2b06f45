"""Where a call belongs: the session and parent that its host names, in headers or in `_meta`."""

import base64
from collections.abc import Hashable, Mapping
from hashlib import sha256

from cachetools import LRUCache
from msgspec import Struct

from handrail.client import AsyncGuard, AsyncSession
from handrail.client.values import storable
from handrail.core.decisions import Decision
from handrail.core.limits import ID_CHARACTERS, NAME_CHARACTERS
from handrail.core.wording import clipped, quoted
from handrail.errors import HandrailError
from handrail.integrations.mcp.messages import (
    INVALID_PARAMS,
    PREFIX,
    Message,
    Rejection,
    encoded,
    from_server,
)

SESSION_HEADER = "x-session-id"
PARENT_HEADER = "x-lineage-parent"
NODE_HEADER = "x-lineage-node"
NAME_A_SESSION = (
    f'The host must name one, in the header X-Session-Id or as "{PREFIX}session" in _meta, or '
    "start the proxy with --session."
)

_SESSIONS_KEPT = 1_000
_NODES_KEPT = 100_000
_RESOURCE_CHARACTERS = 100_000
_FIELDS = {
    "session": (SESSION_HEADER, ID_CHARACTERS),
    "parent": (PARENT_HEADER, ID_CHARACTERS),
    "agent": ("x-agent-id", NAME_CHARACTERS),
    "idempotencyKey": ("idempotency-key", NAME_CHARACTERS),
}
# A source is believed, so this one holds nothing that a model wrote.
_ROOT = "Tool calls through the MCP proxy. No prompt was recorded."


class CallOrigin(Struct, frozen=True, kw_only=True):
    session: str | None
    parent: str | None
    agent: str | None
    idempotency_key: str | None
    prompt: str | None
    trusted: bool | None
    """Of the prompt or the resource, if the host says."""
    connection: str | None
    """The MCP session, for revisions that have them."""
    user: str | None
    """A digest of who the bearer token says that it is for. A refreshed token has the same."""

    @property
    def identity(self) -> Hashable:
        """What a retry has in common with its first try, whose parent and token it may not."""
        place = self.session or self.connection or self.parent
        return place, self.agent, self.idempotency_key, self.user


def origin_of(headers: Mapping[str, str], meta: Message) -> CallOrigin:
    known = [PREFIX + name for name in (*_FIELDS, "prompt", "trusted")]
    for key in meta:
        if key.startswith(PREFIX) and key not in known:
            raise Rejection(f"{quoted(key)} is none of {', '.join(known)}", INVALID_PARAMS)
    prompt = meta.get(f"{PREFIX}prompt")
    if not isinstance(prompt, str | None):
        raise Rejection(f'"{PREFIX}prompt" must be a string', INVALID_PARAMS)
    trusted = meta.get(f"{PREFIX}trusted")
    if not isinstance(trusted, bool | None):
        raise Rejection(f'"{PREFIX}trusted" must be true or false', INVALID_PARAMS)
    return CallOrigin(
        session=_field("session", headers, meta),
        parent=_field("parent", headers, meta),
        agent=_field("agent", headers, meta),
        idempotency_key=_field("idempotencyKey", headers, meta),
        prompt=prompt,
        trusted=trusted,
        connection=headers.get("mcp-session-id"),
        user=_user_in(headers.get("authorization", "")),
    )


def _user_in(authorization: str) -> str | None:
    """The subject of a JSON Web Token. The server checks the token, and an opaque one has none."""
    try:
        _, payload, _ = authorization.split(".")
        (claims,) = from_server(base64.urlsafe_b64decode(f"{payload}=="))
    except ValueError:
        return None
    return _digest(str(claims.get("iss")), str(claims["sub"])) if "sub" in claims else None


def _field(name: str, headers: Mapping[str, str], meta: Message) -> str | None:
    header, most = _FIELDS[name]
    # `_meta` is the call's own, while a header is often set once for the whole connection.
    value = meta.get(PREFIX + name)
    if value is None:
        value = headers.get(header) or None
    if value is None or (isinstance(value, str) and _fits_a_header(value, most)):
        return value
    cause = f'{header.title()} or "{PREFIX}{name}" must be 1 to {most} printable ASCII characters'
    raise Rejection(cause, INVALID_PARAMS)


def _fits_a_header(text: str, most: int) -> bool:
    return 0 < len(text) <= most and text.isascii() and text.isprintable() and text == text.strip()


class SessionRouter:
    def __init__(self, guard: AsyncGuard, default: str | None, trusted_prompts: bool) -> None:
        self._guard, self._default, self._trusted_prompts = guard, default, trusted_prompts
        self._open: LRUCache[str | None, AsyncSession] = LRUCache(_SESSIONS_KEPT)
        self._homes: LRUCache[str | None, str] = LRUCache(_NODES_KEPT)

    def has_session(self, origin: CallOrigin) -> bool:
        """If not, the call gets a session of its own, which no other call will see."""
        return any((origin.session, origin.parent, origin.connection, self._default))

    def of(self, origin: CallOrigin) -> tuple[AsyncSession, bool]:
        """The caller's session, and whether the proxy named it."""
        named = origin.session or self._homes.get(origin.parent) or self._default
        own = named is None
        if named is None and origin.connection:
            # An MCP session's ID lets its holder take it over, so it stays out of the ledger.
            named = f"mcp-{_digest(origin.connection)}"
        if named is None and origin.parent:
            parent = quoted(origin.parent)
            raise HandrailError(f"the parent {parent} is not known here; name its session too")
        session = self._open.get(named) or self._guard.session(named)
        self._open[session.id] = session
        return session, own

    def note(self, session_id: str, node_id: str) -> None:
        self._homes[node_id] = session_id

    async def rooted(self, origin: CallOrigin) -> AsyncSession:
        """The caller's session, given a source if it is known to have none."""
        session, own = self.of(origin)
        await self.record_prompt(session, origin)
        if not (origin.prompt is not None or origin.parent or session.sources):
            # Over Kafka, to look into a host's session is to read a whole partition of the ledger.
            if at_hand := self._guard.connection is None:
                await session.refresh()
            if (own or at_hand) and not session.sources:
                await self.root(session)
        return session

    async def record_prompt(self, session: AsyncSession, origin: CallOrigin) -> None:
        if origin.prompt is not None:
            decision = await self.source(session, origin.prompt, "Prompt", None, origin.trusted)
            if not decision.accepted:
                raise HandrailError(f"its prompt was refused: {decision.message}")

    async def record_resource(self, origin: CallOrigin, uri: str, text: str) -> None:
        """As an untrusted source, unless the host vouches for it. Raises HandrailError."""
        if not self.has_session(origin):
            raise HandrailError(f"the policy must know which session reads it. {NAME_A_SESSION}")
        session, _ = self.of(origin)
        text = f"Resource {clipped(uri, 1_000)}\n{clipped(text, _RESOURCE_CHARACTERS)}"
        decision = await self.source(
            session, storable(text), "Resource", None, bool(origin.trusted)
        )
        if not decision.accepted:
            raise HandrailError(decision.message)

    async def root(self, session: AsyncSession) -> None:
        await self.source(session, _ROOT, "MCP proxy", None, True)

    async def source(
        self,
        session: AsyncSession,
        text: str,
        label: str | None,
        guardrail: str | None,
        trusted: bool | None,
    ) -> Decision:
        """Named by its content, so a prompt that comes with every call is recorded once."""
        trusted = self._trusted_prompts if trusted is None else trusted
        kind = "prompt" if trusted else "untrusted"
        node_id = f"{kind}-{_digest(session.id, text, label, guardrail)}"
        self.note(session.id, node_id)
        return await session.source(text, label, guardrail, trusted=trusted, id=node_id)


def _digest(*parts: str | None) -> str:
    return sha256(encoded(parts)).hexdigest()[:24]
