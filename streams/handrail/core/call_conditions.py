"""Applies `deny_when`, `approve_when` and `require` to a call."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from handrail.core.call_arguments import Arguments, RuleError
from handrail.core.cel_tokens import Path, argument_paths, closing, literal, token_at, tokens_of
from handrail.core.cel_values import cel_value, timestamp
from handrail.core.conditions import ConditionError, Subject, condition
from handrail.core.decision_context import DecisionContext
from handrail.core.events import ToolCall
from handrail.core.tool_rules import Check
from handrail.core.wording import quoted

_Literal = str | float | bool
_EQUALITY = ("==", "!=")


def first_met(
    context: DecisionContext, call: ToolCall, checks: tuple[Check, ...], arguments: Arguments
) -> Check | None:
    """The first check that objects to the call. Raises RuleError."""
    variables: dict[str, Any] = {}
    for check in checks:
        try:
            compiled = condition(check.expression, Subject.CALL)
            for name in compiled.names.difference(variables, ("history",)):
                variables[name] = _variable(name, context, call, arguments)
            if compiled.holds(variables, context.session.history) is check.fires_on:
                return check
            for path, literals in _comparisons(check.expression):
                _refuse_lookalike(path, literals, variables["input"])
        except ConditionError as error:
            message = f"the rule {check.key} {error}"
            raise RuleError(
                f"{check.message} ({message})" if check.message else message, check.key
            ) from None
    return None


def _variable(name: str, context: DecisionContext, call: ToolCall, arguments: Arguments) -> Any:
    match name:
        case "input":
            return cel_value(arguments)
        case "untrusted":
            return context.session.untrusted
        case "now":
            return timestamp(context.now)
        case _:
            return cel_value(getattr(call, name) or "")


def _refuse_lookalike(path: Path, literals: tuple[_Literal, ...], value: Any) -> None:
    """`"true" == true` is false in CEL, but a tool may well take the one for the other."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    if value is None or any(_kind(value) == _kind(other) for other in literals):
        return
    for other in literals:
        if isinstance(other, bool) or _as_read(value) == _as_read(other):
            name = quoted(".".join(path))
            raise ConditionError(f"needs {name} to be {_kind(other)}, not {_kind(value)}")


def _kind(value: object) -> str:
    if isinstance(value, bool):
        return "true or false"
    if isinstance(value, int | float):
        return "a number"
    return "a string" if isinstance(value, str) else "a list or an object"


def _as_read(value: Any) -> object:
    """What a lenient reader could make of a value."""
    if not isinstance(value, str):
        return value
    try:
        return float(value)
    except ValueError:
        return {"true": True, "false": False}.get(value.strip().lower(), value)


@lru_cache(maxsize=4096)
def _comparisons(expression: str) -> list[tuple[Path, tuple[_Literal, ...]]]:
    """Each argument that the expression tests for equality, and the literals it is set against."""
    found: dict[Path, list[_Literal]] = {}
    for path, token in _compared_tokens(tokens_of(expression)):
        if (value := literal(token)) is not None:
            found.setdefault(path, []).append(value)
    return [(path, tuple(values)) for path, values in found.items()]


def _compared_tokens(tokens: list[str]) -> Iterator[tuple[Path, str]]:
    for path, start, end in argument_paths(tokens):
        after = token_at(tokens, end)
        if after in _EQUALITY:
            yield path, token_at(tokens, end + 1)
        elif after == "in" and token_at(tokens, end + 1) == "[":
            yield from ((path, token) for token in tokens[end + 2 : closing(tokens, end + 1)])
        elif token_at(tokens, start - 1) in _EQUALITY and after not in (".", "["):
            yield path, token_at(tokens, start - 2)
