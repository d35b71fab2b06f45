"""Decisions as CSV, for a spreadsheet: a row for each entry that a filter wants."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from io import StringIO
from typing import IO, Any

from msgspec.msgpack import Decoder, Encoder

from handrail.audit.verifying import Progress, Verification, Verifier, moment
from handrail.core.entries import Entry
from handrail.core.tokens import InvalidToken, read_unverified
from handrail.ledger.disk_map import disk_errors, temporary_database
from handrail.ledger.filters import Filter
from handrail.ledger.reader import Source

_FROM_HEADER = (
    *("time", "session_id", "seq", "event_id", "type", "agent", "tool", "server"),
    *("verdict", "reason", "would_verdict", "reviewers", "hash"),
)
_FROM_CONTENT = ("order", "order_tool", "rule", "message", "text", "input", "output")
COLUMNS = (*_FROM_HEADER, *_FROM_CONTENT)

CELL_CHARACTERS = 32_000
"""Excel's cells hold 32,767, and it spills the rest of a longer one into new rows."""
# A spreadsheet that splits at semicolons or tabs starts a cell, or a row, inside ours.
_STARTS_A_FORMULA = re.compile(r"""(^|[;\t\r\n])(?=[ "]{0,64}[=+\-@\uff1d\uff0b\uff0d\uff20])""")
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
_SCHEMA = """
CREATE TABLE rows (time INTEGER, session TEXT, seq INTEGER, header BLOB, content BLOB);
CREATE TABLE sessions (session TEXT PRIMARY KEY, has_text INTEGER, erased_before INTEGER)
"""

_pack, _unpack = Encoder().encode, Decoder(list[str]).decode


def export_csv(
    source: Source,
    file: IO[bytes],
    where: Filter | None = None,
    *,
    session_id: str | None = None,
    redact: bool = False,
    progress: Progress | None = None,
    **signed: Any,
) -> Verification:
    """Write the entries that match, oldest first, and verify the source on the way.

    `signed` takes `public_key`, `checkpoints` and `since`, as `verify` does.
    """
    verifier = Verifier(session_id, **signed)
    file.write("\ufeff".encode() + _line(COLUMNS))
    for row in _rows(verifier.read(source, progress), where or Filter(), redact):
        file.write(_line(map(_as_text, row)))
    return verifier.result()


def _rows(entries: Iterable[Entry], where: Filter, redact: bool) -> Iterator[list[str]]:
    """They wait on disk, since a session's text or its erasure may come after them."""
    with closing(temporary_database(_SCHEMA)) as database, disk_errors():
        for entry in entries:
            header = entry.header
            if entry.is_erasure:
                erased = (header.session_id, where.finds_text_in(entry), header.seq)
                database.execute("REPLACE INTO sessions VALUES (?, ?, ?)", erased)
            elif where.text is not None and where.finds_text_in(entry):
                query = "INSERT OR IGNORE INTO sessions VALUES (?, 1, 0)"
                database.execute(query, (header.session_id,))
            if where.matches(header):
                cells = _pack(_header_cells(entry)), _pack(_content_cells(entry))
                row = (header.time, header.session_id, header.seq, *cells)
                database.execute("INSERT INTO rows VALUES (?, ?, ?, ?, ?)", row)
        query = (
            "SELECT header, content, seq < erased_before FROM rows LEFT JOIN sessions "
            "USING (session) WHERE has_text OR ? ORDER BY time, session, seq"
        )
        for facts, content, is_erased in database.execute(query, (where.text is None,)):
            withheld = redact or is_erased
            yield _unpack(facts) + ([""] * len(_FROM_CONTENT) if withheld else _unpack(content))


def _header_cells(entry: Entry) -> list[str]:
    header = entry.header
    cells = (
        *(moment(header.time), header.session_id, str(header.seq), header.event_id, header.type),
        *(header.agent_id, header.tool, header.server, header.verdict, header.reason),
        *(header.would_verdict, ", ".join(header.reviewers), entry.hash),
    )
    return [cell or "" for cell in cells]


def _content_cells(entry: Entry) -> list[str]:
    order: tuple[str | None, str | None] = (None, None)
    if entry.token:
        with suppress(InvalidToken):
            token = read_unverified(entry.token)
            order = token.action, token.tool
    cells = (
        *order,
        entry.rule,
        entry.message,
        entry.text,
        entry.input,
        entry.output or entry.result,
    )
    return [cell or "" for cell in cells]


def _as_text(cell: str) -> str:
    cell = _CONTROLS.sub(lambda found: f"\\x{ord(found[0]):02x}", cell[: CELL_CHARACTERS + 1])
    cell = _STARTS_A_FORMULA.sub(r"\1'", cell)
    cell = f"'{cell}" if cell[:1].isspace() else cell
    # A spreadsheet counts in UTF-16.
    units = cell.encode("utf-16-le")
    if len(units) <= 2 * CELL_CHARACTERS:
        return cell
    return units[: 2 * CELL_CHARACTERS].decode("utf-16-le", "ignore") + " [cut]"


def _line(cells: Iterable[str]) -> bytes:
    csv.writer(line := StringIO(), quoting=csv.QUOTE_ALL).writerow(cells)
    return line.getvalue().encode()
