"""Content that is recorded on a span's events, restated as the attributes of today's convention."""

from collections.abc import Sequence
from typing import Any

from handrail.traces.pieces import first_of, parsed
from handrail.traces.spans import SpanEvent

_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_CHOICE = "gen_ai.choice"
# The keys of Bedrock's content blocks, which Strands records as JSON in a string.
_BLOCK_KEYS = ("text", "toolUse", "toolResult", "reasoningContent", "image", "document", "type")


def attributes_of(events: Sequence[SpanEvent], *, is_tool: bool) -> dict[str, Any]:
    attributes: dict[str, Any] = {}
    inputs: list[dict[str, Any]] = []
    outputs: list[dict[str, Any]] = []
    for event in events:
        for key, value in event.attributes.items():
            if key.startswith("gen_ai."):
                attributes.setdefault(key, value)
        if event.name == _CHOICE:
            outputs.append(_message(event, "assistant"))
        elif event.name in _ROLES:
            inputs.append(_message(event, _ROLES[event.name]))
    if is_tool:
        # On a tool's own span, the message holds its arguments and the choice its result.
        recorded = {"gen_ai.tool.call.arguments": inputs, "gen_ai.tool.call.result": outputs}
        return {key: each[0]["content"] for key, each in recorded.items() if each} | attributes
    recorded = {"gen_ai.input.messages": inputs, "gen_ai.output.messages": outputs}
    return {key: messages for key, messages in recorded.items() if messages} | attributes


def _message(event: SpanEvent, role: str) -> dict[str, Any]:
    body = parsed(event.attributes.get("gen_ai.event.content"))
    fields = body if isinstance(body, dict) else event.attributes
    inner = parsed(fields.get("message"))
    if isinstance(inner, dict) and not inner.keys().isdisjoint(("role", "content", "tool_calls")):
        fields = inner
    content = first_of(fields, "content", "message")
    blocks = parsed(content)
    if isinstance(blocks, list) and blocks and all(map(_is_block, blocks)):
        content = blocks
    return {
        "role": role,
        "content": content,
        "tool_calls": parsed(fields.get("tool_calls")),
        "tool_call_id": first_of(fields, "tool_call_id", "id"),
    }


def _is_block(block: Any) -> bool:
    return isinstance(block, dict) and len(block) <= 2 and not block.keys().isdisjoint(_BLOCK_KEYS)
