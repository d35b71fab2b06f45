"""What the guard reads in a LangGraph state or update, in the shapes that LangGraph allows."""

import dataclasses
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    ToolMessage,
    convert_to_messages,
)
from langgraph.types import Command, Overwrite, Send

from handrail.client.values import output_of
from handrail.errors import HandrailError

FEEDBACK = "handrail_feedback"
"""The key of the findings in a retried node's state, and the mark on their message."""

_ABSENT: Any = object()
_ONE_CALL = "tool_call_with_context"


class StateBefore:
    """A node's state as it was when the node began. The node may change it in place."""

    def __init__(self, state: Any, key: str) -> None:
        self.state, self._key = state, key
        self.values = {key: state} if isinstance(state, list) else _members(state)
        value = self.values.get(key, _ABSENT)
        self._said = None if value is _ABSENT else set(_texts(value))
        self._items = {k: list(v) for k, v in self.values.items() if isinstance(v, list)}
        conversations = [name for name in (key, "messages") if self._is_conversation(name)]
        self.messages_key = next(iter(conversations), None)
        self.messages = self._items[conversations[0]] if conversations else []
        self._contents = [(m, m.content) for m in self.messages if isinstance(m, BaseMessage)]

    def new_texts(self, update: Any) -> list[str]:
        """What the node has said, apart from what it only passes on."""
        texts: list[str] = []
        for written in _written(update, self._key):
            if isinstance(written, Send):
                texts += self._texts_sent(written.arg)
            elif written is not _ABSENT:
                said = self._said or ()
                texts += [text for id, text in _texts(written) if (id, text) not in said]
            elif self._said is None:
                raise HandrailError(
                    f'the node writes no "{self._key}" to check; name its output with key='
                )
        return texts

    def new_messages(self, update: Any) -> list[BaseMessage]:
        known = {message.id or id(message) for message, _ in self._contents}
        lists = map(_listed, _written(update, self.messages_key or self._key))
        messages = (item for items in lists for item in items if isinstance(item, BaseMessage))
        return [message for message in messages if (message.id or id(message)) not in known]

    def restore(self) -> None:
        """Undo what the node did in place to the state's lists and messages."""
        for name, items in self._items.items():
            self.values[name][:] = items
        for message, content in self._contents:
            message.content = content

    def _is_conversation(self, name: str) -> bool:
        items = self._items.get(name)
        if items is None:
            return False
        return name == "messages" or any(isinstance(item, BaseMessage) for item in items)

    def _texts_sent(self, sent: Any) -> Iterator[str]:
        """A `Send` without the key is another node's whole input, so all that is new is checked."""
        members = _members(sent) or {"": sent}
        if members.get("__type") == _ONE_CALL or members.get("type") == "tool_call":
            return
        for name, value in members.items():
            for item in _listed(value):
                if item is None or isinstance(item, bool) or self._had(item):
                    continue
                is_text = isinstance(item, str | BaseMessage) or not name
                yield from (
                    text for _, text in _texts(item if is_text else [output_of({name: item})])
                )

    def _had(self, item: Any) -> bool:
        others = (value for name, value in self.values.items() if name not in self._items)
        for known in chain(others, *self._items.values()):
            if known is item or (
                isinstance(item, str | int | float) and type(known) is type(item) and known == item
            ):
                return True
        return False


def prompts_in(messages: list[Any]) -> Iterator[str]:
    for message in map(_message, messages):
        if isinstance(message, HumanMessage) and FEEDBACK not in message.response_metadata:
            yield str(message.text)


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
    """Each value that an update puts under the key, and each `Send` that lacks the key."""
    if isinstance(update, Command):
        changes = update.update
        pairs = isinstance(changes, list | tuple) and all(type(c) is tuple for c in changes)
        for change in [{name: value} for name, value in changes or ()] if pairs else [changes]:
            yield from _written(change, key)
        for goto in update.goto if isinstance(update.goto, list | tuple) else [update.goto]:
            if isinstance(goto, Send):
                yield from _written(goto, key)
    elif isinstance(update, Send):
        if not _is_calls(update.arg):
            value = _under(update.arg, key)
            yield update if value is _ABSENT else value
    elif isinstance(update, list | tuple) and any(isinstance(p, Command | Send) for p in update):
        for part in update:
            yield from _written(part, key)
    elif update is not None:
        value = update if isinstance(update, BaseMessage) else _under(update, key)
        yield value.value if isinstance(value, Overwrite) else value


def _members(state: Any) -> dict[str, Any]:
    if isinstance(state, Mapping):
        return dict(state)
    if dataclasses.is_dataclass(state):
        return {field.name: getattr(state, field.name) for field in dataclasses.fields(state)}
    return {} if isinstance(state, BaseMessage) else dict(getattr(state, "__dict__", {}))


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
