"""Reads JSON, and Python's way of printing it, as fields with their offsets.

It is a scanner rather than a parser, because findings need offsets, and records sit inside prose
and are often cut short.
"""

import json
import re
from collections.abc import Iterator

from msgspec import Struct

MAX_NAME_CHARACTERS = 80

_OPENING = re.compile(r"""(?:\[\s{0,40}){0,4}\{\s{0,40}["']""")
_TOKEN = re.compile(
    r"""[\s,]*+(?:("(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+'|-?\d[\d.eE+-]*+"""
    r"|true|false|null|True|False|None)(\s*+:)?|([{\[(])|([}\])]))"
).match
_ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})+|\\.")
_WORD_BREAK = re.compile(r"_+|(?<=[a-z]{2})(?=[A-Z][a-z])")
_LITERALS = {"True": "true", "False": "false", "None": "null"}


class Field(Struct, frozen=True, gc=False):
    """One scalar. The items of a list are fields that share a name."""

    owner: int
    """Where the object that holds the field opens."""
    heading: str
    """The name of that object, in words."""
    name: str
    """The key in words: "unit price" for `unit_price` and "unit Price" for `unitPrice`."""
    value: str
    """A string without its quotes and escapes, a number as written, or true, false or null."""
    is_string: bool
    start: int
    """Where the key starts, or the value if it is an item of a list."""
    value_start: int
    end: int


class ParsedRecord(Struct, frozen=True):
    start: int
    end: int
    fields: list[Field]
    outer: dict[int, int]
    """For each object but the outermost, where the object that holds it opens."""


def records(text: str) -> Iterator[ParsedRecord]:
    position = 0
    while opening := _OPENING.search(text, position):
        record = _scan(text, opening.start())
        position = max(record.end, opening.end())
        if record.fields:
            yield record


def _scan(text: str, start: int) -> ParsedRecord:
    """The fields up to the closing bracket, or to where the text stops being a record."""
    fields: list[Field] = []
    outer: dict[int, int] = {}
    names: dict[str, str] = {}
    stack: list[tuple[int, str, str]] = []
    owner, heading, name, position, name_start = start, "", "", start, -1
    while token := _TOKEN(text, position):
        position = token.end()
        lexeme, colon, opens, _ = token.groups()
        if colon:
            if lexeme not in names:
                names[lexeme] = name_in_words(_value(lexeme))
            name, name_start = names[lexeme], token.start(1)
        elif lexeme:
            at, is_string = token.start(1), lexeme[0] in "\"'"
            first = at if name_start < 0 else name_start
            fields.append(
                Field(owner, heading, name, _value(lexeme), is_string, first, at, position)
            )
            name_start = -1
        elif opens:
            stack.append((owner, heading, name))
            if opens == "{":
                if position - 1 != start:
                    outer[position - 1] = owner
                owner, heading, name = position - 1, name, ""
        else:
            owner, heading, name = stack.pop()
            if not stack:
                break
    return ParsedRecord(start, position, fields, outer)


def name_in_words(key: str) -> str:
    return _WORD_BREAK.sub(" ", key[:MAX_NAME_CHARACTERS]).strip()


def _value(lexeme: str) -> str:
    if lexeme[0] not in "\"'":
        return _LITERALS.get(lexeme, lexeme)
    return _ESCAPE.sub(_unescaped, lexeme[1:-1]) if "\\" in lexeme else lexeme[1:-1]


def _unescaped(escape: re.Match[str]) -> str:
    if len(escape[0]) > 2:
        return str(json.loads(f'"{escape[0]}"')).encode(errors="replace").decode()
    return "\n" if escape[0][1] in "nr" else " " if escape[0][1] == "t" else escape[0][1]
