"""A session's allowed calls, as conditions see them.

Only what the policy's rules read is kept. A query first rules calls out by their tool and their
arguments, which never change, and only the calls that are left have their output parsed.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import compress
from typing import Any

import msgspec

from handrail.core.calls import Calls
from handrail.core.cel_tokens import Path
from handrail.core.cel_values import cel_value, timestamp
from handrail.core.entries import Ending
from handrail.core.history_queries import FIELDS, Match, Query
from handrail.core.lineage import EventState

Record = dict[str, Any]
Shape = dict[str, "Shape"] | None
"""The fields of a value that are wanted, each with its own shape. None is the whole value."""

_ABSENT = object()
"""To compare a field that is absent is an error, not false, so it rules no call out."""
_NUL = "\N{REPLACEMENT CHARACTER}"
"""Stands for a NUL. An error would block the session's every later call, for one odd result."""
_DEEPEST_OUTPUT = 200
_BYTES_A_RECORD = 400
_BYTES_A_VALUE = 100

_decode = msgspec.json.Decoder().decode


class CallHistory:
    __slots__ = ("_arguments", "_calls", "_records", "size_bytes")

    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        self._arguments: dict[tuple[str | None, Path], list[object]] = {}
        """For a tool and an argument, its value in each call."""
        self._records: dict[
            Query, dict[EventState, tuple[Ending | None, EventState | None, Record]]
        ] = {}
        self.size_bytes = 0
        """About how much memory all this takes."""

    def select(self, query: Query, variables: Mapping[str, Any]) -> list[Record]:
        """The calls that can matter to a query, oldest first. `variables` describe this call."""
        every = self._calls.allowed if query.tool is None else self._calls.by_tool.get(query.tool)
        if not every:
            return []
        calls: Sequence[EventState] = every
        if (first := query.by_argument) and _narrows(value := _want(first, variables)):
            given = self._given(query.tool, first.field[1:], every)
            calls = list(compress(every, [each == value or each is _ABSENT for each in given]))
        records = self._records_of(query, calls)
        for match in query.matches if records else ():
            if _narrows(value := _want(match, variables)):
                records = [each for each in records if _at(each, match.field) in (value, _ABSENT)]
        return records

    def index(self, tool: str, wanted: Iterable[tuple[str | None, Path]]) -> None:
        """Note a new call's arguments now, so that no one decision has to read them all."""
        for named, path in wanted:
            if named is None:
                self._given(None, path, self._calls.allowed)
            elif named == tool:
                self._given(tool, path, self._calls.by_tool[tool])

    def last(self, tool: str, query: Query | None = None) -> Record | None:
        calls = self._calls.by_tool.get(tool)
        if not calls:
            return None
        if query is None:
            return _record(calls[-1], dict.fromkeys(FIELDS))
        return self._records_of(query, calls[-1:])[0]

    def _given(self, tool: str | None, path: Path, calls: list[EventState]) -> list[object]:
        values = self._arguments.setdefault((tool, path), [])
        if len(values) < len(calls):
            inputs = map(_arguments_of, calls[len(values) :])
            if len(path) == 1:
                added = [arguments.get(path[0], _ABSENT) for arguments in inputs]
            else:
                added = [_at(arguments, path) for arguments in inputs]
            self.size_bytes += _size_bytes(added)
            values += added
        return values

    def _records_of(self, query: Query, calls: Sequence[EventState]) -> list[Record]:
        known = self._records.setdefault(query, {})
        records = []
        for call in calls:
            kept = known.get(call)
            if kept is None or kept[0] is not call.ending or kept[1] is not call.result:
                record = _record(call, _shape_of(query.fields))
                kept = known[call] = (call.ending, call.result, record)
                self.size_bytes += _BYTES_A_RECORD + _size_bytes(record)
            records.append(kept[2])
        return records


def _arguments_of(call: EventState) -> dict[str, Any]:
    try:
        arguments: dict[str, Any] = _decode(call.first.input or "")
    except msgspec.DecodeError:
        # It has a number too large for a double.
        return {}
    return arguments


def _want(match: Match, variables: Mapping[str, Any]) -> object:
    return match.value if match.source is None else _at(variables, match.source)


def _narrows(value: object) -> bool:
    """Whether all that equals this value in CEL also equals it in Python."""
    if isinstance(value, str):
        return _NUL not in value
    return isinstance(value, int | float) and abs(value) < 2**53


def _at(value: Any, path: Path) -> object:
    for name in path:
        if not isinstance(value, dict) or name not in value:
            return _ABSENT
        value = value[name]
    return value


def _record(call: EventState, shape: dict[str, Shape]) -> Record:
    header = call.last.header
    record: Record = {}
    for name, inner in shape.items():
        match name:
            case "tool":
                record[name] = cel_value(header.tool, _NUL)
            case "server" | "agent_id":
                record[name] = cel_value(getattr(header, name) or "", _NUL)
            case "side_effect":
                record[name] = header.side_effect
            case "time":
                record[name] = timestamp(header.time)
            case "ok":
                record[name] = call.ending is Ending.SUCCEEDED
            case "input":
                record[name] = _part(call.first.input, inner)
            case "output":
                record[name] = _part(call.output if call.result else None, inner)
    return record


def _part(text: str | None, shape: Shape) -> Any:
    """That part of a text, if it is JSON; else the text."""
    if text is None:
        return None
    try:
        value = _decode(text)
        # How deep the decoder gets depends on the stack, and a verdict must not.
        if text.count("[") + text.count("{") > _DEEPEST_OUTPUT and _too_deep(value):
            value = text
    except (msgspec.DecodeError, RecursionError):
        value = text
    return cel_value(_projected(value, shape), _NUL)


def _too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(_DEEPEST_OUTPUT + 1):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
        ]
        if not level:
            return False
    return True


def _projected(value: Any, shape: Shape) -> Any:
    if shape is None or not isinstance(value, dict):
        return value
    return {name: _projected(value[name], inner) for name, inner in shape.items() if name in value}


@lru_cache(maxsize=4096)
def _shape_of(paths: frozenset[Path]) -> dict[str, Shape]:
    shape: dict[str, Shape] = {}
    for name in sorted({path[0] for path in paths}):
        rest = frozenset(path[1:] for path in paths if path[0] == name)
        shape[name] = None if () in rest else _shape_of(rest)
    return shape


def _size_bytes(value: Any) -> int:
    size, pending = 0, [value]
    for item in pending:
        if type(item) is str:
            size += len(item)
        elif type(item) is dict:
            pending += item.values()
        elif type(item) is list:
            pending += item
    return size + _BYTES_A_VALUE * len(pending)
