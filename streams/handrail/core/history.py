"""A session's allowed calls, as conditions see them.

Nothing is kept here until a rule asks. From then on each query has its own rows, which are brought
up to date with the calls that have been allowed or have ended since it last asked.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from handrail.core.calls import Calls
from handrail.core.cel_tokens import Path
from handrail.core.cel_values import cel_value, timestamp
from handrail.core.entries import Ending
from handrail.core.history_queries import FIELDS, Query
from handrail.core.lineage import Node

Record = dict[str, Any]

_ANYTHING = object()
"""Stands for a value that cannot be compared here, and so rules no call out."""
_DEEPEST_OUTPUT = 200
_BYTES_A_ROW = 600
_BYTES_A_VALUE = 100


class _Rows:
    """For each call, its record and then its value for each of the query's matches."""

    __slots__ = ("by_call", "changes_seen")

    def __init__(self) -> None:
        self.by_call: dict[Node, tuple[Any, ...]] = {}
        self.changes_seen = 0


class History:
    __slots__ = ("_calls", "_rows", "size_bytes")

    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        self._rows: dict[Query, _Rows] = {}
        self.size_bytes = 0
        """About how much memory the rows take."""

    def select(self, query: Query, variables: Mapping[str, Any]) -> list[Record]:
        """The calls that can matter to a query, oldest first. `variables` describe this call."""
        rows: Iterable[tuple[Any, ...]] = self._rows_for(query).by_call.values()
        for column, match in enumerate(query.matches, 1):
            wanted = match.value if match.source is None else _comparable(variables, match.source)
            if wanted is not _ANYTHING:
                rows = [row for row in rows if row[column] == wanted or row[column] is _ANYTHING]
        return [row[0] for row in rows]

    def last(self, tool: str, query: Query | None = None) -> Record | None:
        call = self._calls.latest.get(tool)
        if call is None:
            return None
        if query is None:
            return _record(call, [(field,) for field in FIELDS])
        rows = self._rows.setdefault(query, _Rows())
        known = rows.by_call.get(call)
        if known is None or known[1:] != (call.ending, call.result):
            known = (_record(call, query.fields), call.ending, call.result)
            rows.by_call = {call: known}
        record: Record = known[0]
        return record

    def _rows_for(self, query: Query) -> _Rows:
        rows = self._rows.get(query)
        if rows is None:
            rows = self._rows[query] = _Rows()
        changes = self._calls.changes
        for call in dict.fromkeys(changes[rows.changes_seen :]):
            if query.tool is None or query.tool == call.first.header.tool:
                record = _record(call, query.fields)
                compared = [_comparable(record, match.field) for match in query.matches]
                rows.by_call[call] = (record, *compared)
                self.size_bytes += _BYTES_A_ROW + _size_bytes(record)
        rows.changes_seen = len(changes)
        return rows


def _record(call: Node, fields: Iterable[Path]) -> Record:
    header = call.last.header
    record: Record = {}
    for name, paths in _by_first_name(fields).items():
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
                record[name] = _part(call.first.input, paths)
            case "output":
                record[name] = _part(call.output if call.result else None, paths)
    return record


_NUL = "\N{REPLACEMENT CHARACTER}"
"""An error here would block every later call of the session, for one odd result."""


def _part(text: str | None, paths: list[Path]) -> Any:
    """What these paths reach in a text, if it is JSON; else the text."""
    if text is None:
        return None
    try:
        value = msgspec.json.decode(text)
        # How deep the decoder gets depends on the stack, and a verdict must not.
        if text.count("[") + text.count("{") > _DEEPEST_OUTPUT and _too_deep(value):
            value = text
    except (msgspec.DecodeError, RecursionError):
        value = text
    return cel_value(_projected(value, paths), _NUL)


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


def _projected(value: Any, paths: list[Path]) -> Any:
    if () in paths or not isinstance(value, dict):
        return value
    wanted = _by_first_name(paths).items()
    return {name: _projected(value[name], rest) for name, rest in wanted if name in value}


def _by_first_name(paths: Iterable[Path]) -> dict[str, list[Path]]:
    grouped: dict[str, list[Path]] = {}
    for path in sorted(paths):
        grouped.setdefault(path[0], []).append(path[1:])
    return grouped


def _comparable(record: Any, path: Path) -> Any:
    """A value that is equal to another in Python whenever the two are equal in CEL."""
    for name in path:
        if not isinstance(record, dict) or name not in record:
            return _ANYTHING
        record = record[name]
    if record is None or isinstance(record, str):
        return record
    return float(record) if isinstance(record, int | float) else _ANYTHING


def _size_bytes(value: Any) -> int:
    if isinstance(value, dict | list):
        children = value.values() if isinstance(value, dict) else value
        return _BYTES_A_VALUE + sum(map(_size_bytes, children))
    return _BYTES_A_VALUE + (len(value) if isinstance(value, str) else 0)
