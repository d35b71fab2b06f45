"""Every limit on events and sessions. Together they bound the size of each record."""

from typing import Annotated

from msgspec import Meta, Struct

ID_CHARACTERS = 128
NAME_CHARACTERS = 200
GUARDRAIL_CHARACTERS = 20_000
TOKEN_CHARACTERS = 65_536
POLICY_CHARACTERS = 100_000
NUMBER_DIGITS = 400
PARENTS = 1_000
FINDINGS = 20
MESSAGE_CHARACTERS = 1_000
QUOTE_CHARACTERS = 300
CONTAMINATED_IDS = 200

Count = Annotated[int, Meta(ge=1, le=2**40)]


class Limits(Struct, frozen=True):
    """The policy's `[limits]` table."""

    text_characters: Count = 500_000
    stages: Count = 1_000
    entries: Count = 10_000
    session_characters: Count = 10_000_000
    # Reading JSON recurses, so the depth must stay well inside the interpreter's stack.
    json_depth: Annotated[int, Meta(ge=1, le=200)] = 64
    json_values: Count = 100_000

    @property
    def message_bytes(self) -> int:
        """The size of the largest record that a worker can write under these limits."""
        # A freeze entry holds the text and the last verified text at four bytes a character, and
        # the claims as JSON at six. A decision in JSON holds two texts at six.
        texts = 14 * self.text_characters
        # An event that names no parents follows every leaf, and so may link to every entry.
        links = (4 * ID_CHARACTERS + 72) * max(self.entries, PARENTS)
        return texts + links + 2**21
