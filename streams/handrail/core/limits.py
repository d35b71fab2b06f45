"""Every limit on events and sessions. Together they bound the size of each record."""

from collections.abc import Iterable
from typing import Annotated, TypeVar

from msgspec import Meta, Struct
from msgspec.json import encode

T = TypeVar("T")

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

# In JSON one character can take six bytes, so lists are also limited in bytes. Each limit on IDs
# leaves room for a full list of the longest IDs in ASCII.
PARENTS_BYTES = 132_000
"""For an event's parents together with its claims' IDs, and for the links of an entry."""
RECOVERY_IDS_BYTES = 27_000
FINDINGS_BYTES = 50_000
# A link's hash and lengths; and an entry's header, message, names, token IDs and Kafka's framing.
_LINK_BYTES = 72
_OTHER_BYTES = 40_000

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
        """The largest record that a worker can write under these limits, policy text aside."""
        # A freeze entry holds the text and the last verified text at four bytes a character, and
        # the claims as JSON at six. A decision in JSON holds two texts at six.
        texts = 14 * self.text_characters
        # Named parents are stored as they came, and as links.
        parents = 2 * PARENTS_BYTES + _LINK_BYTES * (PARENTS + 1)
        # In the analyser's answer, the judge's, and the outcome.
        findings = 3 * FINDINGS_BYTES
        recovery = 6 * GUARDRAIL_CHARACTERS + 2 * RECOVERY_IDS_BYTES
        return texts + parents + findings + recovery + _OTHER_BYTES


def json_bytes(items: Iterable[object]) -> int:
    return len(encode(tuple(items)))


def first_within(items: Iterable[T], limit_bytes: int) -> tuple[T, ...]:
    """The longest start of `items` that takes no more than this as a JSON array."""
    kept, size_bytes = [], 1
    for item in items:
        size_bytes += len(encode(item)) + 1
        if size_bytes > limit_bytes:
            break
        kept.append(item)
    return tuple(kept)
