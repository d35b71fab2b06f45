"""The policy's CEL expressions, compiled and run by the reference C++ implementation."""

from collections.abc import Mapping
from enum import Enum
from functools import cache, lru_cache
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_math, ext_strings

from handrail.core import cel_functions
from handrail.core.cel_tokens import tokens_of, uses_of
from handrail.core.cel_values import ConditionError
from handrail.core.history import CallHistory
from handrail.core.history_queries import CALLS, Gives, Query, rewritten

__all__ = ["VARIABLES", "Condition", "ConditionError", "Subject", "compile_cel", "condition"]

_CALLS_A_RUN = 100
"""A loop goes over this many calls at a time, to stay inside the library's limit on turns."""
_FAILED = object()


class Subject(Enum):
    """What an expression is about, which decides its variables."""

    CALL = "call"
    HANDOFF = "handoff"


_TEXT = cel.Type.STRING
_OBJECT = cel.Type.Map(_TEXT, cel.Type.DYN)
VARIABLES = {
    Subject.CALL: {
        "input": _OBJECT,
        "tool": _TEXT,
        "server": _TEXT,
        "agent_id": _TEXT,
        "history": cel.Type.List(_OBJECT),
        "untrusted": cel.Type.BOOL,
        "now": cel.Type.TIMESTAMP,
    },
    Subject.HANDOFF: {
        "text": _TEXT,
        "agent_id": _TEXT,
        "guardrail": _TEXT,
        "parents": cel.Type.List(_TEXT),
    },
}


class Condition:
    """An expression that gives true or false. Raises ConditionError if it does not compile."""

    def __init__(self, expression: str, subject: Subject) -> None:
        self._program = compile_cel(expression, subject)
        if self._program.return_type() not in (cel.Type.BOOL, cel.Type.DYN):
            raise ConditionError("the expression must give true or false")
        self.tokens = tokens_of(expression)
        self.names = frozenset(name for name in VARIABLES[subject] if _uses(name, self.tokens))
        """The variables that it reads."""
        self.queries: list[Query] = []
        self._loops: dict[Query, Any] = {}
        self._calls_last = False
        self._sole_loop_is: bool | None = None
        """If the expression is one loop, or its negation, the loop's value that makes it true."""
        if subject is Subject.CALL:
            written, self.queries = rewritten(self.tokens)
            self._calls_last = _uses("last", written)
            if len(self.queries) == 1 and self.queries[0].gives in (Gives.ANY, Gives.ALL):
                name = self.queries[0].variable
                self._sole_loop_is = {(name,): True, ("!", name): False}.get(tuple(written))
            if self.queries:
                added = (CALLS, *(q.variable for q in self.queries if q.variable != "history"))
                self._program = compile_cel(" ".join(written), subject, added)
                self._loops = {
                    q: compile_cel(q.loop, subject, added) for q in self.queries if q.loop
                }

    def holds(self, variables: Mapping[str, Any], history: CallHistory | None = None) -> bool:
        """`variables` are in CEL's types already."""
        if history is not None and self._sole_loop_is is not None:
            value = self._answer(self.queries[0], variables, history)
            value = value if value is _FAILED else value is self._sole_loop_is
        else:
            value = self._evaluate(variables, history)
        if not isinstance(value, bool):
            # The library's own words are left out: they could change, and replay must not.
            raise ConditionError("gave an error, as when a field is missing or has another type")
        return value

    def _evaluate(self, variables: Mapping[str, Any], history: CallHistory | None) -> Any:
        data, functions = dict(variables), []
        if history is not None:
            for query in self.queries:
                # A variable that is left out is an error in just the places that read it.
                if (value := self._answer(query, variables, history)) is not _FAILED:
                    data[query.variable] = value
            if self._calls_last:
                functions.append(cel.Function("last", [_TEXT], False, history.last, cel.Type.DYN))
        try:
            return self._program.eval(data=data, functions=functions).value()
        except RuntimeError:
            return _FAILED

    def _answer(self, query: Query, variables: Mapping[str, Any], history: CallHistory) -> Any:
        if query.gives is Gives.LAST:
            return history.last(query.tool or "", query)
        calls = history.select(query, variables)
        if query.gives is Gives.CALLS:
            return calls
        decisive = {Gives.ANY: True, Gives.ALL: False}.get(query.gives)
        parts = []
        for start in range(0, len(calls), _CALLS_A_RUN):
            part = self._run(query, {**variables, CALLS: calls[start : start + _CALLS_A_RUN]})
            if part is decisive and not query.filtered:
                return part
            parts.append(part)
        if any(part is _FAILED for part in parts):
            return _FAILED
        if query.gives is Gives.VALUES:
            return [value for part in parts for value in part]
        if query.gives is Gives.COUNT:
            return sum(parts)
        return any(parts) if query.gives is Gives.ANY else all(parts)

    def _run(self, query: Query, data: dict[str, Any]) -> Any:
        try:
            value = self._loops[query].eval(data=data).plain_value()
        except RuntimeError:
            return _FAILED
        # An error comes back as its message.
        return value if isinstance(value, int | list) else _FAILED


condition = lru_cache(maxsize=4096)(Condition)


def compile_cel(expression: str, subject: Subject, added: tuple[str, ...] = ()) -> Any:
    try:
        return _environment(subject, added).compile(expression)
    except RuntimeError as error:
        cause = str(error).splitlines()[0].rpartition("<input>:")[2]
        raise ConditionError(f"not valid CEL: {cause}") from None


def _uses(name: str, tokens: list[str]) -> bool:
    return next(uses_of(name, tokens), None) is not None


@cache
def _environment(subject: Subject, added: tuple[str, ...]) -> Any:
    def declared(name: str, gives: Any, takes: list[Any], run: Any = None) -> Any:
        overload = cel.Overload(name, gives, takes, impl=run)
        return cel.FunctionDecl(name, [overload])

    functions = [
        declared("within", cel.Type.BOOL, [_TEXT, _TEXT], cel_functions.within),
        declared("host", _TEXT, [_TEXT], cel_functions.host),
        declared("sum", cel.Type.DYN, [cel.Type.List(cel.Type.DYN)], cel_functions.total),
    ]
    if subject is Subject.CALL:
        functions.append(declared("last", cel.Type.DYN, [_TEXT]))
    return cel.NewEnv(
        variables=VARIABLES[subject] | dict.fromkeys(added, cel.Type.DYN),
        extensions=[ext_math.ExtMath(), ext_strings.ExtStrings()],
        functions=functions,
    )
