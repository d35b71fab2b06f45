"""Running a LangGraph node again, after its handoff was refused with findings that it may correct.

The node is given its state with its refused draft and the findings added. Neither may stay in the
graph's state, where later agents would read the wrong figure, so they are taken out of its update.
"""

import copy
import dataclasses
from collections.abc import Mapping
from typing import Any
from uuid import uuid4

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langgraph.types import Command, Overwrite, Send

from handrail.client.repair import feedback_for
from handrail.core.decisions import Decision
from handrail.integrations.graph_state import FEEDBACK, StateBefore


def correction(texts: list[str], decision: Decision) -> list[BaseMessage]:
    """The refused draft, and the findings about it."""
    return [AIMessage("\n\n".join(texts), id=str(uuid4())), _feedback(decision)]


class NodeRetries:
    def __init__(self, before: StateBefore) -> None:
        self._before = before
        self._added: list[BaseMessage] = []

    @property
    def possible(self) -> bool:
        """Whether the state has anywhere to put the findings."""
        return isinstance(self._before.state, Mapping) or self._before.messages_key is not None

    def next_state(self, update: Any, texts: list[str], decision: Decision) -> Any:
        before = self._before
        written = before.new_messages(update)
        if any(isinstance(message, ToolMessage) for message in written):
            # A subgraph has run tools. Its model must see that, or it would run them again.
            answered = {m.tool_call_id for m in written if isinstance(m, ToolMessage)}
            self._added += [_carried(message, answered) for message in written]
            self._added.append(_feedback(decision))
        else:
            self._added += correction(texts, decision)
        before.restore()
        state, key = before.state, before.messages_key
        if isinstance(state, list):
            return [*state, *self._added]
        changes: dict[str, Any] = {} if key is None else {key: [*before.values[key], *self._added]}
        if isinstance(state, Mapping):
            return {**before.values, **changes, FEEDBACK: feedback_for(decision)}
        return _copy_with(state, before.values | changes)

    def cleaned(self, update: Any) -> Any:
        """The update without drafts and findings. Tool calls that ran, and their results, stay."""
        if not self._added:
            return update
        if isinstance(update, Mapping):
            return {name: self.cleaned(value) for name, value in update.items() if name != FEEDBACK}
        if type(update) in (list, tuple):
            items = (self.cleaned(item) for item in update if not self._is_dropped(item))
            return type(update)(items)
        if isinstance(update, AIMessage) and self._was_added(update):
            return AIMessage("", id=update.id, name=update.name, tool_calls=update.tool_calls)
        if isinstance(update, Command):
            changes, goto = self.cleaned(update.update), self.cleaned(update.goto)
            return dataclasses.replace(update, update=changes, goto=goto)
        if isinstance(update, Send):
            sent = copy.copy(update)
            sent.arg = self.cleaned(update.arg)
            return sent
        if isinstance(update, Overwrite):
            return Overwrite(self.cleaned(update.value))
        if type(update) is type(self._before.state):
            return _copy_with(update, self.cleaned(vars(update)))
        return update

    def _was_added(self, message: BaseMessage) -> bool:
        return any(message.id == added.id for added in self._added)

    def _is_dropped(self, item: Any) -> bool:
        if not isinstance(item, BaseMessage) or isinstance(item, ToolMessage):
            return False
        return self._was_added(item) and not getattr(item, "tool_calls", None)


def _feedback(decision: Decision) -> HumanMessage:
    marks = {FEEDBACK: True}
    return HumanMessage(feedback_for(decision), id=str(uuid4()), response_metadata=marks)


def _carried(message: BaseMessage, answered: set[str]) -> BaseMessage:
    """Providers refuse a conversation in which a tool call has no result."""
    message_id = message.id or str(uuid4())
    if not isinstance(message, AIMessage):
        return message.model_copy(update={"id": message_id})
    calls = [call for call in message.tool_calls if call["id"] in answered]
    return AIMessage(str(message.text), id=message_id, name=message.name, tool_calls=calls)


def _copy_with(state: Any, values: Mapping[str, Any]) -> Any:
    changed = copy.copy(state)
    for name, value in values.items():
        object.__setattr__(changed, name, value)
    return changed
