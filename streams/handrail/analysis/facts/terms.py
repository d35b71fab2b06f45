"""The terms by which texts are matched: stems of content words, and the digits of numbers."""

import re
from collections.abc import Iterable
from functools import lru_cache

from handrail.analysis.lexicon.grammar import FUNCTION_WORDS, IRREGULAR
from handrail.analysis.lexicon.meaning import DENIED_BY_PREFIX, NOT_DENIED_BY_PREFIX, OPPOSITES
from handrail.analysis.text.folding import spaced
from handrail.analysis.text.words import MAX_WORD_CHARACTERS, stem

Terms = frozenset[str]

NO_TERMS: Terms = frozenset()
_CACHED_WORDS = 50_000
_DENYING = re.compile(r"un(?!der|i[^mn])(?=\w{3,}(?:ed|ble|ful)$)").match
_PREFIX = re.compile("^(?:dis|non|ab|un|i[lmnr])")
_NUMERAL = re.compile(r"[0-9][0-9.,]*")


@lru_cache(_CACHED_WORDS)
def is_denied_by_prefix(word: str) -> bool:
    return word in DENIED_BY_PREFIX or (bool(_DENYING(word)) and word not in NOT_DENIED_BY_PREFIX)


class _StemTable(dict[str, str]):
    """Looking a word up is the hottest step of all, so it is a plain dictionary's."""

    def __missing__(self, word: str) -> str:
        if not word.isalpha() or len(word) > MAX_WORD_CHARACTERS:
            return ""
        if len(self) >= _CACHED_WORDS:
            self.clear()
        plain = _PREFIX.sub("", word) if is_denied_by_prefix(word) else word.lower()
        self[word] = found = "" if word in FUNCTION_WORDS else stem(IRREGULAR.get(plain, plain))
        return found


stem_of = _StemTable().__getitem__
"""A content word's stem, or "" for any other token. "Unpaid" has the stem of "pay"."""


def stems_of(words: Iterable[str]) -> Terms:
    return frozenset(filter(None, map(stem_of, words)))


def stems_in(text: str) -> Terms:
    return stems_of(spaced(text).split())


def digits_of(numeral: str) -> str:
    """The significant digits, which 5,400, 5.4k and 54.00 share."""
    return numeral.replace(",", "").replace(".", "").strip("0") or "0"


def numeral_terms(text: str) -> set[str]:
    numerals = set(_NUMERAL.findall(text))
    # A comma may also part the cells of a row.
    numerals.update(*[numeral.split(",") for numeral in numerals if "," in numeral])
    return set(map(digits_of, numerals))


POLES: dict[str, tuple[str, int]] = {
    found: (f"~{axis}", side)
    for axis, row in reversed(list(enumerate(OPPOSITES)))
    for side, words in enumerate(row)
    for found in stems_of([word for word in words.split() if not is_denied_by_prefix(word)])
}
"""For a word that has an opposite: a term that both share, and which end the word is at."""
_HAS_POLE = frozenset(POLES)


def with_axes(stems: Terms) -> Terms:
    """The stems with each opposite replaced by its axis, so that "rose" finds "fell"."""
    if not (poles := stems & _HAS_POLE):
        return stems
    return (stems - poles).union([POLES[pole][0] for pole in poles])
