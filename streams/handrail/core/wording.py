"""How users' text is quoted in messages, which are stored and so must stay small."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from json.encoder import encode_basestring


def clipped(text: str, characters: int) -> str:
    short = text if len(text) <= characters else text[: characters - 1] + "…"
    # A lone surrogate cannot be written as UTF-8.
    return short if short.isascii() else short.encode(errors="replace").decode()


def quoted(text: str, characters: int = 130) -> str:
    return encode_basestring(clipped(text, characters))


def policy_key(*names: str) -> str:
    """A key's place in the policy, as TOML writes it."""
    return ".".join(n if re.fullmatch(r"[A-Za-z0-9_-]{1,80}", n) else quoted(n) for n in names)


def moment(time_ms: int) -> str:
    at = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=time_ms)
    return at.strftime("%Y-%m-%dT%H:%M:%SZ")


def duration(milliseconds: int) -> str:
    for unit, size in (("hour", 3_600_000), ("minute", 60_000), ("second", 1_000)):
        if milliseconds % size == 0:
            return f"{milliseconds // size} {unit}{'' if milliseconds == size else 's'}"
    return f"{milliseconds / 1000} seconds"


def closest(word: str, choices: Iterable[str], cutoff: float = 0.7) -> str | None:
    """The choice that `word` is probably a misspelling of."""
    plain = {choice.lower().replace("_", ""): choice for choice in choices}
    matches = get_close_matches(word[:64].lower().replace("_", ""), plain, n=1, cutoff=cutoff)
    return plain[matches[0]] if matches else None
