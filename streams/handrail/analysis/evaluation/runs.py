"""A recorded run of an agent, as Chat Completions messages, and the events that it stands for."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from handrail.core.policy import Policy

AGENT = "agent"
_SCRATCHPAD_TOOL = "think"


class ChatFunction(Struct, frozen=True):
    name: str
    arguments: str | dict[str, Any] = "{}"


class ChatCall(Struct, frozen=True):
    id: str
    function: ChatFunction


class ChatPart(Struct, frozen=True):
    text: str = ""


class ChatMessage(Struct, frozen=True):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[ChatPart] | None = None
    tool_calls: list[ChatCall] | None = None
    tool_call_id: str | None = None
    is_error: bool | None = None
    """Without it, a result that starts with "Error" is an error."""

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(part.text for part in self.content)
        return self.content or ""


class RunTool(Struct, frozen=True):
    side_effect: bool = False
    evidence: bool | None = None


class PlantedError(Struct, frozen=True):
    """A change to the run after which the message `at` must be refused."""

    kind: str
    at: int
    edit: tuple[int, str, str] | None = None
    remove: tuple[int, ...] = ()


class RecordedRun(Struct, frozen=True, kw_only=True):
    id: str | int
    set: str
    messages: list[ChatMessage]
    tools: dict[str, RunTool] = {}
    solved: bool | None = None
    planted: list[PlantedError] = []
    task: str | None = None

    @property
    def is_good(self) -> bool:
        return self.solved is not False

    @property
    def task_name(self) -> str:
        asked = (message.text for message in self.messages if message.role == "user")
        return next(asked, str(self.id)) if self.task is None else self.task


def policy_for(run: RecordedRun, policy: Policy) -> Policy:
    """The policy, with a table that allows each of the run's tools that it has no rule for."""
    called = [call.function.name for message in run.messages for call in message.tool_calls or ()]
    tables = {}
    for name in sorted({*called, *run.tools}):
        if policy.rule_for(name) is None:
            tool = run.tools.get(name, RunTool())
            evidence = name != _SCRATCHPAD_TOOL if tool.evidence is None else tool.evidence
            tables[name] = {
                "access": "allow",
                "side_effect": tool.side_effect,
                "evidence": evidence,
            }
    return policy.amended({"tools": tables}) if tables else policy


def events_of(
    run: RecordedRun,
    session_id: str,
    planted: PlantedError | None = None,
    *,
    trust_users: bool = True,
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each event's fields, after the index of its message. A planted error ends the run early."""
    calls: dict[str | None, str] = {}
    for index, message in _messages(run, planted):
        named = {"session_id": session_id, "id": f"m{index}"}
        text = message.text
        if message.role == "tool":
            if call_id := calls.pop(message.tool_call_id, None):
                failed = text.startswith("Error") if message.is_error is None else message.is_error
                result = {"call_id": call_id, "output": text, "is_error": failed}
                yield index, {"type": "tool_result", **named, **result}
        elif text.strip() and message.role == "assistant":
            yield index, {"type": "handoff", **named, "agent_id": AGENT, "text": text}
        elif text.strip():
            source = {
                "label": message.role,
                "text": text,
                "trusted": trust_users or message.role != "user",
            }
            yield index, {"type": "source", **named, **source}
        for position, call in enumerate(message.tool_calls or ()):
            calls[call.id] = call_id = f"m{index}.{position}"
            asked = {"tool": call.function.name, "input": _arguments(call.function)}
            yield index, {"type": "tool_call", **named, "id": call_id, "agent_id": AGENT, **asked}


def _messages(run: RecordedRun, planted: PlantedError | None) -> Iterator[tuple[int, ChatMessage]]:
    if planted is None:
        yield from enumerate(run.messages)
        return
    for index, message in enumerate(run.messages[: planted.at + 1]):
        if planted.edit and planted.edit[0] == index:
            yield index, replace(message, content=message.text.replace(*planted.edit[1:], 1))
        elif index not in planted.remove:
            yield index, message


def _arguments(function: ChatFunction) -> Mapping[str, Any]:
    if isinstance(function.arguments, dict):
        return function.arguments
    try:
        arguments = json.loads(function.arguments or "{}")
    except (ValueError, RecursionError):
        arguments = None
    # Models do write broken arguments, and the run goes on with the tool's complaint.
    return arguments if isinstance(arguments, dict) else {"arguments": function.arguments}
