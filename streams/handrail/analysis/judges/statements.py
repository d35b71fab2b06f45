"""Restates a text as the short pieces of prose that an entailment model was trained on."""

import itertools
import re
from collections.abc import Iterator
from operator import attrgetter

from msgspec import Struct

from handrail.analysis.text.records import MAX_NAME_CHARACTERS, Field, records
from handrail.analysis.text.sentences import MAX_SENTENCE_CHARACTERS, sentences
from handrail.core.documents import Document

_LONG_VALUE_CHARACTERS = 120
_FIELDS_CHARACTERS = 200
_TABLE = re.compile(r"^[ \t]*+(\|.*)\n[ \t]*+\|[ :|]*+-[-:| ]*+\r?\n((?:[ \t]*+\|.*\n?)++)", re.M)
_LINE = re.compile(r"\|[^\r\n]*")
_CHECKBOX = re.compile(r"\[([ xX])\] (.*)")
_ISO_DATE = re.compile(r"(?<![\w/-])([12]\d{3})-(0[1-9]|1[0-2])-0?([1-9]|[123]\d)(?:T(?=\d)|\b)")
_MONTHS = """January February March April May June July August September October November
    December""".split()  # noqa: SIM905
_LITERALS = {"true": "yes", "false": "no", "null": "unknown"}
_EMPHASIS = re.compile(r"\*\*|`")


class Statement(Struct, frozen=True):
    """`text` is what the model reads; `start` and `end` are where it came from."""

    text: str
    event_id: str
    start: int
    end: int
    from_fields: bool = False
    is_sentence: bool = False
    """It was written as a whole sentence, in prose or within a long field."""


def evidence_statements(document: Document) -> Iterator[Statement]:
    """A result often omits what it is about, so its call comes first, with no span to quote."""
    if document.asked is not None:
        arguments = " ".join(statement.text for statement in statements("", document.asked))
        call = f"The tool {document.label} was called. {arguments}"
        yield Statement(call[:MAX_SENTENCE_CHARACTERS], document.event_id, 0, 0, True)
    yield from statements(document.event_id, document.text)


def statements(event_id: str, text: str) -> Iterator[Statement]:
    """Sentences, table rows and the fields of JSON records, in order."""
    position = 0
    for record in records(text):
        yield from _prose_and_tables(event_id, text, position, record.start)
        for _, fields in itertools.groupby(record.fields, attrgetter("owner")):
            yield from _object(event_id, list(fields))
        position = record.end
    yield from _prose_and_tables(event_id, text, position, len(text))


def _prose_and_tables(event_id: str, text: str, start: int, end: int) -> Iterator[Statement]:
    for table in _TABLE.finditer(text, start, end):
        yield from _prose(event_id, text, start, table.start())
        names = _cells(table[1])
        for row in _LINE.finditer(text, *table.span(2)):
            cells = zip(itertools.chain(names, itertools.repeat("")), _cells(row[0]), strict=False)
            first, last = row.span()
            fields = [
                Field(0, "", name[:MAX_NAME_CHARACTERS], cell, True, first, first, last)
                for name, cell in cells
                if cell
            ]
            yield from _object(event_id, fields)
        start = table.end()
    yield from _prose(event_id, text, start, end)


def _cells(row: str) -> list[str]:
    return [_plain(cell) for cell in row.strip().strip("|").split("|")]


def _prose(event_id: str, text: str, start: int, end: int) -> Iterator[Statement]:
    for first, last in sentences(text[start:end]):
        sentence = _plain(text[start + first : start + last])
        if box := _CHECKBOX.match(sentence):
            sentence = f"{box[2]}: {'not done' if box[1] == ' ' else 'done'}."
        yield Statement(sentence, event_id, start + first, start + last, False, _is_whole(sentence))


def _object(event_id: str, fields: list[Field]) -> Iterator[Statement]:
    """Neighbouring fields stay together, so that a value keeps the name or ID beside it."""
    group: list[Field] = []
    for field in fields:
        is_prose = len(field.value) > _LONG_VALUE_CHARACTERS
        if group and (is_prose or len(_verbalised([*group, field])) > _FIELDS_CHARACTERS):
            yield Statement(_verbalised(group), event_id, group[0].start, group[-1].end, True)
            group = []
        if is_prose:
            for first, last in sentences(field.value):
                sentence = _plain(field.value[first:last])
                yield Statement(
                    sentence, event_id, field.start, field.end, True, _is_whole(sentence)
                )
        else:
            group.append(field)
    if group:
        yield Statement(_verbalised(group), event_id, group[0].start, group[-1].end, True)


def _verbalised(fields: list[Field]) -> str:
    listed = "; ".join(f"{f.name}: {_in_words(f)}" if f.name else _in_words(f) for f in fields)
    return _plain(f"{fields[0].heading} ({listed})." if fields[0].heading else f"{listed}.")


def _is_whole(sentence: str) -> bool:
    return sentence.rstrip("\"'”’)").endswith((".", "!", "?"))


def _in_words(field: Field) -> str:
    return field.value if field.is_string else _LITERALS.get(field.value, field.value)


def _plain(text: str) -> str:
    return " ".join(_ISO_DATE.sub(_spelled_date, _EMPHASIS.sub("", text)).split())


def _spelled_date(date: re.Match[str]) -> str:
    """The model does not know that the tenth month is October."""
    return f"{_MONTHS[int(date[2]) - 1]} {date[3]}, {date[1]}" + " at " * date[0].endswith("T")
