"""Asking an Agents SDK model again, when what it said was refused with findings it may correct.

The SDK's hooks can stop a run but cannot replace a response, and the model that a run uses may come
from its `RunConfig`. So `install` wraps the one function by which the SDK's loop gets its model.
Agents that are not protected get the model as it was.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing
from contextvars import ContextVar
from functools import partial
from itertools import count
from typing import Any

from agents import Agent, ItemHelpers, Model, ModelResponse, RunConfig, RunContextWrapper, Usage
from agents.run_internal import run_loop
from agents.usage import _response_usage_to_usage

from handrail.client.repair import feedback_for
from handrail.core.decisions import Decision
from handrail.errors import HandrailError

Check = Callable[[RunContextWrapper[Any], Sequence[Any], int], Awaitable[Decision | None]]
"""Hands off a response's items at a given try. It gives a refusal that may be corrected."""

current_model: ContextVar["RepairingModel | None"] = ContextVar("handrail_model", default=None)
"""The model of the turn in progress, for the hooks that run before and after it."""

_NOT_RUN = "This call did not run, because the message that came with it was refused."
_sdk_get_model = run_loop.get_model


def install(check_for: Callable[[Agent[Any]], Check | None]) -> None:
    def get_model(agent: Agent[Any], run_config: RunConfig) -> Any:
        model, check = _sdk_get_model(agent, run_config), check_for(agent)
        repairing = None if check is None else RepairingModel(model, check)
        current_model.set(repairing)
        return repairing or model

    run_loop.get_model = get_model


class RepairingModel:
    """One turn's model. It returns the first response that passes, or the last that was refused."""

    def __init__(self, model: Model, check: Check) -> None:
        self.context: RunContextWrapper[Any] | None = None
        self.checked = False
        self.error: HandrailError | None = None
        """Raised later by the hook: raised here, the SDK could take it for a model's and retry."""
        self._model, self._check = model, check

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    async def get_response(
        self, system_instructions: str | None, input: Any, **options: Any
    ) -> ModelResponse:
        ask = partial(self._model.get_response, system_instructions=system_instructions, **options)
        for tries in count(1):
            response = await ask(input=input)
            input = await self._next_input(input, response.output, response.usage, tries, options)
            if input is None:
                break
        return response

    async def stream_response(
        self, system_instructions: str | None, input: Any, *more: Any, **options: Any
    ) -> AsyncIterator[Any]:
        for tries in count(1):
            stream: Any = self._model.stream_response(system_instructions, input, *more, **options)
            items, again = [], None
            async with aclosing(stream):
                async for event in stream:
                    if event.type == "response.output_item.done":
                        items.append(event.item)
                    elif event.type == "response.completed":
                        # Some backends send the items only one by one. The SDK would fill in
                        # every item that it had seen, those of a refused response among them.
                        response = event.response
                        response.output = response.output or items
                        used = response.usage
                        usage = _response_usage_to_usage(used) if used else Usage(requests=1)
                        again = await self._next_input(
                            input, response.output, usage, tries, options
                        )
                        self.checked = bool(response.output)
                    if again is None:
                        yield event
            if again is None:
                return
            input = again

    async def _next_input(
        self, input: Any, output: Sequence[Any], usage: Usage, tries: int, options: dict[str, Any]
    ) -> list[Any] | None:
        """What to ask the model next, or None if this response is the turn's."""
        assert self.context is not None
        decision, self.error = None, None
        try:
            decision = await self._check(self.context, output, tries)
        except HandrailError as error:
            self.error = error
        self.checked = True
        if decision is None:
            return None
        self.context.usage.add(usage)
        unrun = [
            {"type": "function_call_output", "call_id": item.call_id, "output": _NOT_RUN}
            for item in output
            if item.type == "function_call"
        ]
        feedback = [*unrun, {"role": "user", "content": feedback_for(decision)}]
        if options.get("conversation_id"):
            # The server has already added the input and the refused response to the conversation.
            return feedback
        draft = ModelResponse(list(output), usage, None).to_input_items()
        return [*ItemHelpers.input_to_new_input_list(input), *draft, *feedback]
