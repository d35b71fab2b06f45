"""The root of Handrail's errors."""


class HandrailError(Exception):
    """Something a user can act on. The message says what happened, where, and what to do."""
