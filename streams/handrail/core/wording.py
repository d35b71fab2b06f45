"""How users' text is quoted in messages, which are stored and so must stay small."""

from collections.abc import Iterable
from difflib import get_close_matches
from json.encoder import encode_basestring


def clipped(text: str, characters: int) -> str:
    short = text if len(text) <= characters else text[: characters - 1] + "…"
    # A lone surrogate cannot be written as UTF-8.
    return short if short.isascii() else short.encode(errors="replace").decode()


def quoted(text: str, characters: int = 130) -> str:
    return encode_basestring(clipped(text, characters))


def closest(word: str, choices: Iterable[str], cutoff: float = 0.7) -> str | None:
    """The choice that `word` is probably a misspelling of."""
    plain = {choice.lower().replace("_", ""): choice for choice in choices}
    matches = get_close_matches(word[:64].lower().replace("_", ""), plain, n=1, cutoff=cutoff)
    return plain[matches[0]] if matches else None
