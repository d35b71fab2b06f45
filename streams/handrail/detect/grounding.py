"""Whether a tool's argument stands in the evidence. Nothing is rounded, converted or worked out."""

import json
import re
from decimal import Decimal
from itertools import islice

from handrail.detect.evidence import Index
from handrail.detect.reading.figures import DIGITS, Figure, Form, Role, key_of
from handrail.detect.reading.folding import Folded, lowered
from handrail.detect.reading.words import stems_of, words_of
from handrail.detect.readings import Reading

_NUMERAL = re.compile(rf"-?(?:0|[1-9][0-9]{{0,{DIGITS}}})(?:\.[0-9]{{1,{DIGITS}}})?")
_DATE = re.compile(r"([0-9]{4})-([0-9]{2})-([0-9]{2})")
# What makes an occurrence only a part of a longer word, number, ID, address or path.
_GOES_BACK = re.compile(
    r"(?:[^\x00-/:-@\[-^`{-\xbf\u2000-\u2bff\u3000-\u303f]|[@-]|[A-Za-z0-9][.+/']|[0-9][,:])$"
)
_GOES_ON = re.compile(
    r"[^\x00-/:-@\[-^`{-\xbf\u2000-\u2bff\u3000-\u303f]|@|[-.+/][A-Za-z0-9]|(?<=[0-9])[,:][0-9]"
)
_DOCUMENTS = 64
_OCCURRENCES = 1_000


def grounds(index: Index, value: str | int | Decimal | bool | None, evidence: int) -> bool:
    if value is None or isinstance(value, bool):
        return False
    if not isinstance(value, str):
        return _grounds_number(index, Decimal(value), evidence)
    if _NUMERAL.fullmatch(value):
        number = Decimal(value)
        # A version is a string, and is never a sum of money.
        return _grounds_number(index, number, evidence) or _grounds_key(
            index, f"id:{value}", evidence
        )
    if day := _DATE.fullmatch(value):
        if _grounds_key(index, "date:{}-{}-{}".format(*map(int, day.groups())), evidence):
            return True
    return _grounds_text(index, value, evidence)


def _holders(index: Index, key: str, evidence: int) -> list[Reading]:
    readings = islice(index.newest(index.figures.get(key, 0) & evidence), _DOCUMENTS)
    return [r for r in readings if not (r.echoes and key in r.echoes.keys)]


def _grounds_number(index: Index, number: Decimal, evidence: int) -> bool:
    if (
        not number.is_finite()
        or len(number.as_tuple().digits) > 2 * DIGITS
        or abs(number.adjusted()) > 2_000
    ):
        return False
    key = key_of(number)
    return any(
        _is_written(mention.figure, number)
        for reading in _holders(index, key, evidence)
        for mention in reading.mentions[key]
    )


def _is_written(figure: Figure, number: Decimal) -> bool:
    if figure.shape == "telephone":
        return number >= 10**9
    if figure.form is not Form.AMOUNT or figure.echo or figure.shape:
        return False
    if figure.role in (Role.IMPLIED, Role.LABEL, Role.ORDINAL):
        return False
    return figure.face == number


def _grounds_key(index: Index, key: str, evidence: int) -> bool:
    """A date counts only where it has one reading."""
    return any(
        set(mention.figure.keys) == {key} and not mention.figure.echo
        for reading in _holders(index, key, evidence)
        for mention in reading.mentions[key]
    )


def _grounds_text(index: Index, value: str, evidence: int) -> bool:
    folded = Folded(value).text
    if not folded.strip(" \t\r\n"):
        return False
    for stem in stems_of(words_of(folded)):
        evidence &= index.stems.get(stem, 0)
    spellings = dict.fromkeys((value, _escaped(value, False), _escaped(value, True)))
    for reading in islice(index.newest(evidence), _DOCUMENTS):
        if reading.echoes and any(
            lowered(Folded(s).text) in reading.echoes.text for s in spellings
        ):
            continue
        if any(_stands_in(reading.document.text, spelling) for spelling in spellings):
            return True
    return False


def _escaped(value: str, to_ascii: bool) -> str:
    return json.dumps(value, ensure_ascii=to_ascii)[1:-1]


def _stands_in(text: str, value: str) -> bool:
    start = text.find(value)
    for _ in range(_OCCURRENCES):
        if start < 0:
            break
        before = text[max(0, start - 2) : start]
        starts_word = before in ("\\n", "\\t") or not _GOES_BACK.search(before)
        if starts_word and not _GOES_ON.match(text, start + len(value)):
            return True
        start = text.find(value, start + len(value))
    return False
