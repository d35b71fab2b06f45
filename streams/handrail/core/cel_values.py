"""Python's values in the types that the CEL library takes."""

from decimal import Decimal
from typing import Any

from handrail.errors import HandrailError


class ConditionError(HandrailError):
    """An expression that does not compile, or that gave neither true nor false."""


def cel_value(value: Any, nul: str | None = None) -> Any:
    """A JSON value with 64-bit integers, and doubles for every other number.

    The library ends a string at a NUL character, so the rest would slip past a condition unread.
    One is therefore an error, unless `nul` says what to put in its place.
    """
    if isinstance(value, str):
        if "\0" not in value:
            return value
        if nul is None:
            raise ConditionError("cannot read text that holds a NUL character")
        return value.replace("\0", nul)
    if isinstance(value, dict):
        return {cel_value(key, nul): cel_value(child, nul) for key, child in value.items()}
    if isinstance(value, list):
        return [cel_value(child, nul) for child in value]
    if isinstance(value, Decimal) or (isinstance(value, int) and abs(value) >= 2**63):
        return float(Decimal(value))
    return value


def timestamp(time_ms: int) -> object:
    # Imported here, since it is slow to load and few policies read the time.
    from google.protobuf.timestamp_pb2 import Timestamp  # type: ignore[import-untyped,unused-ignore]

    return Timestamp(seconds=time_ms // 1000, nanos=time_ms % 1000 * 1_000_000)
