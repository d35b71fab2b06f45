"""JSON, read by field. Python's spelling of it and records that are cut short are read too.

A parser would lose the offsets and refuse a truncated tool result, so this only scans.
"""

import re

from msgspec import Struct

from handrail.analysis.lexicon.calendar import FULL_MONTHS, FULL_WEEKDAYS
from handrail.analysis.lexicon.grammar import NAMING_KEYS
from handrail.analysis.lexicon.units import MEASURED_KEYS, NO_MINOR_UNIT
from handrail.analysis.reading.passages import Original, Passage, Setting
from handrail.analysis.reading.sentences import sentences
from handrail.analysis.reading.units import BARE, CODES, MONEY, SPELLINGS, Unit, unit_of_heading
from handrail.analysis.reading.words import NO_STEMS, Stems, stems_of, words_of, words_of_name

OPENING = re.compile(r"""(?:\[\s{0,40}+)?\{\s{0,80}+(["'])[^"'\n]{1,200}+\1\s{0,4}+:""", re.ASCII)
_TOKEN = re.compile(
    r"""[\s,]*+(?:(?P<open>[{\[])|(?P<close>[}\]])"""
    r"""|(?P<string>"(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+')(?P<key>\s*+:)?"""
    r"""|(?P<bare>-?[0-9][0-9.eE+-]*+|true|false|null|True|False|None))""",
    re.ASCII,
)
_ESCAPE = re.compile(r"\\(.)")
_PROPER = re.compile(r"(?!(?:True|False|None)$)[A-Z][\w&'.-]*+(?: [\w&'.-]++){0,3}", re.ASCII)
_CALENDAR = frozenset({*FULL_MONTHS, *FULL_WEEKDAYS})
_KEY_CHARACTERS = 100
_NAME_CHARACTERS = 60
_NAMES = 3
_AROUND_STEMS = 24


class _Record(Struct):
    """An object, or an array that shares its key with its items."""

    start: int
    key: str
    outer: "_Record | None"
    is_array: bool
    names: list[str] = []
    """The values by which a reader would know it: its ID, its name."""
    is_empty: bool = True
    currency: str = ""
    around: Stems | None = None


class _Value(Struct, frozen=True):
    record: _Record
    key: str
    opening: int
    start: int
    text: str


def read_record(original: Original, start: int) -> tuple[list[Passage], int]:
    """The values of the JSON that opens here, and where it stops being JSON."""
    text = original.folded.text
    values: list[_Value] = []
    records: list[_Record] = []
    record: _Record | None = None
    key, opening, end = "", -1, start
    while token := _TOKEN.match(text, end):
        end, kind = token.end(), token.lastgroup or ""
        if kind == "open":
            record = _Record(end, key, record, token[kind] == "[")
            records.append(record)
            opening = -1
        elif record is None:
            break
        elif kind == "close":
            if (record := record.outer) is None:
                break
            key = record.key
        elif kind == "key":
            key, opening = token["string"][1:-1][:_KEY_CHARACTERS], token.start("string")
            if key.isascii() and (any(map(str.isdigit, key)) or key.lower() in _CALENDAR):
                values.append(_Value(record, "", -1, opening + 1, key))
        else:
            quoted = kind == "string"
            value = token[kind][1:-1] if quoted else token[kind]
            values.append(_Value(record, key, opening, token.start(kind) + quoted, value))
            _note(record, key, value)
            record.is_empty = False
    for each in records:
        _surround(each)
    return [passage for value in values for passage in _passages(original, value)], end


def _note(record: _Record, key: str, value: str) -> None:
    if record.is_array or len(value) > _NAME_CHARACTERS or not value.isascii():
        return
    if value.lower() in CODES or (key in ("unit", "units") and value.lower() in SPELLINGS):
        record.currency = value
    elif len(record.names) < _NAMES and not NAMING_KEYS.isdisjoint(words_of_name(key)[-1:]):
        record.names.append(value)
    elif record.is_empty and _PROPER.fullmatch(value):
        # Whatever its key, a name that opens a record is the record's: {"hotel": "Harbor Inn"}.
        record.names.append(value)


def _surround(record: _Record) -> None:
    around = stems_of([*words_of_name(record.key), *words_of(" ".join(record.names))])
    if record.outer is not None:
        record.currency = record.currency or record.outer.currency
        wider = around | (record.outer.around or NO_STEMS)
        around = wider if len(wider) <= _AROUND_STEMS else around
    record.around = around


def _passages(original: Original, value: _Value) -> list[Passage]:
    record = value.record
    unit, scale = unit_of_heading(value.key)
    named = stems_of(words_of_name(value.key))
    if record.currency and value.text[-1:].isdigit():
        unit = _with_currency(unit, value, record.currency)
    setting = Setting(
        value.key, named, record.around or NO_STEMS, "", unit, scale, record.start, value.opening
    )
    text = _ESCAPE.sub(_unescaped, value.text) if "\\" in value.text else value.text
    passages: list[Passage] = []
    start = value.start
    for line in text.split("\n"):
        passages += sentences(original, start, line, setting)
        start += len(line) + 1
    return passages


def _with_currency(unit: Unit, value: _Value, currency: str) -> Unit:
    ((dimension, size), *_) = whole = SPELLINGS[currency.lower()]
    if unit[0][0] == "money" and dimension in MONEY:
        return ((dimension, unit[0][1]),)
    if unit is not BARE or MEASURED_KEYS.isdisjoint(words_of_name(value.key)):
        return unit
    if dimension not in MONEY - NO_MINOR_UNIT or "." in value.text:
        return whole
    # Payment services count in cents, and most write the code in lower case.
    cents = (dimension, size / 100)
    if currency in CODES:
        return (cents, *whole)
    return whole if value.text.endswith("000") else (*whole, cents)


def _unescaped(escape: re.Match[str]) -> str:
    """Two characters for two, so that offsets hold."""
    return {"n": " \n", "t": "  ", "r": "  "}.get(escape[1], f" {escape[1]}")
