"""What the guard reads in a LangGraph state or update, in the shapes that LangGraph allows."""

from collections.abc import Iterator, Mapping
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages
from langgraph.types import Command, Overwrite, Send

from handrail.client.values import output_of
from handrail.errors import HandrailError

Said = set[tuple[str | None, str]]
"""Texts, each with its message's ID if it has one."""

_ABSENT: Any = object()
_ONE_CALL = "tool_call_with_context"


def said_in(state: Any, key: str) -> Said | None:
    """What is under `key`, if the state has it. Read it first: a node may change it in place."""
    value = _under(state, key)
    return None if value is _ABSENT else set(_texts(value))


def new_texts(before: Said | None, update: Any, key: str) -> Iterator[str]:
    """What a node has said under `key`, apart from what it only passes on."""
    for written in _written(update, key):
        if written is not _ABSENT:
            yield from (text for id, text in _texts(written) if (id, text) not in (before or ()))
        elif before is None:
            raise HandrailError(f'the node writes no "{key}" to check; name its output with key=')


def calls_in(state: Any, key: str) -> list[Any]:
    """An input for ToolNode for each call of the last turn."""
    if isinstance(state, Mapping) and state.get("__type") == _ONE_CALL:
        return [state]
    if _is_calls(state):
        return [[call] for call in state]
    turn = next(_turns(state, key), None)
    if turn is None:
        raise HandrailError(f'the state has no AIMessage under "{key}", so no tool was called')
    return [{"__type": _ONE_CALL, "tool_call": call, "state": state} for call in turn.tool_calls]


def turn_of(state: Any, key: str, call_id: str | None) -> AIMessage | None:
    turns = _turns(state, key)
    return next((turn for turn in turns if call_id in [c["id"] for c in turn.tool_calls]), None)


def merged(state: Any, outputs: list[Any], key: str) -> Any:
    """One update from ToolNode's output for each call."""
    parts = [part for output in outputs for part in _listed(output)]
    if any(isinstance(part, Command) for part in parts):
        return [part if isinstance(part, Command) else Command(update=part) for part in parts]
    messages = [message for part in parts for message in part[key]]
    return messages if isinstance(state, list) and not _is_calls(state) else {key: messages}


def output_in(outcome: Any, call_id: str | None) -> tuple[str, bool]:
    """The text that a tool gave the model, and whether it is an error."""
    for part in _listed(outcome):
        update = part.update if isinstance(part, Command) else part
        for value in update.values() if isinstance(update, Mapping) else [update]:
            for item in _listed(value):
                if isinstance(item, ToolMessage) and item.tool_call_id == call_id:
                    return str(item.text), item.status == "error"
    return "", False


def _texts(value: Any) -> Iterator[tuple[str | None, str]]:
    for item in [] if value is None else _listed(value):
        if isinstance(item, tuple) or (isinstance(item, dict) and "content" in item):
            item = _message(item)
        if isinstance(item, ToolMessage):
            continue
        if isinstance(item, BaseMessage):
            message_id, text = item.id, str(item.text)
        else:
            message_id, text = None, item if isinstance(item, str) else output_of(item)
        if text.strip():
            yield message_id, text


def _written(update: Any, key: str) -> Iterator[Any]:
    if isinstance(update, Command):
        changes = update.update
        pairs = isinstance(changes, list | tuple) and all(type(c) is tuple for c in changes)
        for change in [{name: value} for name, value in changes or ()] if pairs else [changes]:
            yield from _written(change, key)
        for goto in update.goto if isinstance(update.goto, list | tuple) else [update.goto]:
            if isinstance(goto, Send) and _under(goto.arg, key) is not _ABSENT:
                yield _under(goto.arg, key)
    elif isinstance(update, list | tuple) and any(isinstance(part, Command) for part in update):
        for part in update:
            yield from _written(part, key)
    elif update is not None:
        value = update if isinstance(update, BaseMessage) else _under(update, key)
        yield value.value if isinstance(value, Overwrite) else value


def _under(state: Any, key: str) -> Any:
    if isinstance(state, list):
        return state
    return state.get(key, _ABSENT) if isinstance(state, Mapping) else getattr(state, key, _ABSENT)


def _turns(state: Any, key: str) -> Iterator[AIMessage]:
    return (item for item in reversed(_listed(_under(state, key))) if isinstance(item, AIMessage))


def _is_calls(state: Any) -> bool:
    last = state[-1] if isinstance(state, list) and state else None
    return isinstance(last, dict) and last.get("type") == "tool_call"


def _message(item: Any) -> Any:
    try:
        return convert_to_messages([item])[0]
    except (ValueError, NotImplementedError):
        return item


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
