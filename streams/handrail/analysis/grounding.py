"""Whether a tool's argument stands in the evidence. Nothing is rounded, converted or worked out."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal

from handrail.analysis.evidence import Index
from handrail.analysis.reading.figures import DIGITS, Figure, Form, Key, Role, key_of
from handrail.analysis.reading.folding import Folded, lowered
from handrail.analysis.reading.layout import passages_of
from handrail.analysis.reading.words import Stems, stems_of, words_of
from handrail.analysis.readings import SHORT_DOCUMENT, Reading
from handrail.core.documents import Document, Kind

_NUMERAL = re.compile(rf"-?(?:0|[1-9][0-9]{{0,{DIGITS}}})(?:\.[0-9]{{1,{DIGITS}}})?")
_DATE = re.compile(r"([0-9]{4})-([0-9]{2})-([0-9]{2})")
# Anything but spaces and punctuation, spelled out so that no edition of Unicode is consulted.
_LETTER = r"[^\x00-/:-@\[-^`{-\xbf\u2000-\u2bff\u3000-\u303f]"
_HAS_LETTER = re.compile(_LETTER).search
# What makes an occurrence only a part of a longer word, number, ID, address or path.
_GOES_BACK = re.compile(rf"(?:{_LETTER}|[@-]|[A-Za-z0-9][.+/']|[0-9][,:])$")
_GOES_ON = re.compile(rf"{_LETTER}|@|[-.+/][A-Za-z0-9]|(?<=[0-9])[,:][0-9]")
_OCCURRENCES = 1_000
_LARGEST_POWER = 2_000
_TELEPHONE_NUMBERS = 10**9


def grounds(index: Index, value: str | int | Decimal | bool | None, evidence: int) -> bool:
    if value is None or isinstance(value, bool):
        return False
    if not isinstance(value, str):
        return _has_number(index, Decimal(value), evidence)
    if _NUMERAL.fullmatch(value):
        version = f"id:{value}"
        return _has_number(index, Decimal(value), evidence) or _has_only(index, version, evidence)
    day = _DATE.fullmatch(value)
    if day and _has_only(index, "date:{}-{}-{}".format(*map(int, day.groups())), evidence):
        return True
    return _has_text(index, value, evidence)


def _figures(index: Index, key: Key, evidence: int) -> Iterator[Figure]:
    # A value's origin comes before its echoes, so the oldest documents end the search soonest.
    for reading in index.oldest(index.holders_of(key) & evidence):
        if not (reading.echoes and key in reading.echoes.keys):
            yield from (m.figure for m in reading.mentions[key] if not m.figure.echo)


def _has_number(index: Index, number: Decimal, evidence: int) -> bool:
    if not number.is_finite() or abs(number.adjusted()) > _LARGEST_POWER:
        return False
    return any(_is_written(figure, number) for figure in _figures(index, key_of(number), evidence))


def _is_written(figure: Figure, number: Decimal) -> bool:
    """Whether the figure is this number, and no piece of a date, an ID or a numbered list."""
    if figure.shape == "telephone":
        return figure.face == number >= _TELEPHONE_NUMBERS
    is_piece = figure.role in (Role.IMPLIED, Role.LABEL, Role.ORDINAL)
    return (
        figure.form is Form.AMOUNT and not figure.shape and not is_piece and figure.face == number
    )


def _has_only(index: Index, key: Key, evidence: int) -> bool:
    """Whether some figure has this reading and no other."""
    return any(set(figure.keys) == {key} for figure in _figures(index, key, evidence))


def _has_text(index: Index, value: str, evidence: int) -> bool:
    if not _HAS_LETTER(value):
        return False
    stems = stems_of(words_of(lowered(Folded(value).text)))
    for stem in stems:
        evidence &= index.stems.get(stem, 0)
    in_json = (json.dumps(value, ensure_ascii=to_ascii)[1:-1] for to_ascii in (False, True))
    spellings = list(dict.fromkeys((value, *in_json)))
    for reading in index.oldest(evidence):
        text, start = reading.document.text, _first_chance(reading, stems)
        found = any(
            _stands_in(text, spelled, max(0, start - len(spelled))) for spelled in spellings
        )
        if found and not _is_echoed(reading, spellings):
            return True
    return False


def _first_chance(reading: Reading, stems: Stems) -> int:
    """The offset at which a long document has first used all of these stems."""
    if len(reading.passages) <= SHORT_DOCUMENT or not stems:
        return 0
    passage = reading.passages[max(reading.postings[stem][0] for stem in stems)]
    in_own_words = stems.isdisjoint(passage.setting.named | passage.setting.around)
    return passage.span(0, 1).start if in_own_words else 0


def _is_echoed(reading: Reading, spellings: list[str]) -> bool:
    echoes = reading.echoes
    if echoes is None:
        return False
    return any(lowered(Folded(spelled).text) in echoes.text for spelled in spellings) or any(
        figure.role is not Role.IMPLIED and not echoes.keys.isdisjoint(figure.keys)
        for passage in passages_of(Document("", Kind.SOURCE, "", spellings[0]))
        for figure in passage.figures
    )


def _stands_in(text: str, value: str, start: int) -> bool:
    for _ in range(_OCCURRENCES):
        if (start := text.find(value, start)) < 0:
            break
        before = text[max(0, start - 2) : start]
        starts_word = before in ("\\n", "\\t") or not _GOES_BACK.search(before)
        start += len(value)
        if starts_word and not _GOES_ON.match(text, start):
            return True
    return False
