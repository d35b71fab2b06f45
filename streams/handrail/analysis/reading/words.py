"""Words, and the stems by which two forms of a word meet."""

import re
from collections.abc import Iterable

from handrail.analysis.lexicon.grammar import FUNCTION_WORDS, IRREGULAR

Stems = frozenset[str]
NO_STEMS: Stems = frozenset()

_WORD_BYTES = bytes(
    ord(chr(code).lower()) if code < 128 and chr(code).isalnum() else 32 for code in range(256)
)
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_ENDINGS = ("ation", "ment", "ing", "ion", "ed", "ly")
_REMEMBERED_WORDS = 50_000
_WORD_CHARACTERS = 40


def words_of(text: str) -> list[str]:
    """The runs of ASCII letters and digits, in lower case, with "n't" as "not"."""
    plain = text.replace("n't", " not").replace("non-", "non").encode("ascii", "replace")
    return plain.translate(_WORD_BYTES).decode().split()


def words_of_name(name: str) -> list[str]:
    """The words of a name from code, such as `issueRefund` or `total_usd`."""
    return words_of(_HUMP.sub(" ", name))


def _stem(word: str) -> str:
    if word in FUNCTION_WORDS:
        return ""
    word = IRREGULAR.get(word, word)
    if len(word) <= 3 or not word.isalpha() or word == "news":
        return word
    if word.endswith(("ies", "ied")) and len(word) > 4:
        word = word[:-3] + "y"
    elif word.endswith("s") and not word.endswith(("ss", "us", "is")):
        word = word[:-1]
    for ending in _ENDINGS:
        shortest = 3 if ending in ("ing", "ed") else 4
        if word.endswith(ending) and len(word) - len(ending) >= shortest:
            if not word.endswith("eed"):
                word = word[: -len(ending)]
            break
    if len(word) > 6 and word.endswith(("ate", "at")):
        word = word[: word.rindex("at")]
    if len(word) > 3 and word[-1] == "e":
        word = word[:-1]
    if len(word) > 3 and word[-1] == word[-2] and word[-1] != "s":
        word = word[:-1]
    return word.replace("iz", "is").replace("our", "or") if len(word) > 5 else word


class _Stemmer(dict[str, str]):
    def __missing__(self, word: str) -> str:
        if len(word) > _WORD_CHARACTERS:
            return word
        if len(self) >= _REMEMBERED_WORDS:
            self.clear()
        self[word] = found = _stem(word)
        return found


stem = _Stemmer().__getitem__
"""A word's stem, or "" for a function word."""


def stems_of(words: Iterable[str]) -> Stems:
    return frozenset(filter(None, map(stem, words)))


def any_of(phrases: Iterable[str]) -> str:
    """A pattern for the longest of these phrases that matches."""
    ordered = sorted(phrases, key=lambda phrase: (-len(phrase), phrase))
    return "(?:" + "|".join(map(re.escape, ordered)) + ")"
