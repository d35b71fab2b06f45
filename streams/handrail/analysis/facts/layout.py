"""Cuts a block into passages: the fields of JSON, the cells of tables, the sentences of prose."""

import re
from typing import TYPE_CHECKING

from msgspec.structs import replace

from handrail.analysis.facts.amounts import label_of
from handrail.analysis.facts.passages import NO_LABEL, Label, Passage, Section
from handrail.analysis.facts.terms import NO_TERMS, Terms, stems_in
from handrail.analysis.text.folding import ESCAPED_BREAK, ESCAPED_QUOTE
from handrail.analysis.text.records import ParsedRecord, name_in_words, records
from handrail.analysis.text.sentences import sentences

if TYPE_CHECKING:
    from handrail.analysis.facts.blocks import Block

MAX_HEADING_CHARACTERS = 80
MAX_NESTING = 3
"""How often a JSON string is opened to find more JSON."""
_SHORT_VALUE_CHARACTERS = 40

_KEYED = re.compile(
    r"[*_`]{0,2}([^\W\d][^\d:=|*`\n]{0,39}?)[*_`]{0,2} ?[:=][*_`]{0,2} +(?=\S)"
).match
_RULER = re.compile(r"[\s|:+-]*$").match
_HEADING = re.compile(r"\s*(?:#{1,6} .*|\*\*[^*]+\*\*:?|[^.!?]+:)\s*$").match
_NUMBERED = re.compile(r"[*\s]{0,3}\d{1,3}[.)] |- [a-z_]+: ").match
_CELLS = {
    "|": re.compile(r"(?<![^|])\s*+()([^|]*)").finditer,
    **{mark: re.compile(rf'(?:^|{mark}) *+(?:"([^"]*)"|([^{mark}]*))').finditer for mark in ",;\t"},
}


def delimiter_of(line: str, following: str) -> str:
    """What parts the cells, if this line heads a table."""
    if "|" in line and (
        (_RULER(following) and "-" in following) or line.count("|") == following.count("|") > 1
    ):
        return "|"
    for mark in "\t,;":
        if mark in line and mark + " " not in line and following.count(mark) >= line.count(mark):
            cells = line.split(mark)
            if (
                all(len(cell) <= MAX_HEADING_CHARACTERS for cell in cells)
                and not cells[0][:1].isdigit()
            ):
                return (
                    mark if not re.search(r"\d,\d{3}\b(?!\d)|[(=]", line) or len(cells) > 3 else ""
                )
    return ""


class Layout:
    def __init__(self, block: "Block") -> None:
        self._block = block
        self.passages: list[Passage] = []

    def read(self, text: str, offset: int, scope: Section, label: Label, depth: int = 0) -> None:
        """Reads a stretch of the block. Its records are read by field, and the rest by line."""
        done = 0
        if "{" in text and depth < MAX_NESTING:
            group = scope
            for record in records(text):
                between = text[done : record.start]
                self._read_rest(between, offset + done, scope, label, depth)
                if between.rstrip().endswith("["):
                    group = Section(scope, NO_TERMS)
                self._read_record(text, record, offset, group, depth)
                done = record.end
        self._read_rest(text[done:], offset + done, scope, label, depth)

    def _read_rest(self, text: str, offset: int, scope: Section, label: Label, depth: int) -> None:
        if ESCAPED_BREAK in text or ESCAPED_QUOTE in text:
            opened = text.replace(ESCAPED_BREAK, "\n").replace(ESCAPED_QUOTE, '"')
            self.read(opened, offset, scope, label, depth + 1)
        elif "\n" in text:
            self._read_lines(text, offset, scope)
        elif text:
            self._read_prose(text, offset, scope, label)

    def _read_record(
        self, text: str, record: ParsedRecord, offset: int, outer: Section, depth: int
    ) -> None:
        headings = {field.owner: field.heading for field in record.fields}
        scopes = {record.start: Section(outer, NO_TERMS, is_record=True)}
        for owner, holder in record.outer.items():
            heading = _heading_terms(headings.get(owner, ""))
            scopes[owner] = Section(scopes[holder], heading, is_record=True)
        for field in record.fields:
            start, end = field.value_start + field.is_string, field.end - field.is_string
            scope, label = scopes[field.owner], label_of(field.name)
            if end - start > _SHORT_VALUE_CHARACTERS or ESCAPED_BREAK in text[start:end]:
                self.read(
                    text[start:end], offset + start, Section(scope, NO_TERMS), label, depth + 1
                )
            elif start < end:
                self.passages.append(
                    Passage(self._block, offset + start, offset + end, scope, label)
                )

    def _read_lines(self, text: str, offset: int, outer: Section) -> None:
        lines = text.split("\n")
        section = paragraph = Section(outer, NO_TERMS)
        header = self._block.table_header if offset == 0 else ""
        mark = header and delimiter_of(header, lines[0])
        columns = _columns(header, mark) if mark else []
        start = position = indent = 0
        is_code = False
        for line, following in zip(lines, [*lines[1:], ""], strict=True):
            end, bare = position + len(line) + 1, line.lstrip()
            mark = mark if mark and mark in line else ""
            opens = "" if mark or is_code else delimiter_of(line, following)
            is_heading = (
                len(line) <= MAX_HEADING_CHARACTERS and not is_code and bool(_HEADING(line))
            )
            is_fence, depth = bare.startswith("```"), len(line) - len(bare)
            if (
                mark
                or opens
                or is_heading
                or is_fence
                or not bare
                or depth < indent
                or _NUMBERED(line)
            ):
                self._read_prose(text[start:position], offset + start, paragraph, NO_LABEL, is_code)
                if is_heading and not depth and bare[0] != "-":
                    section = Section(outer, _heading_terms(line))
                paragraph, start = Section(section, NO_TERMS), position
            if opens:
                mark, columns = opens, _columns(line, opens)
            elif mark and not _RULER(line):
                self._read_row(line, offset + position, mark, columns, section)
            if mark or is_fence:
                start, is_code = end, is_code ^ is_fence
            position, indent = end, depth
        self._read_prose(text[start:], offset + start, paragraph, NO_LABEL, is_code)

    def _read_row(
        self, line: str, offset: int, mark: str, columns: list[Label], outer: Section
    ) -> None:
        row, cells = Section(outer, NO_TERMS, is_record=True), _cells(line, mark)
        first = (
            label_of(line[cells[0][0] : cells[0][1]][:MAX_HEADING_CHARACTERS])
            if cells
            else NO_LABEL
        )
        for index, (start, end) in enumerate(cells):
            label = columns[index] if index < len(columns) else NO_LABEL
            if index and first.units and "(" in line[: cells[0][1]]:
                label = replace(label, units=first.units, scale=first.scale)
            if end - start > MAX_HEADING_CHARACTERS:
                self._read_prose(line[start:end], offset + start, row, label)
            elif start < end:
                self.passages.append(Passage(self._block, offset + start, offset + end, row, label))

    def _read_prose(
        self, text: str, offset: int, scope: Section, label: Label, is_code: bool = False
    ) -> None:
        may_have_keys = ":" in text or "=" in text
        for start, end in sentences(text):
            passage = Passage(self._block, offset + start, offset + end, scope, label)
            if may_have_keys and (keyed := _KEYED(text, start, end)):
                passage.label = label_of(name_in_words(keyed[1]))
                passage.value_start = offset + keyed.end()
            passage.is_code = is_code
            self.passages.append(passage)


def _cells(line: str, mark: str) -> list[tuple[int, int]]:
    spans = [cell.span(cell.lastindex or 0) for cell in _CELLS[mark](line)]
    spans = [(start, start + len(line[start:end].rstrip())) for start, end in spans]
    return spans[1:] if line.lstrip().startswith("|") else spans


def _columns(header: str, mark: str) -> list[Label]:
    """A unit in the first heading, as in "Item ($m)", holds for every column that has none."""
    names = [name_in_words(header[start:end]) for start, end in _cells(header, mark)]
    labels = [label_of(name) for name in names]
    corner = labels[0] if names and "(" in names[0] else NO_LABEL
    for index, (name, label) in enumerate(zip(names, labels, strict=True)):
        if not label.units and (corner.units or corner.scale != 1):
            label = replace(label, units=corner.units, scale=corner.scale)
        labels[index] = replace(label, stems=_heading_terms(name))
    return labels


def _heading_terms(heading: str) -> Terms:
    """Its stems, and any ID or year in it."""
    if heading.replace(" ", "").isalpha():
        return label_of(heading).stems
    coded = re.findall(r"[a-z]*[-_]?\d[a-z0-9]{2,}", heading.lower())
    return stems_in(heading).union(["#" + re.sub("[-_]", "", code) for code in coded])
