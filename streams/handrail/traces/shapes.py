"""Checks parsed JSON against a struct, and says where it does not fit."""

from typing import TypeVar

import msgspec

from handrail.core.wording import clipped
from handrail.traces.graph import TraceError

T = TypeVar("T")


def shaped(value: object, kind: type[T]) -> T:
    try:
        # Not strict, because 64-bit integers are written as numbers or as strings.
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        cause, _, place = str(error).partition(" - at ")
        cause = clipped(cause[0].lower() + cause[1:].replace("`", '"'), 200)
        raise TraceError(f"{place.strip('`$.')}: {cause}" if place else cause) from None
    except UnicodeEncodeError:
        raise TraceError("a key or a number holds half of a surrogate pair") from None
