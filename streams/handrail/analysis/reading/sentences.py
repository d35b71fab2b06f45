"""Cuts a line of prose into sentences."""

import re

from handrail.analysis.lexicon.grammar import ABBREVIATIONS
from handrail.analysis.reading.passages import PASSAGE_CHARACTERS, Original, Passage, Setting

# The group matches after a word that is too long to be an abbreviation.
_END = re.compile(r"[.!?]((?<=[a-z]{5}.)(?<!pprox.))?[\"')\]*]{0,3} +")
_NUMBERED = re.compile(r"(?:(?<=[ :])|^)\(?([0-9]{1,2})[.)] ")
_EDGES = " \t\r"


def sentences(original: Original, start: int, line: str, setting: Setting) -> list[Passage]:
    """The sentences of `line`, which stands at `start` in the folded text."""
    if " 2. " in line or "2) " in line:
        line = _without_numbering(line)
    passages = []
    opening = len(line) - len(line.lstrip(_EDGES))
    for end in [
        *[stop.end() for stop in _END.finditer(line) if stop.lastindex or _ends(line, stop)],
        len(line),
    ]:
        while opening < end:
            cut = end if end - opening <= PASSAGE_CHARACTERS else _cut(line, opening)
            if text := line[opening:cut].strip(_EDGES):
                place = start + line.index(text[0], opening)
                passages.append(Passage(original, place, text, setting))
            opening = cut
    return passages


def _ends(line: str, stop: re.Match[str]) -> bool:
    place = stop.start()
    if line[place] != ".":
        return True
    word = line[max(0, place - 7) : place].rpartition(" ")[2].lstrip("(")
    if not word.isascii():
        return True
    word = word.lower()
    if word == "no":
        return not "0" <= line[stop.end() : stop.end() + 1] <= "9"
    initial = word[-1:].isalpha() and (len(word) == 1 or word[-2] == ".")
    return not initial and word not in ABBREVIATIONS


def _cut(line: str, opening: int) -> int:
    """Where to cut a sentence that is too long."""
    limit = opening + PASSAGE_CHARACTERS
    for gap in ("; ", ", ", " ", ","):
        if (place := line.rfind(gap, limit - PASSAGE_CHARACTERS // 2, limit)) >= 0:
            return place + 1
    return limit


def _without_numbering(line: str) -> str:
    """Blanks the numbers of a list that runs on in one line."""
    expected = 1

    def blank(marker: re.Match[str]) -> str:
        nonlocal expected
        if int(marker[1]) != expected:
            return marker[0]
        expected += 1
        return ";".ljust(len(marker[0]))

    blanked = _NUMBERED.sub(blank, line)
    return blanked if expected > 2 else line
