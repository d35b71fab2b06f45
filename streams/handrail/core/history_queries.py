"""Works out which part of the history a condition needs.

The CEL library copies every value that it is given, and stops after 10,000 turns of a loop. So a
condition is never handed the whole history. Each mention of it becomes a variable of its own, and a
`Query` that says which calls and fields can matter there. For

    history.exists(c, c.tool == "get_order" && c.input.id == input.id && c.output.total > 5)

those are the calls to that tool with that ID, and three of their fields. A call is left out only if
the loop's test is certain to be false for it, so the verdict is the same as with all of them. A
form that is not recognised here gets every call and every field.
"""

from collections.abc import Iterator
from enum import Enum, auto

from msgspec import Struct
from msgspec.structs import replace

from handrail.core.cel_tokens import (
    Path,
    Tokens,
    closing,
    literal,
    macro_at,
    path_at,
    split,
    stands_alone,
    token_at,
    uses_of,
)

FIELDS = ("tool", "server", "agent_id", "input", "side_effect", "time", "ok", "output")
CALLS = "_calls"
"""The name by which a query's `loop` knows the calls."""

_WHOLE: frozenset[Path] = frozenset((field,) for field in FIELDS)
_ABOUT_THIS_CALL = ("input", "tool", "server", "agent_id")


class Gives(Enum):
    """What a query's variable holds."""

    CALLS = auto()
    LAST = auto()
    # The rest are the value of `loop`, which can be run on a few calls at a time.
    ANY = auto()
    ALL = auto()
    COUNT = auto()
    VALUES = auto()


class Match(Struct, frozen=True):
    """A past call matters only if its `field` equals `value`, or this call's `source`."""

    field: Path
    value: str | float | bool | None = None
    source: Path | None = None


class Query(Struct, frozen=True, eq=False):
    variable: str
    gives: Gives
    fields: frozenset[Path]
    tool: str | None = None
    matches: tuple[Match, ...] = ()
    loop: str | None = None
    filtered: bool = False
    """Whether the loop follows a `filter`, whose errors no other call can make up for."""
    by_argument: Match | None = None
    """The match that is tried first, since it needs no output parsed. It is not in `matches`."""


class _Step(Struct, frozen=True):
    """One link of a chain such as `history.filter(c, ...).exists(c, ...)`."""

    macro: str
    name: str
    arguments: list[Tokens]
    end: int


def rewritten(tokens: Tokens) -> tuple[list[str], list[Query]]:
    """The expression with variables in place of `history` and `last("tool")`, and their queries."""
    loops = [at for at in range(len(tokens)) if macro_at(tokens, at)]
    if any(tokens[at + 3] in ("history", *_ABOUT_THIS_CALL) for at in loops):
        # A loop has taken over one of these names, which may then mean anything.
        named = any(at - 3 not in loops for at in uses_of("history", tokens))
        return list(tokens), [Query("history", Gives.CALLS, _WHOLE)] if named else []
    bodies = [range(at, closing(tokens, at + 2)) for at in loops]
    written: list[str] = []
    queries: list[Query] = []
    at = 0
    while at < len(tokens):
        variable, name = f"_past{len(queries)}", tokens[at] if stands_alone(tokens, at) else ""
        if name == "history":
            in_loop = any(at in body for body in bodies)
            query, replacement, at = _history_at(tokens, at, variable, in_loop, written)
        elif name == "last" and (query_of_last := _last_at(tokens, at, variable)):
            written.append(_share_last(queries, query_of_last))
            at += 4
            continue
        else:
            written.append(tokens[at])
            at += 1
            continue
        queries.append(query)
        written += replacement
    return written, queries


def _share_last(queries: list[Query], new: Query) -> str:
    """Every `last` of one tool is one query. Gives its variable."""
    for position, known in enumerate(queries):
        if known.gives is Gives.LAST and known.tool == new.tool:
            queries[position] = replace(known, fields=known.fields | new.fields)
            return known.variable
    queries.append(new)
    return new.variable


def _last_at(tokens: Tokens, at: int, variable: str) -> Query | None:
    tool = literal(token_at(tokens, at + 2))
    if token_at(tokens, at + 1) != "(" or token_at(tokens, at + 3) != ")":
        return None
    if not isinstance(tool, str):
        return None
    path, end = path_at(tokens, at + 4)
    against_null = token_at(tokens, end) in ("==", "!=") and token_at(tokens, end + 1) == "null"
    fields = frozenset({path}) if path else frozenset({("ok",)}) if against_null else _WHOLE
    return Query(variable, Gives.LAST, fields, tool)


def _history_at(
    tokens: Tokens, at: int, variable: str, in_loop: bool, written: list[str]
) -> tuple[Query, list[str], int]:
    """The query, the tokens that stand for it, and where the expression goes on."""
    steps = _steps_at(tokens, at + 1)
    end = steps[-1].end if steps else at + 1
    final = steps[-1].macro if steps else "filter"
    sized_after = list(tokens[end : end + 4]) == [".", "size", "(", ")"]
    sized_around = written[-2:] == ["size", "("] and token_at(tokens, end) == ")"
    counted = final == "filter" and (sized_after or sized_around)

    paths = {path for step in steps for path in _paths_read(step)}
    whole = () in paths or (final == "filter" and not counted)
    fields = _WHOLE if whole else frozenset(paths)
    matches = list(_matches_of(steps[0])) if steps else []
    tool = next((m.value for m in matches if m.field == ("tool",) and m.source is None), None)
    tool = tool if isinstance(tool, str) else None
    by_argument = next((m for m in matches if m.field[0] == "input" and m.field[1:]), None)
    used = (by_argument, None if tool is None else Match(("tool",), tool))
    rest = tuple(match for match in matches if match not in used)
    query = Query(variable, Gives.CALLS, fields, tool, rest, by_argument=by_argument)

    chain = list(tokens[at + 1 : end])
    gives = Gives.COUNT if counted else _gives(steps)
    nested = any(True for name in ("history", "last") for _ in uses_of(name, chain))
    if in_loop or nested or gives is Gives.CALLS:
        return query, [variable], at + 1

    replacement = [variable]
    if final == "exists_one":
        last_step = steps[-2].end - (at + 1) if len(steps) > 1 else 0
        chain[last_step + 1] = "filter"
        replacement = ["(", variable, "==", "1", ")"]
    elif counted and sized_after:
        end += 4
    elif counted:
        del written[-2:]
        end += 1
    loop = " ".join([CALLS, *chain, ".size()" if gives is Gives.COUNT else ""])
    return replace(query, gives=gives, loop=loop, filtered=len(steps) > 1), replacement, end


def _steps_at(tokens: Tokens, at: int) -> list[_Step]:
    """The loops that go over calls: any filters, and the one that follows them."""
    steps: list[_Step] = []
    while macro_at(tokens, at) and (not steps or steps[-1].macro == "filter"):
        end = closing(tokens, at + 2)
        arguments = split(tokens[at + 5 : end], ",")
        steps.append(_Step(tokens[at + 1], tokens[at + 3], arguments, end + 1))
        at = end + 1
    return steps


def _gives(steps: list[_Step]) -> Gives:
    if not steps:
        return Gives.CALLS
    step = steps[-1]
    if step.macro == "map":
        # Only what came from JSON comes back from the library as it went in.
        path = _field(step.arguments[-1], step.name)
        return Gives.VALUES if path and path[0] != "time" else Gives.CALLS
    kinds = {"exists": Gives.ANY, "all": Gives.ALL, "exists_one": Gives.COUNT}
    return kinds.get(step.macro, Gives.CALLS)


def _paths_read(step: _Step) -> Iterator[Path]:
    for argument in step.arguments:
        for at in uses_of(step.name, argument):
            yield path_at(argument, at + 1)[0]


def _matches_of(step: _Step) -> Iterator[Match]:
    """What a call must be for the loop's result to depend on it."""
    if step.macro == "map" and len(step.arguments) == 1:
        return
    # `all` passes over a call for which one alternative holds; the rest, one that fails one term.
    inverted = step.macro == "all"
    for term in _terms(step.arguments[0], "||" if inverted else "&&"):
        negated = token_at(term, 0) == "!"
        flag = _field(term[1:] if negated else term, step.name)
        if flag in (("ok",), ("side_effect",)):
            yield Match(flag, negated == inverted)
        elif len(sides := split(term, "!=" if inverted else "==")) == 2:
            for past, other in (sides, sides[::-1]):
                if (field := _field(past, step.name)) and (match := _match(field, other)):
                    yield match


def _terms(tokens: Tokens, operator: str) -> Iterator[Tokens]:
    if token_at(tokens, 0) == "(" and closing(tokens, 0) == len(tokens) - 1:
        yield from _terms(tokens[1:-1], operator)
    elif len(split(tokens, "?")) > 1 or (operator == "&&" and len(split(tokens, "||")) > 1):
        return
    elif len(parts := split(tokens, operator)) == 1:
        yield tokens
    else:
        for part in parts:
            yield from _terms(part, operator)


def _match(field: Path, other: Tokens) -> Match | None:
    if len(other) == 1 and (value := literal(other[0])) is not None:
        return Match(field, value)
    name = token_at(other, 0)
    if name in _ABOUT_THIS_CALL and (path := _field(other, name)) is not None:
        return Match(field, source=(name, *path))
    return None


def _field(tokens: Tokens, name: str) -> Path | None:
    """The path, if the tokens are exactly a selection from this name."""
    path, end = path_at(tokens, 1)
    return path if token_at(tokens, 0) == name and end == len(tokens) else None
