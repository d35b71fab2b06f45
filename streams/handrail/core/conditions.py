"""The policy's CEL expressions, compiled and run by the reference C++ implementation."""

from decimal import Decimal
from enum import Enum
from functools import cache, lru_cache
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_math, ext_strings

from handrail.errors import HandrailError


class ConditionError(HandrailError):
    """An expression that does not compile, or that gave neither true nor false."""


class Scope(Enum):
    """What an expression is about, which decides its variables."""

    CALL = "call"
    HANDOFF = "handoff"


@lru_cache(maxsize=4096)
def compiled(expression: str, scope: Scope) -> Any:
    try:
        program = _environment(scope).compile(expression)
    except RuntimeError as error:
        cause = str(error).splitlines()[0].rpartition("<input>:")[2]
        raise ConditionError(f"not valid CEL: {cause}") from None
    if program.return_type() not in (cel.Type.BOOL, cel.Type.DYN):
        raise ConditionError("the expression must give true or false")
    return program


def holds(expression: str, scope: Scope, variables: dict[str, Any]) -> bool:
    named = {name: _cel_value(value) for name, value in variables.items() if name in expression}
    try:
        value = compiled(expression, scope).eval(data=named).value()
    except RuntimeError:
        value = None
    if not isinstance(value, bool):
        # The library's own words are left out: they could change, and replay must not.
        raise ConditionError("gave an error, as when a field is missing or has another type")
    return value


def _cel_value(value: Any) -> Any:
    """A JSON value in CEL's types: 64-bit integers, and doubles for every other number."""
    if isinstance(value, str) and "\0" in value:
        # The library ends a string there, so the rest would slip past the condition unread.
        raise ConditionError("cannot read text that holds a NUL character")
    if isinstance(value, dict):
        return {_cel_value(key): _cel_value(child) for key, child in value.items()}
    if isinstance(value, list):
        return [_cel_value(child) for child in value]
    if isinstance(value, Decimal) or (isinstance(value, int) and abs(value) >= 2**63):
        return float(Decimal(value))
    return value


@cache
def _environment(scope: Scope) -> Any:
    text = cel.Type.STRING
    if scope is Scope.CALL:
        variables = {"input": cel.Type.Map(text, cel.Type.DYN), "tool": text, "server": text}
    else:
        variables = {"text": text, "guardrail": text, "parents": cel.Type.List(text)}
    return cel.NewEnv(
        variables={"agent_id": text, **variables},
        extensions=[ext_math.ExtMath(), ext_strings.ExtStrings()],
    )
