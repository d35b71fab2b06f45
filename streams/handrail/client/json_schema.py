"""Applying a JSON Schema's defaults and types to a tool's input, as its server would."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import Any

from handrail.client.values import copied
from handrail.core.wording import quoted
from handrail.errors import HandrailError
from handrail.ledger.projections import parsed

Schema = Mapping[str, Any]

_MOST_ALTERNATIVES = 200
_BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0"), False),
}
_PYTHON_TYPES: dict[str, type | tuple[type, ...]] = {
    "array": (list, tuple),
    "boolean": bool,
    "integer": (int, float, Decimal),
    "null": type(None),
    "number": (int, float, Decimal),
    "object": dict,
    "string": str,
}


class WrongArguments(HandrailError):
    """Arguments that do not fit their tool."""


def fitted(value: Any, schema: Schema, name: str = "input", *, strict: bool = True) -> Any:
    """A copy of the value with a JSON Schema's defaults, and with text turned to its declared type.

    Unless it is `strict`, only text that cannot be turned is refused.
    """
    try:
        return _SchemaFitter(schema, strict).fit(value, schema, name)
    except RecursionError:
        raise WrongArguments("the input is nested too deeply") from None


class _SchemaFitter:
    """Reads only what changes a value: types and defaults. The rest is the tool's to validate."""

    def __init__(self, root: Schema, strict: bool) -> None:
        self._root, self._strict = root, strict

    def fit(self, value: Any, schema: Any, name: str) -> Any:
        options = self._alternatives(schema)
        for candidate in _readings(value):
            fitting = [option for option in options if _fits(candidate, option)]
            if isinstance(candidate, dict) and len(fitting) > 1:
                fitting = [option for option in fitting if _selects(candidate, option)] or fitting
                fitting.sort(key=partial(_unnamed_keys, candidate))
            if fitting:
                return self._fit_members(candidate, fitting[0], name)
        if not self._strict and not isinstance(value, str):
            return copied(value)
        wanted = " or ".join(dict.fromkeys(kind for each in options for kind in _types(each)))
        raise WrongArguments(f"{quoted(name)} must be of the type {wanted}")

    def _fit_members(self, value: Any, schema: Schema, name: str) -> Any:
        if isinstance(value, list | tuple):
            leading = _of_type(schema.get("prefixItems"), list)
            items = [*leading, *[schema.get("items")] * len(value)]
            fitted = [self.fit(item, kind, name) for item, kind in zip(value, items, strict=False)]
            return tuple(fitted) if isinstance(value, tuple) else fitted
        if not isinstance(value, dict):
            return value
        properties, others = (
            _of_type(schema.get("properties"), dict),
            schema.get("additionalProperties"),
        )
        found = {
            key: self.fit(item, properties.get(key, others), key) for key, item in value.items()
        }
        for key, member in properties.items():
            if key not in found:
                defaults = (option.get("default") for option in self._alternatives(member))
                if (default := next(defaults, None)) is not None:
                    # One that its own type refuses, such as "" for a number, stands for nothing.
                    with suppress(WrongArguments):
                        found[key] = self.fit(default, member, key)
        for key in _of_type(schema.get("required"), list) if self._strict else ():
            if isinstance(key, str) and key not in found:
                raise WrongArguments(f"{quoted(key)} is missing")
        return found

    def _alternatives(self, schema: Any) -> list[Schema]:
        """The schema as a choice of plain ones, with `$ref` and `allOf` merged into each."""
        plain: list[Schema] = []
        waiting = [dict(_of_type(schema, dict))]
        for _ in range(_MOST_ALTERNATIVES):
            if not waiting:
                return plain
            option = waiting.pop(0)
            if "$ref" in option:
                waiting.insert(0, _merged(self._referred(option.pop("$ref")), option))
            elif parts := _of_type(option.pop("allOf", None), list):
                waiting.insert(0, _merged(parts[0], option | {"allOf": parts[1:]}))
            elif choices := _of_type(option.pop("anyOf", None) or option.pop("oneOf", None), list):
                waiting[:0] = [_merged(choice, option) for choice in choices]
            else:
                plain.append(option)
        # The schema refers to itself, or has more choices than are worth reading.
        return [*plain, {}]

    def _referred(self, reference: Any) -> Any:
        target: Any = self._root
        for part in str(reference).split("/")[1:]:
            target = _of_type(target, dict).get(part.replace("~1", "/").replace("~0", "~"))
        return target


def _readings(value: Any) -> Iterator[Any]:
    """The value, and then what lenient validators would turn it into."""
    yield value
    if isinstance(value, str):
        with suppress(ValueError, ArithmeticError):
            reading = parsed(value)
            json.dumps(reading, allow_nan=False, default=str)
            yield reading
    if isinstance(value, str | int | float) and str(value).strip().lower() in _BOOLEANS:
        yield _BOOLEANS[str(value).strip().lower()]


def _types(schema: Schema) -> list[str]:
    if schema.get("format") == "decimal":
        return ["number"]
    declared = schema.get("type")
    if declared is None and isinstance(schema.get("enum"), list):
        return [kind for kind in _PYTHON_TYPES if any(_is(each, kind) for each in schema["enum"])]
    listed = declared if isinstance(declared, list) else [declared]
    if declared is not None and schema.get("nullable") is True:
        listed = [*listed, "null"]
    return [kind for kind in listed if isinstance(kind, str) and kind in _PYTHON_TYPES]


def _is(value: Any, kind: str) -> bool:
    return isinstance(value, _PYTHON_TYPES[kind]) and isinstance(value, bool) == (kind == "boolean")


def _fits(value: Any, schema: Schema) -> bool:
    kinds = _types(schema)
    return not kinds or any(_is(value, kind) for kind in kinds)


def _selects(value: dict[str, Any], schema: Schema) -> bool:
    """Whether an object has the required members and the tags of one member of a union."""
    properties = _of_type(schema.get("properties"), dict)
    for key, item in value.items():
        member = _of_type(properties.get(key), dict)
        allowed = [member["const"]] if "const" in member else _of_type(member.get("enum"), list)
        if allowed and item not in allowed:
            return False
    return all(str(key) in value for key in _of_type(schema.get("required"), list))


def _unnamed_keys(value: dict[str, Any], schema: Schema) -> int:
    """Of a union's members, Pydantic takes the one that names most of an object's keys."""
    return len(value.keys() - _of_type(schema.get("properties"), dict).keys())


def _merged(inner: Any, outer: Schema) -> dict[str, Any]:
    inner = _of_type(inner, dict)
    merged = {**inner, **outer}
    merged["properties"] = _of_type(inner.get("properties"), dict) | _of_type(
        outer.get("properties"), dict
    )
    for key in ("required", "allOf"):
        merged[key] = _of_type(inner.get(key), list) + _of_type(outer.get(key), list)
    return merged


def _of_type(value: Any, kind: type) -> Any:
    """A server's schema may be malformed. A part that is says nothing."""
    return value if isinstance(value, kind) else kind()
