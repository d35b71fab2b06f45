"""The IDs that the client mints. The word before the dash is stored, and other guards read it."""

import os
import re

CALL = "call"
"""A call that only the code that asked for it may ever run."""
PROPOSAL = "proposal"
"""A call that any guard may pick up, if reviewers approve it."""
ABANDON = "abandon"
"""A `tool_start` that is sent only to make sure that nobody runs the call."""
START = "start"
ORDER = "order"

_MINTED = re.compile("([a-z]+)-[0-9a-f]{24}")


def mint(word: str) -> str:
    return f"{word}-{os.urandom(12).hex()}"


def minted_as(event_id: str) -> str | None:
    match = _MINTED.fullmatch(event_id)
    return match[1] if match else None
