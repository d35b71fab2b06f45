"""A call's arguments as its tool will get them.

A server fills in defaults and converts types after the call has left the proxy: pydantic runs
`"500"` as 500 and `"yes"` as true, and the Python SDK parses a list that comes as a string. A rule
that read the arguments as they were sent would judge another call than the one that runs. So the
proxy does this work first, by the tool's input schema, and sends the server the outcome, in which
there is nothing left to fill in or convert.

This is not validation. Ranges, patterns and required arguments are the server's to check.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any
from urllib.parse import unquote

from handrail.core.wording import quoted
from handrail.errors import HandrailError
from handrail.integrations.mcp.messages import Message, Rejection, folded, read_json, table_in

ArgumentPath = tuple[str, ...]

# Unions within unions multiply, and a schema may refer to itself.
_STEPS = 1_000_000
_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,2})?", re.ASCII)
_NUMBER_CHARACTERS = 100
_BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "off", "0"), False
)
_TYPE_WORDS = {
    "null": "null",
    "object": "an object",
    "array": "an array",
    "integer": "an integer",
    "number": "a number",
    "boolean": "true or false",
    "string": "a string",
}
"""In the order in which conversions are tried."""


class ArgumentMismatch(HandrailError):
    """Servers differ in what they would make of this argument."""


class _SchemaTooInvolved(Exception):
    pass


def as_received(schema: Message, arguments: Message) -> Message:
    """Raises ArgumentMismatch. The schema's fractions must be Decimals."""
    try:
        return dict(_SchemaWalk(schema).fitted(schema, arguments, (), converting=True))
    except (_SchemaTooInvolved, RecursionError):
        raise ArgumentMismatch("the tool's input schema is too involved to apply") from None


def mirrored_in_headers(schema: Message, arguments: Any) -> Iterator[tuple[str, str]]:
    """The name and value of each `Mcp-Param-*` header that the schema asks for."""
    for name, part in table_in(schema, "properties").items():
        if isinstance(part, dict) and isinstance(arguments, dict) and name in arguments:
            value, header = arguments[name], part.get("x-mcp-header")
            if isinstance(header, str) and isinstance(value, str | int):
                yield header, str(value).lower() if isinstance(value, bool) else str(value)
            yield from mirrored_in_headers(part, value)


class _SchemaWalk:
    def __init__(self, root: Message) -> None:
        self._root, self._steps_left = root, _STEPS

    def fitted(self, schema: Any, value: Any, path: ArgumentPath, *, converting: bool) -> Any:
        self._steps_left -= 1
        if self._steps_left < 0:
            raise _SchemaTooInvolved
        if not isinstance(schema, dict):
            return value
        types = _types_of(schema)
        if converting and len(path) == 1:
            value = self._parsed_if_json(schema, value)
        if types and not any(_is_of(kind, value) for kind in types):
            value = _converted(value, types if converting else [], path, types)
        if isinstance(value, dict):
            value = self._object(schema, value, path, converting)
        elif isinstance(value, list):
            value = self._array(schema, value, path, converting)
        for part in (self._target_of(schema), *_list_in(schema, "allOf")):
            if part is not None:
                value = self.fitted(part, value, path, converting=converting)
        for keyword in ("anyOf", "oneOf"):
            if branches := _list_in(schema, keyword):
                value = self._union(branches, value, path, converting)
        return value

    def _object(
        self, schema: Message, given: Message, path: ArgumentPath, converting: bool
    ) -> Message:
        declared, others = table_in(schema, "properties"), schema.get("additionalProperties")
        spellings = {folded(name): name for name in declared}
        fitted = {}
        for name, value in given.items():
            place = (*path, name)
            if name in declared:
                try:
                    fitted[name] = self.fitted(declared[name], value, place, converting=converting)
                except ArgumentMismatch:
                    # Models write null for "not given", and so some servers read it.
                    if value is not None or name in _list_in(schema, "required"):
                        raise
            elif meant := spellings.get(folded(name)):
                raise ArgumentMismatch(f"{_named(place)} must be spelled {quoted(meant)}")
            elif "patternProperties" in schema:
                fitted[name] = value
            elif others is False:
                raise ArgumentMismatch(f"the tool has no argument {_named(place)}")
            else:
                fitted[name] = self.fitted(others, value, place, converting=converting)
        for name, part in declared.items():
            if name not in fitted and (default := self._default_of(part)) is not None:
                # A default that its own schema refuses is only a placeholder.
                with suppress(ArgumentMismatch):
                    fitted[name] = self.fitted(part, default, (*path, name), converting=True)
        return fitted

    def _array(
        self, schema: Message, given: list[Any], path: ArgumentPath, converting: bool
    ) -> list[Any]:
        first = _list_in(schema, "prefixItems") or _list_in(schema, "items")
        parts = (first[n] if n < len(first) else schema.get("items") for n in range(len(given)))
        return [
            self.fitted(part, item, (*path, str(index)), converting=converting)
            for index, (part, item) in enumerate(zip(parts, given, strict=True))
        ]

    def _union(self, branches: list[Any], value: Any, path: ArgumentPath, converting: bool) -> Any:
        """As pydantic chooses: an exact fit before a conversion, and the fullest object first."""
        ranked = sorted(branches, key=lambda branch: self._fit_of(branch, value), reverse=True)
        best = self._fit_of(ranked[0], value)[0]
        ranked = [branch for branch in ranked if self._fit_of(branch, value)[0] == best]
        mismatches = []
        for converts in (False, True) if converting else (False,):
            for branch in ranked:
                try:
                    return self.fitted(branch, value, path, converting=converts)
                except ArgumentMismatch as mismatch:
                    mismatches.append(mismatch)
        raise mismatches[-len(ranked)]

    def _fit_of(self, branch: Any, value: Any) -> tuple[bool, int]:
        """Whether an object could be of this branch, and how many of its keys the branch names."""
        branch = self._resolved(branch)
        if not isinstance(value, dict):
            return True, 0
        declared = table_in(branch, "properties")
        choices = {name: _choices_of(self._resolved(part)) for name, part in declared.items()}
        tagged = all(value[n] in each for n, each in choices.items() if each and n in value)
        whole = all(name in value for name in _list_in(branch, "required") if type(name) is str)
        types = _types_of(branch)
        possible = tagged and whole and (not types or "object" in types)
        return possible, len(declared.keys() & value.keys())

    def _parsed_if_json(self, schema: Message, value: Any) -> Any:
        """The Python SDK parses such a string even for a parameter that could take it as text."""
        if isinstance(value, str) and value.lstrip()[:1] in ("[", "{"):
            branches = _list_in(schema, "anyOf") or _list_in(schema, "oneOf") or [schema]
            with suppress(Rejection):
                for types in (_types_of(self._resolved(branch)) for branch in branches):
                    if not types or ("array" if value.lstrip()[0] == "[" else "object") in types:
                        return read_json(value.encode())
        return value

    def _default_of(self, schema: Any) -> Any:
        if isinstance(schema, dict) and "default" in schema:
            return schema["default"]
        return self._resolved(schema).get("default")

    def _resolved(self, schema: Any) -> Message:
        if not isinstance(schema, dict):
            return {}
        target = self._target_of(schema)
        return schema if target is None else self._resolved(target) | schema

    def _target_of(self, schema: Message) -> Any:
        """What `$ref` points to. Nothing outside the schema is ever fetched."""
        reference = schema.get("$ref")
        if not isinstance(reference, str):
            return None
        start, *steps = unquote(reference).split("/")
        found: Any = self._root if start == "#" else None
        for step in steps:
            if isinstance(found, list):
                found = {str(index): item for index, item in enumerate(found)}
            name = step.replace("~1", "/").replace("~0", "~")
            found = found.get(name) if isinstance(found, dict) else None
        return found


def _types_of(schema: Message) -> list[str]:
    named = _list_in(schema, "type") or [schema.get("type")]
    if schema.get("nullable") is True and "type" in schema:
        named = [*named, "null"]
    choices = () if "type" in schema else _choices_of(schema)
    return [k for k in _TYPE_WORDS if k in named or any(_is_of(k, each) for each in choices)]


def _choices_of(schema: Message) -> list[Any]:
    return [schema["const"]] if "const" in schema else _list_in(schema, "enum")


def _is_of(kind: str, value: Any) -> bool:
    match value:
        case None:
            return kind == "null"
        case bool():
            return kind == "boolean"
        case int():
            return kind in ("integer", "number")
        case Decimal():
            return kind == "number"
        case str():
            return kind == "string"
        case list():
            return kind == "array"
    return kind == "object" and isinstance(value, dict)


def _converted(value: Any, tried: list[str], path: ArgumentPath, types: list[str]) -> Any:
    for kind in tried:
        with suppress(ValueError, KeyError, Rejection):
            if _is_of(kind, converted := _as_type(kind, value)):
                return converted
    wanted = " or ".join(_TYPE_WORDS[kind] for kind in types)
    raise ArgumentMismatch(f"{_named(path)} must be {wanted}")


def _as_type(kind: str, value: Any) -> Any:
    match kind, value:
        case "null" | "object" | "array", str():
            return read_json(value.encode())
        case "integer" | "number", bool():
            return int(value)
        case "integer" | "number", str() | Decimal():
            text = str(value).strip()
            if len(text) <= _NUMBER_CHARACTERS and _NUMBER.fullmatch(text):
                number = Decimal(text)
                return int(number) if number == number.to_integral_value() else number
        case "boolean", str():
            return _BOOLEANS[value.lower()]
        case "boolean", int() | Decimal() if value in (0, 1):
            return bool(value)
        case "string", int() | Decimal() if not isinstance(value, bool):
            return str(value)
    raise ValueError(kind)


def _list_in(schema: Message, keyword: str) -> list[Any]:
    found = schema.get(keyword)
    return found if isinstance(found, list) else []


def _named(path: ArgumentPath) -> str:
    return quoted(".".join(path)) if path else "the arguments"
