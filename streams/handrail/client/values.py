"""A tool's input and its return value, between Python and the ledger's text.

A string is stored as it is, since it is evidence, and any other value as JSON. A string that is
itself JSON gains one trailing space, so that "42" does not come back from a `reuse` as 42.
"""

import inspect
import json
import typing
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import partial
from types import SimpleNamespace
from typing import Any

import msgspec

from handrail.core.decide_results import UNSTORED_OUTPUT
from handrail.errors import HandrailError
from handrail.ledger.projections import parsed

NOT_KEPT = "[handrail: this result was not kept whole]"
_KEPT_CHARACTERS = (50_000, 2_000, 0)
_SCALARS = frozenset({str, int, float, bool, type(None), Decimal})


class ResultNotKept(HandrailError):
    """The call has run and must not run again, but its result was too large or not JSON."""


def arguments_of(given: Any) -> Any:
    """A caller's input, out of the caller's reach."""
    if given is None:
        return {}
    try:
        return copied(given if type(given) is dict or not isinstance(given, Mapping) else {**given})
    except RecursionError:
        raise HandrailError("the input is circular, or nested too deeply") from None


def keywords(given: dict[str, Any] | str) -> dict[str, Any]:
    """A fresh copy of a valid input, for `function(**keywords)`."""
    fresh: dict[str, Any] = parsed(given) if isinstance(given, str) else copied(given)
    return fresh


def copied(value: Any) -> Any:
    """A copy that shares no container with the original, and keeps every number's type."""
    if isinstance(value, dict):
        return {k: v if type(v) in _SCALARS else copied(v) for k, v in value.items()}
    if isinstance(value, list):
        return [copied(item) for item in value]
    return tuple(map(copied, value)) if isinstance(value, tuple) else value


def output_of(value: object) -> str:
    try:
        if isinstance(value, str):
            value.encode()
            return f"{value} " if _is_json(value) else value
        return _encode(value).decode()
    except Exception:
        # The tool has run, so whatever is wrong with its value, the run must be recorded.
        shown = value if isinstance(value, str) else f"<{type(value).__name__}>"
        return f"{storable(shown)}\n{NOT_KEPT}"


def is_whole(output: str) -> bool:
    return not output.endswith(NOT_KEPT) and output != UNSTORED_OUTPUT


def value_of(output: str, function: Callable[..., Any]) -> Any:
    """The value that an output stands for, in the type that the function says it returns."""
    if not is_whole(output):
        raise ResultNotKept(
            "the call has already run, but its result was over a limit or not JSON, so it "
            "cannot be given again"
        )
    if not _is_json(output):
        return output
    if output.endswith(" "):
        return output[:-1]
    # An annotation that is wrong or cannot be read says nothing, and the tool has already run.
    with suppress(Exception):
        if (kind := _return_type(function)) is not Any:
            return msgspec.json.decode(output, type=kind, dec_hook=_model)
    return json.loads(output)


def shortenings(output: str) -> Iterator[str]:
    """The output, and then ever less of it, for a session that has no room."""
    yield output
    for size in _KEPT_CHARACTERS:
        if size < len(output):
            # Cutting at a space keeps "$84.20" from becoming evidence of "$8".
            yield f"{output[:size].rpartition(' ')[0]}\n{NOT_KEPT}"


def storable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def annotation_of(function: Callable[..., Any], annotation: Any) -> Any:
    """One annotation's type. It is read alone, since another may be imported only for mypy."""
    if annotation is inspect.Signature.empty:
        return Any
    inner = inspect.unwrap(function.func if isinstance(function, partial) else function)
    names = getattr(inner, "__globals__", None) or vars(inspect.getmodule(inner) or typing)
    alone = SimpleNamespace(__annotations__={"return": annotation})
    return typing.get_type_hints(alone, names)["return"]


def _is_json(text: str) -> bool:
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


def _return_type(function: Callable[..., Any]) -> Any:
    return annotation_of(function, inspect.signature(function).return_annotation)


def _plain(model: Any) -> Any:
    return model.model_dump(mode="json")


def _model(kind: Any, value: Any) -> Any:
    if kind is object:
        return value
    # It was stored by its fields' names, not their aliases. Pydantic reads those from 2.11 on.
    named = "by_name" in inspect.signature(kind.model_validate_json).parameters
    return kind.model_validate_json(_encode(value), **({"by_name": True} if named else {}))


# The hooks are for Pydantic's models, which agents' tools often return.
_encode = msgspec.json.Encoder(enc_hook=_plain).encode
