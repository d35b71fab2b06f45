"""Cuts text into sentences and lines, keeping their offsets."""

import re
from collections.abc import Iterator

MAX_SENTENCE_CHARACTERS = 500
"""A longer run is cut, so that the cost of a sentence is bounded and it fits a model's window."""

_ABBREVIATIONS = frozenset(
    """mr mrs ms dr prof st mt sr jr gen gov sen rep rev lt col sgt capt inc ltd co corp vs no fig
    approx al ca nr jan feb mar apr jun jul aug sept sep oct nov dec""".split()  # noqa: SIM905
)
_BOUNDARY = re.compile(r"""[.!?\n。！？](?:(?<=[.!?])["'”’)\]*_]{0,3}(?=\s)|(?<![.!?]))""")
_LAST_WORD = re.compile(r"(?<![\w'’])[^\W\d_]+$")
_NEXT_LETTER = re.compile(r"[ \t]{0,8}(.)")
_MARKER = re.compile(r"\s*+(?:(?:[-*•>+]|#{1,6}|\*{0,2}\d{1,3}[.)])\s++){0,3}")
_LIST_NUMBER = re.compile(r"[\s*#>-]*\d{1,3}")
_HAS_CONTENT = re.compile(r"[^\W_]").search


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
    if boundary[0] != ".":
        following = _NEXT_LETTER.match(text, boundary.end())
        if following is None or not following[1].islower():
            return True
        # A line of prose may have been wrapped; a short line or a line of fields has not.
        line = text[max(start, stop - 100) : stop].rstrip("\r")
        is_wrapped = line.count(" ") >= 3 and line[-1] not in ".!?:" and not _is_field(line)
        return boundary[0] == "\n" and not is_wrapped
    if text[stop - 5 : stop].isalpha() and stop >= 5:
        return True
    if stop - start < 12 and _LIST_NUMBER.fullmatch(text, start, stop):
        return False
    word = _LAST_WORD.search(text, max(start, stop - 8), stop)
    return word is None or not (len(word[0]) == 1 or word[0].lower() in _ABBREVIATIONS)


def _is_field(line: str) -> bool:
    return ": " in line or "=" in line or "|" in line or "\t" in line


def _pieces(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    end = start + len(text[start:end].rstrip())
    while start < end:
        if marker := _MARKER.match(text, start, end):
            start = marker.end()
        stop = end if end - start <= MAX_SENTENCE_CHARACTERS else _last_pause(text, start)
        if _HAS_CONTENT(text, start, stop):
            yield start, stop
        start = stop


def _last_pause(text: str, start: int) -> int:
    limit = start + MAX_SENTENCE_CHARACTERS
    for pause in ("; ", ", ", " "):
        found = text.rfind(pause, start + MAX_SENTENCE_CHARACTERS // 2, limit)
        if found != -1:
            return found + len(pause) - 1
    return limit
