"""What a tool's result only repeats from its own call."""

import re
from decimal import Decimal

from handrail.analysis.lexicon.numbers import NAME_LABELS, PAGING_WORDS
from handrail.analysis.reading.figures import DIGITS, Figure, Key, Role, key_of
from handrail.analysis.reading.folding import Folded, lowered
from handrail.analysis.reading.layout import passages_of
from handrail.analysis.reading.passages import Passage
from handrail.analysis.reading.units import MONEY
from handrail.analysis.reading.words import words_of, words_of_name
from handrail.core.documents import Document, Kind

_NUMBER = re.compile(rf"[0-9]{{1,{DIGITS}}}(?:\.[0-9]{{1,{DIGITS}}})?")
_SENTENCE_WORDS = 4


def is_origin(earlier: Figure, repeated: Figure) -> bool:
    """Whether a call may have taken the figure from this one. Order 8420 is no origin of $8,420."""
    if earlier.echo or earlier.role in (Role.IMPLIED, Role.LABEL) or earlier.keys != repeated.keys:
        return False
    if not (earlier.senses and repeated.senses):
        return earlier.form is repeated.form
    mine, theirs = earlier.senses[0].dimension, repeated.senses[0].dimension
    is_stated = earlier.role in (Role.STATED, Role.CASUAL) or earlier.role is repeated.role
    return (
        is_stated and earlier.face == repeated.face and (mine == theirs or not mine or not theirs)
    )


class Echoes:
    __slots__ = ("_names", "_paging", "_sentences", "_stems", "_values", "keys", "text")

    def __init__(self, asked: str) -> None:
        self.text = lowered(Folded(asked).text)
        self.keys = {key_of(Decimal(number)) for number in _NUMBER.findall(self.text)}
        """Every number of the call, however it was wrapped."""
        self._values: set[Key] = set()
        self._sentences: set[str] = set()
        self._stems: set[str] = set()
        self._names: set[Key] = set()
        self._paging: dict[Key, list[str]] = {}
        for passage in passages_of(Document("", Kind.RESULT, "", asked)):
            name = words_of_name(passage.setting.name)
            self._stems |= passage.stems
            if len(passage.words) >= _SENTENCE_WORDS:
                self._sentences.add(passage.text)
            for figure in passage.figures:
                self.keys.update(figure.keys)
                if name and PAGING_WORDS.issuperset(name):
                    self._paging.update(dict.fromkeys(figure.keys, name))
                elif name and name[-1] in NAME_LABELS:
                    self._names.update(figure.keys)
                else:
                    self._values.update(figure.keys)

    def repeats_sentence(self, passage: Passage) -> bool:
        """Whether the passage is one of the call's, alone or after a lead such as "Saved:"."""
        text = passage.text
        return text in self._sentences or text.partition(": ")[2] in self._sentences

    def has_words_of(self, passage: Passage) -> bool:
        return not any(map(str.isalpha, passage.stems - self._stems))

    def repeats(self, passage: Passage, figure: Figure) -> bool:
        """Whether the call gave this figure. `{"limit": 5}` does not spoil "5 stars"."""
        if not self._values.isdisjoint(figure.keys):
            return True
        # Order 11 is no 11%. It may be $11, if the tool was made to say so.
        if not self._names.isdisjoint(figure.keys):
            return not figure.senses or figure.senses[0].dimension in MONEY | {""}
        name = next((self._paging[key] for key in figure.keys if key in self._paging), None)
        return name is not None and name[-1] in (*passage.words, *words_of(passage.setting.name))
