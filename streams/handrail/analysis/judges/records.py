"""Reads JSON, and Python's way of printing it, as fields with their offsets.

A scanner rather than a parser, because findings need offsets and records sit inside prose.
"""

import json
import re
from collections.abc import Iterator

from msgspec import Struct

_OPENING = re.compile(r"""(?:\[\s{0,40})?\{\s{0,40}["']""")
_TOKEN = re.compile(
    r"""\s*+("(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|-?\d[\d.eE+-]*+"""
    r"|true|false|null|True|False|None|[{}\[\],])(\s*+:)?"
)
_ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})+|\\.")
_WORD_BREAK = re.compile(r"_+|(?<=[a-z]{2})(?=[A-Z][a-z])")
_LITERALS = {"true": "yes", "false": "no", "null": "unknown", "none": "unknown"}


class Field(Struct, frozen=True):
    owner: int
    """Where the object that holds the field opens."""
    heading: str
    """The name of that object, in words."""
    name: str
    value: str
    start: int
    end: int


class Record(Struct, frozen=True):
    start: int
    end: int
    fields: list[Field]


def records(text: str) -> Iterator[Record]:
    position = 0
    while opening := _OPENING.search(text, position):
        position, fields = _scan(text, opening.start())
        if fields:
            yield Record(opening.start(), position, fields)


def _scan(text: str, position: int) -> tuple[int, list[Field]]:
    """The fields up to the closing bracket, or to where the text stops being a record."""
    fields: list[Field] = []
    outer: list[tuple[int, str, str]] = []
    owner, heading, name = position, "", ""
    name_start: int | None = None
    while token := _TOKEN.match(text, position):
        position, lexeme = token.end(), token[1]
        if lexeme in ("{", "["):
            outer.append((owner, heading, name))
            if lexeme == "{":
                owner, heading, name = token.start(1), name, ""
        elif lexeme in ("}", "]"):
            owner, heading, name = outer.pop()
            if not outer:
                break
        elif token[2]:
            name, name_start = _WORD_BREAK.sub(" ", _value(lexeme)[:80]).strip(), token.start(1)
        elif lexeme != ",":
            start = token.start(1) if name_start is None else name_start
            fields.append(Field(owner, heading, name, _value(lexeme), start, position))
            name_start = None
    return position, fields


def _value(lexeme: str) -> str:
    if lexeme[0] in "\"'":
        return _ESCAPE.sub(_unescaped, lexeme[1:-1])
    return _LITERALS.get(lexeme.lower(), lexeme)


def _unescaped(escape: re.Match[str]) -> str:
    if len(escape[0]) > 2:
        return str(json.loads(f'"{escape[0]}"')).encode(errors="replace").decode()
    return "\n" if escape[0][1] in "nr" else " " if escape[0][1] == "t" else escape[0][1]
