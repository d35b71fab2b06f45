"""The tools that a host has registered with its guard."""

import inspect
import threading
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from msgspec import Struct

from handrail.client import values
from handrail.client.arguments import defaults_of, schemas_of
from handrail.client.json_schema import Schema, WrongArguments, fitted
from handrail.client.reviewer import canonical_input
from handrail.core.call_arguments import lock_name
from handrail.core.canonical import load_exact
from handrail.core.cel_values import ConditionError
from handrail.core.limits import NAME_CHARACTERS
from handrail.core.wording import closest, quoted
from handrail.errors import HandrailError
from handrail.ledger.projections import parsed

KeyRule = str | Callable[[Mapping[str, Any]], str]


class RegisteredTool(Struct, frozen=True):
    name: str
    function: Callable[..., Any]
    signature: inspect.Signature | None
    server: str | None
    key_rule: KeyRule | None
    schemas: dict[str, Schema]
    defaults: dict[str, Any]

    def arguments_from(self, given: object) -> dict[str, Any]:
        """A copy of the input, with text turned to the type that its parameter declares."""
        arguments: dict[str, Any] = values.arguments_of(given)
        if not isinstance(arguments, dict):
            arguments = parsed(canonical_input(arguments))
        try:
            self._check(arguments)
            for name in arguments.keys() & self.schemas.keys():
                arguments[name] = fitted(arguments[name], self.schemas[name], name, strict=False)
        except (TypeError, WrongArguments) as error:
            raise WrongArguments(
                f"the tool {quoted(self.name)} was called wrongly: {error}"
            ) from None
        return arguments

    def call_fields(
        self, agent_id: str, arguments: dict[str, Any], key: str | None
    ) -> dict[str, Any]:
        whole = arguments | {k: v for k, v in self.defaults.items() if k not in arguments}
        return {
            "agent_id": agent_id,
            "tool": self.name,
            "input": whole,
            "server": self.server,
            # The host's rule comes first, so that an agent cannot run a tool again under a new key.
            "idempotency_key": key if self.key_rule is None else key_from(self.key_rule, whole),
        }

    def _check(self, arguments: Mapping[str, Any]) -> None:
        """Refuse what the function could not take, before a reviewer is asked about it."""
        # Python lets a call replace what a partial has bound, such as the customer's account.
        bound = self.function.keywords if isinstance(self.function, partial) else ()
        if replaced := next((name for name in bound if name in arguments), None):
            raise TypeError(f"got an unexpected keyword argument {replaced!r}")
        if self.signature is not None:
            self.signature.bind(**arguments)


def key_from(rule: KeyRule, arguments: Mapping[str, Any]) -> str:
    if not isinstance(rule, str):
        return rule(values.copied(arguments))
    try:
        return lock_name(rule, load_exact(canonical_input(arguments)))
    except ConditionError:
        raise WrongArguments(
            f"the idempotency key {quoted(rule)} needs each argument that it names, as a string "
            "or a number"
        ) from None


class ToolRegistry:
    def __init__(self) -> None:
        self._tools: dict[str, RegisteredTool] = {}
        self._lock = threading.Lock()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._tools)

    def add(
        self,
        function: Callable[..., Any],
        name: str | None,
        server: str | None,
        key_rule: KeyRule | None,
    ) -> None:
        if not callable(function):
            raise HandrailError('a tool must be a function; to name one, write name="..."')
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise HandrailError(
                "a tool must return its result; one that yields would run after its call had ended"
            )
        name = getattr(function, "__name__", "") if name is None else name
        if not 0 < len(name) <= NAME_CHARACTERS:
            raise HandrailError(f"a tool needs a name of 1 to {NAME_CHARACTERS} characters")
        try:
            signature = inspect.signature(function)
        except ValueError:
            signature = None
        schemas, defaults = schemas_of(function), defaults_of(function)
        tool = RegisteredTool(name, function, signature, server, key_rule, schemas, defaults)
        with self._lock:
            if name in self._tools:
                raise HandrailError(f"a tool named {quoted(name)} is already registered")
            self._tools[name] = tool

    def named(self, name: str) -> RegisteredTool:
        tool = self._tools.get(name)
        if tool is None:
            near = closest(str(name), self.names, cutoff=0.75)
            hint = f"; did you mean {quoted(near)}?" if near else ""
            raise HandrailError(f"no tool named {quoted(str(name))} is registered{hint}")
        return tool
