"""Cuts a document into passages: JSON by field, tables by cell, and the rest by sentence."""

import re
from bisect import bisect_left
from collections.abc import Iterator

from msgspec.structs import replace

from handrail.analysis.reading import records
from handrail.analysis.reading.folding import Folded, lowered
from handrail.analysis.reading.passages import PROSE, Original, Passage, Setting
from handrail.analysis.reading.sentences import sentences
from handrail.analysis.reading.units import unit_of_heading
from handrail.analysis.reading.words import stems_of, words_of, words_of_name
from handrail.core.documents import Document

_MARKER = re.compile(
    r"[ \t>]{0,24}+(?:(?P<heading>#{1,6})|[-*+]|\*{0,2}\(?(?:[0-9]{1,3}|[a-z])[.)]\*{0,2})"
    r"[ \t]++(?:[0-9]{1,2}(?:\.[0-9]{1,2})*+[.)] |\[[ x]\] )?"
)
_RULE = re.compile(r"[ |:+]*+-[ |:+\r-]*+")
_CSV_HEADER = re.compile(
    r"[A-Za-z_][\w ()%$-]{0,40}+(?:([,\t;])[A-Za-z_][\w ()%$-]{0,40}+)++\r?", re.ASCII
)
_ASSIGNMENT = re.compile(
    r"[ \t]{0,24}+([A-Za-z][\w .()$%-]{0,60}?) ?[:=] ?"
    r"(?=(?:[0-9.-]++|[Tt]rue|[Ff]alse)[;,]?\s*+$)",
    re.ASCII,
)
# A long line that stops in mid-sentence, before one that is no setting or log entry.
_WRAPPED = re.compile(
    r"\n(?:(?<=[a-z,]\n)|(?<=[a-z,]\r\n))(?<=[^\n]{60}\n)(?=[a-z]++[ ,.][^\n=:]{0,200}+(?:\n|$))"
)
_CSV_CELLS = {gap: re.compile(rf'(?:^|{gap})("[^"]*+"|[^{gap}]*+)') for gap in ",\t;"}
_PIPE_CELLS = re.compile(r"(?:^ *+\|?|\|)([^|]*+)")
_FENCE = re.compile(r"^ {0,8}```", re.MULTILINE)
_CODE = Setting(lead="```")
_LEAD_CHARACTERS = 100
_COLUMNS = 100

Line = tuple[int, str]


def passages_of(document: Document) -> list[Passage]:
    original = Original(document, Folded(document.text))
    text = original.folded.text
    passages: list[Passage] = []
    fences = [fence.start() for fence in _FENCE.finditer(text)] if "```" in text else []
    done = 0
    while "{" in text and (opening := records.OPENING.search(text, done)):
        passages += _prose(original, done, text[done : opening.start()], fences)
        values, end = records.read_record(original, opening.start())
        passages += values
        done = max(end, opening.start() + 1)
    passages += _prose(original, done, text[done:], fences)
    return passages


def _prose(original: Original, start: int, text: str, fences: list[int]) -> Iterator[Passage]:
    if "\n" in text:
        text = _WRAPPED.sub(" ", text).replace("\r ", "  ")
    lines: list[Line] = []
    for line in text.split("\n"):
        lines.append((start, line))
        start += len(line) + 1
    listing = PROSE
    number = 0
    while number < len(lines):
        start, line = lines[number]
        if table := _table_at(lines, number):
            cells, rows = table
            yield from _cells(original, cells, rows)
            number += len(rows) + (cells is _PIPE_CELLS)
            continue
        number += 1
        marker = _MARKER.match(line)
        if marker:
            start, line = start + marker.end(), line[marker.end() :]
        setting = listing if marker and not marker["heading"] else PROSE
        if bisect_left(fences, start) % 2:
            setting = _CODE
        if assignment := _ASSIGNMENT.match(line):
            field = _field(assignment[1], setting.around, start, start + assignment.start(1))
            setting = replace(field, lead=setting.lead)
        yield from sentences(original, start, line, setting)
        if bare := line.strip(" \t\r"):
            leads = bare.rstrip("*").endswith(":") or (bare[:2] == "**" == bare[-2:])
            if leads or (marker and marker["heading"]):
                lead = lowered(bare[-_LEAD_CHARACTERS:])
                listing = Setting(around=stems_of(words_of(lead)), lead=lead)
            elif not marker:
                listing = PROSE


def _field(name: str, around: frozenset[str], record: int, opening: int) -> Setting:
    name = name[:_LEAD_CHARACTERS]
    unit, scale = unit_of_heading(name)
    return Setting(name, stems_of(words_of_name(name)), around, "", unit, scale, record, opening)


def _table_at(lines: list[Line], first: int) -> tuple[re.Pattern[str], list[Line]] | None:
    """The pattern for a table's cells, and its rows, the header first."""
    if first + 1 == len(lines):
        return None
    header, following = lines[first][1], lines[first + 1][1]
    if "|" in header and _RULE.fullmatch(following):
        cells, gap, body = _PIPE_CELLS, "|", first + 2
    elif (names := _CSV_HEADER.fullmatch(header)) and names[1] in following:
        cells, gap, body = _CSV_CELLS[names[1]], names[1], first + 1
    else:
        return None
    end = body
    while end < len(lines) and gap in lines[end][1]:
        end += 1
    return cells, [lines[first], *lines[body:end]]


def _cells(original: Original, cells: re.Pattern[str], rows: list[Line]) -> Iterator[Passage]:
    columns = [
        _field(cell[1].strip(' *"\r'), PROSE.around, -1, -1) for cell in cells.finditer(rows[0][1])
    ][:_COLUMNS]
    for cell in cells.finditer(rows[0][1]):
        yield from sentences(original, rows[0][0] + cell.start(1), cell[1], PROSE)
    for start, row in rows[1:]:
        found = list(cells.finditer(row))
        numbered = columns[0].name in ("#", "No", "No.", "Rank", "Step") and len(found) > 1
        label = _field(found[numbered][1].strip(' *"'), PROSE.around, -1, -1)
        for column, cell in enumerate(found[numbered:], numbered):
            heading = columns[column] if column < len(columns) else PROSE
            # A unit may stand at the top of the column or at the start of the row.
            measure = label if heading.unit is PROSE.unit and column > numbered else heading
            setting = replace(
                heading,
                around=label.named,
                unit=measure.unit,
                scale=measure.scale,
                record=start,
                opening=start,
                row=label.name,
            )
            yield from sentences(original, start + cell.start(1), cell[1], setting)
