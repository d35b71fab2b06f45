"""Agents' text, made safe to show to a person."""

import re
import unicodedata

_SUSPECT = re.compile(r"[^ -~]")
# Controls, format characters (bidirectional and zero-width ones among them), halves of surrogate
# pairs, and line and paragraph separators.
_HIDDEN = frozenset({"Cc", "Cf", "Cs", "Zl", "Zp"})


def printable(text: str, *, lines: bool = False) -> str:
    """The text with an escape for each character that could hide, move or recolour others.

    With `lines`, line feeds and tabs are kept.
    """

    def shown(match: re.Match[str]) -> str:
        character = match[0]
        if (lines and character in "\n\t") or unicodedata.category(character) not in _HIDDEN:
            return character
        return character.encode("unicode_escape").decode()

    return _SUSPECT.sub(shown, text)
