"""Cuts text into the sentences that the local model reads, keeping their offsets."""

import re
from collections.abc import Iterator

MAX_SENTENCE_CHARACTERS = 500
"""A longer run is cut, so that no part of a text can fall off the end of the model's window."""

_ABBREVIATIONS = frozenset(
    """mr mrs ms dr prof st mt sr jr gen gov sen rep rev lt col sgt capt inc ltd co corp vs no fig
    approx al jan feb aug sept sep oct nov dec""".split()  # noqa: SIM905
)
_BOUNDARY = re.compile(r"""[.!?]["'”’)\]]{0,2}(?=\s)|[\n。！？]""")
_LAST_WORD = re.compile(r"(?<![\w'’])[^\W\d_]+$")
_NEXT_LETTER = re.compile(r"[ \t]{0,8}(.)")
_CONTENT = re.compile(r"(?:\s*(?:[-*•>]|#{1,6}|\d{1,3}[.)])\s)?\s*")
_LIST_NUMBER = re.compile(r"\s*\d{1,3}")


def sentences(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each sentence or line, less its bullet or list number."""
    start = 0
    for boundary in _BOUNDARY.finditer(text):
        if _ends_sentence(text, start, boundary):
            yield from _pieces(text, start, boundary.end())
            start = boundary.end()
    yield from _pieces(text, start, len(text))


def _ends_sentence(text: str, start: int, boundary: re.Match[str]) -> bool:
    stop = boundary.start()
    following = _NEXT_LETTER.match(text, boundary.end())
    goes_on = following is not None and following[1].islower()
    if boundary[0] == "\n":
        return not goes_on or text[stop - 1 : stop] in ".!?:\n"
    if boundary[0] != ".":
        return not goes_on
    if stop - start < 12 and _LIST_NUMBER.fullmatch(text, start, stop):
        return False
    word = _LAST_WORD.search(text, max(start, stop - 8), stop)
    return word is None or not (len(word[0]) == 1 or word[0].lower() in _ABBREVIATIONS)


def _pieces(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    end = start + len(text[start:end].rstrip())
    while start < end:
        if marker := _CONTENT.match(text, start, end):
            start = marker.end()
        stop = end if end - start <= MAX_SENTENCE_CHARACTERS else _last_pause(text, start)
        if any(character.isalnum() for character in text[start:stop]):
            yield start, stop
        start = stop


def _last_pause(text: str, start: int) -> int:
    limit = start + MAX_SENTENCE_CHARACTERS
    for pause in ("; ", ", ", " "):
        found = text.rfind(pause, start + MAX_SENTENCE_CHARACTERS // 2, limit)
        if found != -1:
            return found + len(pause) - 1
    return limit
