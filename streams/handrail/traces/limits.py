"""The limits of trace import."""

from handrail.core.limits import Limits

FILE_BYTES = 64 * 2**20
LEVELS = 64
JSON_MARKS = 5_000_000
"""Commas and opening brackets. Parsed, a value takes up to 60 times the memory of its text."""
ITEMS = 250_000
"""Lines of JSON Lines, or items of the outermost array."""
NODES = 10_000

SESSION = Limits(
    text_characters=2**32,
    stages=2**32,
    entries=2**32,
    session_characters=2**40,
    json_depth=2 * LEVELS,
    json_values=2**32,
)
"""A trace is bounded by the limits above, so a live session's are lifted."""


def too_deep(value: object) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(LEVELS):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, (dict, list))
        ]
        if not level:
            return False
    return True
