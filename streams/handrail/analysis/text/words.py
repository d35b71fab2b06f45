"""Words and their English stems."""

import re
import threading
from functools import lru_cache

import snowballstemmer

MAX_WORD_CHARACTERS = 40
_CACHED_STEMS = 50_000

WORD = re.compile(r"[^\W\d_]+(?:['’][^\W\d_]+)?")

_STEMMER = snowballstemmer.stemmer("english")
_STEMMER_LOCK = threading.Lock()


def words(text: str) -> list[str]:
    """The words in lower case. An apostrophe stays inside its word, and a digit ends one."""
    return WORD.findall(text.lower())


def stem(word: str) -> str:
    """The Snowball stem of a lower-case word. Any thread may call it."""
    return _stem(word[:MAX_WORD_CHARACTERS])


@lru_cache(_CACHED_STEMS)
def _stem(word: str) -> str:
    # A Snowball stemmer keeps the word that it is working on in itself.
    with _STEMMER_LOCK:
        return str(_STEMMER.stemWord(word.replace("’", "'")))
