"""A chat transcript as a trace: each message follows the one before it.

What the system and the user say is a source, what the assistant says is a handoff, and a call
takes its place in the chain when its result arrives.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from handrail.core.limits import NAME_CHARACTERS
from handrail.core.wording import clipped, quoted
from handrail.traces import limits
from handrail.traces.graph import NodeKind, Trace, TraceError, TraceNode
from handrail.traces.messages import ROLES, pieces_of
from handrail.traces.pieces import Piece, PieceRole, type_of
from handrail.traces.span_nodes import call_input
from handrail.traces.tool_messages import is_exchange_type

_NO_PROMPT = "(The transcript records no system prompt.)"
_SOURCE_LABELS = {PieceRole.SYSTEM: "System prompt", PieceRole.USER: "User"}
_THINKING = re.compile(r"\A<(think|thinking)>.*?</\1>\s*", re.DOTALL)
_CLOSING_MARKS = tuple(".,;:!?)")


def is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    kind = type_of(value)
    return "role" in value or kind in ROLES or is_exchange_type(kind)


def is_transcript(document: Any) -> bool:
    """Whether this is an object that holds messages, such as the body of a request."""
    if not isinstance(document, dict):
        return False
    lists = (document.get(key) for key in ("input", "output"))
    return "messages" in document or any(
        isinstance(items, list) and any(map(is_message, items)) for items in lists
    )


def read_transcript(document: dict[str, Any], source: str | None) -> Trace:
    """`source` goes before the first message, for a prompt that the log leaves out."""
    messages = [(id, said, _pieces(said, place)) for id, place, said in _messages(document)]
    chain = _Chain()
    if source is not None:
        chain.add("source", NodeKind.SOURCE, "Source", source)
    roles = [piece.role for _, _, pieces in messages for piece in pieces]
    if not chain.nodes and PieceRole.USER in roles and roles[0] is PieceRole.MODEL:
        # A greeting has nothing behind it, and would leave the whole transcript unchecked.
        chain.add("start", NodeKind.SOURCE, _SOURCE_LABELS[PieceRole.SYSTEM], _NO_PROMPT)
    for id, message, pieces in messages:
        name = message.get("name")
        chain.read(id, pieces, name if isinstance(name, str) and name.strip() else "assistant")
    chain.end()
    name = document.get("id")
    return Trace(
        tuple(chain.nodes.values()),
        name if isinstance(name, str) else None,
        side_effects=_declared_side_effects(document.get("tools")),
    )


def _messages(document: dict[str, Any]) -> Iterator[tuple[str, str, Any]]:
    """Each message, after its node's ID and its place in the file."""
    for key in ("system", "instructions"):
        if document.get(key):
            yield key, key, {"role": "system", "content": document[key]}
    number = 0
    for key in ("messages",) if "messages" in document else ("input", "output"):
        items = document.get(key) or []
        if key == "input" and isinstance(items, str):
            items = [{"role": "user", "content": items}]
        if not isinstance(items, list):
            raise TraceError(f'"{key}" must be an array of messages')
        if len(items) > limits.NODES:
            raise TraceError(f"{len(items):,} messages are over the limit of {limits.NODES:,}")
        for item in items:
            number += 1
            yield f"message-{number}", f"message {number}", item
    # A log of one request often keeps the reply beside the messages.
    response = document.get("response", document)
    if isinstance(response, dict):
        choices = response.get("choices")
        if isinstance(choices, list) and choices and isinstance(choices[0], dict):
            yield "response", "choices[0].message", choices[0].get("message")
        elif response is not document and is_message(response):
            yield "response", "response", response


def _pieces(message: Any, place: str) -> list[Piece]:
    if not isinstance(message, dict) or not (message.get("role") or type_of(message)):
        raise TraceError(f'{place}: expected an object with a "role"')
    role = str(message.get("role") or "").strip().lower()
    if not role:
        if type_of(message) == "message":
            raise TraceError(f'{place}: expected an object with a "role"')
        # The Responses API has items that nobody said, such as reasoning and lists of tools.
        return pieces_of(message, PieceRole.MODEL) if is_message(message) else []
    if role not in ROLES:
        # Taken for the user's, an agent's words would vouch for themselves.
        raise TraceError(
            f"{place}: the role {quoted(role, 40)} is not known; "
            "use system, developer, user, assistant or tool"
        )
    return pieces_of(message | {"role": role}, ROLES[role])


def _declared_side_effects(tools: Any) -> dict[str, bool]:
    """From `{NAME: {"side_effect": ...}}`, or from definitions with MCP's annotations."""
    if isinstance(tools, list):
        tools = {str(tool.get("name")): tool for tool in tools if isinstance(tool, dict)}
    declared = {}
    for name, tool in tools.items() if isinstance(tools, dict) else ():
        if not isinstance(tool, dict):
            continue
        hints = tool.get("annotations")
        if isinstance(tool.get("side_effect"), bool):
            declared[name] = tool["side_effect"]
        elif isinstance(hints, dict) and isinstance(hints.get("readOnlyHint"), bool):
            declared[name] = not hints["readOnlyHint"]
    return declared


class _Chain:
    def __init__(self) -> None:
        self.nodes: dict[str, TraceNode] = {}
        self._open_calls: list[tuple[str, Piece]] = []
        """The calls that have no result yet, each after its message's ID."""

    def read(self, id: str, pieces: Sequence[Piece], agent: str) -> None:
        said: list[str] = []
        for piece in pieces:
            if piece.role is PieceRole.MODEL:
                said.append(piece.text)
            elif piece.role is PieceRole.CALL:
                self._open(id, piece)
            elif piece.role is PieceRole.RESULT:
                self._say(id, agent, said)
                self._add_call(id, self._call_for(piece), piece)
            elif any(c.isprintable() and not c.isspace() for c in piece.text):
                label = _SOURCE_LABELS[piece.role]
                self.add(id, NodeKind.SOURCE, label, piece.text, incomplete=piece.incomplete)
        self._say(id, agent, said)

    def end(self) -> None:
        """A call that was never answered vouches for nothing, but the policy still judges it."""
        for id, call in self._open_calls:
            self._add_call(id, call, None)

    def add(self, id: str, kind: NodeKind, label: str, text: str | None, **fields: Any) -> None:
        if len(self.nodes) >= limits.NODES:
            raise TraceError(f"a trace may have at most {limits.NODES:,} nodes")
        if id in self.nodes:
            id = f"{id}/{len(self.nodes) + 1}"
        parents = (next(reversed(self.nodes)),) if self.nodes else ()
        self.nodes[id] = TraceNode(
            id, kind, clipped(label, NAME_CHARACTERS), text, parents, **fields
        )

    def _say(self, id: str, agent: str, said: list[str]) -> None:
        if text := _THINKING.sub("", _joined(said)):
            self.add(id, NodeKind.HANDOFF, agent, text)
        said.clear()

    def _open(self, id: str, call: Piece) -> None:
        if len(self._open_calls) >= limits.NODES:
            raise TraceError(f"a trace may have at most {limits.NODES:,} nodes")
        self._open_calls.append((id, call))

    def _call_for(self, result: Piece) -> Piece:
        """Some models use one ID again and again, and the oldest API has no IDs at all."""
        fitting = [
            position
            for position, (_, call) in enumerate(self._open_calls)
            if (
                call.call_id == result.call_id
                if call.call_id and result.call_id
                else result.tool in (None, call.tool)
            )
        ]
        if not fitting:
            return Piece(PieceRole.CALL, "{}", tool=result.tool)
        latest_message = self._open_calls[fitting[-1]][0]
        first = next(at for at in fitting if self._open_calls[at][0] == latest_message)
        return self._open_calls.pop(first)[1]

    def _add_call(self, id: str, call: Piece, result: Piece | None) -> None:
        self.add(
            id,
            NodeKind.TOOL,
            (call.tool or "").strip() or "tool",
            result.text if result else None,
            input=call_input(call),
            is_error=bool(result and result.is_error),
            incomplete=bool(result and result.incomplete),
        )


def _joined(texts: Sequence[str]) -> str:
    """A citation cuts a sentence into several blocks of text."""
    parts = list(texts[:1])
    for text in texts[1:]:
        ended = parts[-1].endswith((".", "!", "?", ":"))
        parts += "" if text.startswith(_CLOSING_MARKS) else "\n\n" if ended else " ", text
    return "".join(parts)
