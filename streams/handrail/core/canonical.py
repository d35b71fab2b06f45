"""The one written form of a tool's input, so that equal inputs have equal digests.

It is JSON with no white space, keys in code point order, strings escaped as in RFC 8785, and each
number as an exact decimal with no exponent and no needless zero. So `1` equals `1.0`, and integers
past 2**53 stay distinct.
"""

import json
from collections.abc import Iterator, Mapping
from decimal import Decimal
from json.encoder import encode_basestring
from typing import Any, NoReturn

from handrail.core.limits import NUMBER_DIGITS, Limits
from handrail.errors import HandrailError

Scalar = str | int | Decimal | bool | None

_LARGEST_INTEGER = 10**NUMBER_DIGITS


class AmbiguousJson(HandrailError):
    """A value that JSON cannot carry, or that two readers could take differently."""


class OverLimit(HandrailError):
    """A value past one of the policy's limits."""


def load_exact(text: str) -> Any:
    """Parse JSON, keeping fractions exact and refusing repeated keys."""
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError:
        raise
    except (ValueError, ArithmeticError):
        raise AmbiguousJson(_TOO_LONG) from None


def canonical(value: object, limits: Limits) -> str:
    parts: list[str] = []
    _write(value, parts, limits, 1, [limits.json_values])
    return "".join(parts)


def plain_number(number: int | Decimal) -> str:
    if isinstance(number, int):
        if abs(number) >= _LARGEST_INTEGER:
            raise AmbiguousJson(_TOO_LONG)
        return int.__repr__(number)
    if not number.is_finite():
        _refuse_constant(str(number))
    if not number:
        return "0"
    if not -NUMBER_DIGITS < number.adjusted() < NUMBER_DIGITS:
        raise AmbiguousJson(_TOO_LONG)
    text = format(number, "f")
    if "." in text:
        text = text.rstrip("0").rstrip(".")
    if len(text.lstrip("-0.").replace(".", "")) > NUMBER_DIGITS:
        raise AmbiguousJson(_TOO_LONG)
    return text


def too_deep(limits: Limits) -> OverLimit:
    return OverLimit(f"the JSON is more than {limits.json_depth} levels deep (limits.json_depth)")


def argument(arguments: Mapping[str, Any], path: str) -> Any:
    """The value at a name or a dotted path. Raises KeyError if there is none."""
    found = [arguments[path]] if path in arguments else []
    if "." in path:
        value: Any = arguments
        for name in path.split("."):
            if not isinstance(value, dict) or name not in value:
                break
            value = value[name]
        else:
            found.append(value)
    # With both {"a.b": 1} and {"a": {"b": 2}}, a rule could check one and the tool use the other.
    if len(found) != 1:
        raise KeyError(path)
    return found[0]


def scalars(value: Any) -> Iterator[Scalar]:
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from scalars(child)
    else:
        yield value


def _write(value: object, parts: list[str], limits: Limits, depth: int, room: list[int]) -> None:
    room[0] -= 1
    if room[0] < 0:
        raise OverLimit(
            f"the JSON has more than {limits.json_values:,} values (limits.json_values)"
        )
    if isinstance(value, str):
        parts.append(encode_basestring(value))
    elif isinstance(value, dict):
        if depth > limits.json_depth:
            raise too_deep(limits)
        for key in value:
            if not isinstance(key, str):
                raise AmbiguousJson(f"a JSON key must be text, not {type(key).__name__}")
        opening = "{"
        for key in sorted(value):
            parts.append(f"{opening}{encode_basestring(key)}:")
            _write(value[key], parts, limits, depth + 1, room)
            opening = ","
        parts.append("}" if value else "{}")
    elif value is None or value is True or value is False:
        parts.append("null" if value is None else "true" if value else "false")
    elif isinstance(value, (int, Decimal)):
        parts.append(plain_number(value))
    elif isinstance(value, float):
        parts.append(plain_number(Decimal(float.__repr__(value))))
    elif isinstance(value, (list, tuple)):
        if depth > limits.json_depth:
            raise too_deep(limits)
        opening = "["
        for item in value:
            parts.append(opening)
            _write(item, parts, limits, depth + 1, room)
            opening = ","
        parts.append("]" if value else "[]")
    else:
        raise AmbiguousJson(f"JSON cannot carry a {type(value).__name__}")


def _refuse_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table = dict(pairs)
    if len(table) < len(pairs):
        seen = set()
        for key, _ in pairs:
            if key in seen:
                raise AmbiguousJson(f"the key {json.dumps(key[:60])} appears twice in one object")
            seen.add(key)
    return table


def _refuse_constant(name: str) -> NoReturn:
    raise AmbiguousJson(f"{name} is not a JSON number")


_TOO_LONG = f"a number has more than {NUMBER_DIGITS} digits"
_DECODER = json.JSONDecoder(
    parse_float=Decimal, parse_constant=_refuse_constant, object_pairs_hook=_refuse_repeats
)
