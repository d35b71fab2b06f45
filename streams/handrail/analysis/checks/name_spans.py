"""Finds the names in a passage, with the words around each."""

import re
from enum import Enum, auto

from msgspec import Struct

from handrail.analysis.lexicon.calendar import MONTHS, WEEKDAYS, ZONES
from handrail.analysis.lexicon.names import GIVEN_NAMES, NAMED_THINGS, NOT_NAMES
from handrail.analysis.lexicon.numbers import CARDINALS
from handrail.analysis.reading.passages import Passage
from handrail.analysis.reading.units import CODES, SPELLINGS
from handrail.analysis.reading.words import Stems, stem, stems_of, words_of

_REST = r"[A-Za-z]++(?![0-9_@]|-[0-9])"
CAPITALS = re.compile(rf"[A-Z](?<![\w.@/-][A-Z]){_REST}(?:[ -][A-Z]{_REST})*+", re.ASCII)
_CODE_NAME = re.compile(r"(?<![\w.@/-])[a-z]++(?:[_-][a-z]++)++(?![\w@/])", re.ASCII)
_COMMON = NOT_NAMES | frozenset({*MONTHS, *WEEKDAYS, *ZONES, *CODES, *SPELLINGS, *CARDINALS})
_NAMES = 12
_CONTEXT_CHARACTERS = 40


class Style(Enum):
    PROPER = auto()
    OPENING = auto()
    """Its capital may only open the sentence."""
    CODE = auto()
    """`billing-worker`, `old_leads`."""


class Name(Struct, frozen=True):
    start: int
    end: int
    style: Style
    words: list[str]
    """Without titles and other common words."""
    stems: Stems


def names_in(passage: Passage) -> list[Name]:
    cased, names = passage.cased, []
    for match in CAPITALS.finditer(cased):
        start, end = match.span()
        words = [word for word in words_of(match[0]) if word not in _COMMON and stem(word)]
        is_label = cased.startswith((":", "**"), end) and not passage.setting.name
        if words and not is_label:
            names.append(Name(start, end, _style(passage, match, words), words, stems_of(words)))
    if "_" in cased or not NAMED_THINGS.isdisjoint(passage.words):
        for match in _CODE_NAME.finditer(cased):
            words = [word for word in words_of(match[0]) if stem(word)]
            name = Name(*match.span(), Style.CODE, words, stems_of(words))
            beside = before(passage, name)[:1] + after(passage, name)[:1]
            if words and ("_" in match[0] or not NAMED_THINGS.isdisjoint(beside)):
                names.append(name)
    return names[:_NAMES]


def _style(passage: Passage, match: re.Match[str], words: list[str]) -> Style:
    start = match.start()
    previous = passage.cased[:start].rstrip(" ")[-1:]
    if previous.isalnum() or previous == "," or passage.setting.name or len(words) > 1:
        return Style.PROPER
    written = match[0].split()[0]
    plain = passage.text.startswith(words[0], start) and written[1:].islower()
    return Style.OPENING if plain and words[0] not in GIVEN_NAMES else Style.PROPER


def before(passage: Passage, name: Name) -> list[str]:
    """The three words before a name, the nearest first."""
    return words_of(passage.text[max(0, name.start - _CONTEXT_CHARACTERS) : name.start])[:-4:-1]


def after(passage: Passage, name: Name) -> list[str]:
    following = words_of(passage.text[name.end : name.end + _CONTEXT_CHARACTERS])
    return [word for word in following if word != "s"][:3]
