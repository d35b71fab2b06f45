"""The arguments that a tool will really get, which are the ones to judge, show and sign.

A model may leave out an argument that has a default, or write "500" for 500. A rule that read only
what the model wrote would pass a call that then runs on something else.

A default of None is left out, so that `has(input.x)` stays false for an argument nobody gave.
"""

import dataclasses
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from functools import partial
from pathlib import PurePath
from typing import Any

import msgspec

from handrail.client.json_schema import Schema, WrongArguments
from handrail.client.values import annotation_of


def schemas_of(function: Callable[..., Any]) -> dict[str, Schema]:
    """A JSON Schema for each parameter whose annotation has one."""
    schemas: dict[str, Schema] = {}
    for name, parameter in _parameters(function):
        # An annotation may be prose, a class with no schema, or a name that only mypy imports.
        with suppress(Exception):
            kind = annotation_of(function, parameter.annotation)
            try:
                schemas[name] = msgspec.json.schema(kind)
            except TypeError:
                schemas[name] = sys.modules["pydantic"].TypeAdapter(kind).json_schema()
    return schemas


def defaults_of(function: Callable[..., Any]) -> dict[str, Any]:
    """The defaults that JSON can carry. What a partial has bound is the host's, and no default."""
    bound = function.keywords if isinstance(function, partial) else {}
    defaults = {}
    for name, parameter in _parameters(function):
        default = parameter.default
        if hasattr(default, "is_required"):  # Pydantic's Field(...).
            default = default.default
        if name not in bound and default is not parameter.empty:
            defaults[name] = default
    return json_arguments(defaults, given=())


def json_arguments(values: Mapping[str, Any], given: Any) -> dict[str, Any]:
    """Validated arguments as JSON's values. Those not in `given` are defaults."""
    found = {}
    for name, value in values.items():
        if name in given:
            found[name] = _json_value(value)
        elif value is not None and not hasattr(value, "get_secret_value"):
            with suppress(WrongArguments):
                found[name] = _json_value(value)
    return found


def model_arguments(model: Any) -> dict[str, Any]:
    """A Pydantic model's own values, under the names that its schema shows."""
    extra = getattr(model, "__pydantic_extra__", None) or {}
    given = getattr(model, "__pydantic_fields_set__", None)
    values = json_arguments(
        {**vars(model), **extra}, model.__fields_set__ if given is None else given
    )
    return {schema_name(type(model), name): value for name, value in values.items()}


def schema_name(model_type: Any, name: str) -> str:
    fields = getattr(model_type, "model_fields", None)
    field = (getattr(model_type, "__fields__", {}) if fields is None else fields).get(name)
    aliases = (getattr(field, "validation_alias", None), getattr(field, "alias", None))
    return next((alias for alias in aliases if isinstance(alias, str)), name)


def mistakes_in(error: Exception) -> str:
    """Pydantic's own text quotes the whole input, which may hold more than the model wrote."""
    listed: Callable[[], list[Any]] | None = getattr(error, "errors", None)
    if listed is None:
        return str(error)
    return "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in listed())


def _json_value(value: Any) -> Any:
    if isinstance(value, Enum):
        return _json_value(value.value)
    if isinstance(value, float | Decimal) and not Decimal(value).is_finite():
        raise WrongArguments(f"{value} is not a number that JSON can carry")
    if value is None or isinstance(value, str | int | float | Decimal):
        return value
    if isinstance(value, Mapping):
        return {str(_json_value(key)): _json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_json_value, value))
    if isinstance(value, set | frozenset):
        return sorted(map(_json_value, value), key=repr)
    if isinstance(value, PurePath):
        return str(value)
    if hasattr(value, "get_secret_value"):
        return _json_value(value.get_secret_value())
    if hasattr(type(value), "__pydantic_fields_set__") or hasattr(type(value), "__fields_set__"):
        is_root = getattr(value, "__pydantic_root_model__", False)
        return _json_value(value.root) if is_root else model_arguments(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return json_arguments(fields, given=())
    pydantic = sys.modules.get("pydantic_core")
    with suppress(TypeError, ValueError):
        if not isinstance(value, Iterator):
            return pydantic.to_jsonable_python(value) if pydantic else msgspec.to_builtins(value)
    raise WrongArguments(f"a {type(value).__name__} cannot be shown to the policy as JSON")


def _parameters(function: Callable[..., Any]) -> Iterator[tuple[str, inspect.Parameter]]:
    with suppress(ValueError):  # Some built-in functions have no signature.
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                yield name, parameter
