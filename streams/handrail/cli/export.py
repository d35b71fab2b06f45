"""handrail export."""

import re
import sys
from collections.abc import Iterator
from hashlib import sha256
from itertools import islice
from mmap import ACCESS_READ, mmap
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any, NoReturn, cast

import click

from handrail.cli.ledger_options import (
    checkpoint_options,
    counted,
    filter_options,
    print_verification,
    progress_bar,
    source_options,
)
from handrail.core.wording import quoted
from handrail.errors import HandrailError
from handrail.printable import printable

if TYPE_CHECKING:
    from handrail.audit import Filter, History, Verification
    from handrail.ledger.reader import Source


@click.command()
@click.option(
    "--session", "session_id", metavar="ID", help="The session. Not needed if FILE has only one."
)
@click.option("--event", metavar="ID", help="Only this event, and all that led to it.")
@click.option("--redact", is_flag=True, help="Leave out all content. The export still verifies.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["json", "pdf", "csv"]),
    help="The default is pdf or csv if --output ends so, and otherwise json.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    help="The file to write, readable only by you, or a folder to put a file for each session in. "
    "The default is stdout.",
)
@filter_options
@checkpoint_options
@source_options
def command(
    source: "Source",
    where: "Filter",
    session_id: str | None,
    event: str | None,
    redact: bool,
    form: str | None,
    output: Path | None,
    **signed: Any,
) -> None:
    """Write sessions as JSON that verifies offline or as PDF reports, or decisions as CSV.

    FILE is a ledger, an export, or an archive's folder or URL. With --checkpoints, the JSON carries
    the proof that ties it to the signer's public key. CSV has a row for each entry that matches.

    What does not verify is still exported, and the exit status is 1.
    """
    from handrail.audit import export_json, export_pdf
    from handrail.ledger.files import check_replaceable

    to_folder = output is not None and output.is_dir()
    ending = output.suffix.lower() if output and not to_folder else ""
    form = form or {".pdf": "pdf", ".csv": "csv"}.get(ending, "json")
    if form == "pdf" and output is None and click.get_text_stream("stdout").isatty():
        raise click.UsageError("a PDF needs --output FILE")
    in_folder = isinstance(source, Path) and source.is_dir() and source.resolve()
    if output and in_folder and output.resolve().is_relative_to(in_folder):
        raise click.UsageError("--output is in the archive, where no erasure would reach it")
    if output and isinstance(source, Path) and output.exists() and output.samefile(source):
        raise click.UsageError("--output would overwrite the file that is being read")
    if output:
        check_replaceable(output)
    if form == "csv":
        if event or to_folder:
            raise click.UsageError("CSV is one file, and takes no --event or folder")
        _finish(_write_csv(source, session_id, where, redact, output, signed))
    if session_id and where:
        raise click.UsageError("give --session or filters, but not both")
    found = _histories(source, session_id, where, to_folder, signed)
    written, failed = 0, None
    for past in found:
        if signed["checkpoints"] and past.proof is None:
            raise HandrailError(
                f"no checkpoint covers the session {quoted(past.session_id)} yet; "
                "run `handrail checkpoint`"
            )
        document = (export_pdf if form == "pdf" else export_json)(past, event, redact=redact)
        _write(
            output / _file_name(past.session_id, form) if output and to_folder else output, document
        )
        written += 1
        if not to_folder:
            _finish(past.verification)
        if not past.verification.ok:
            print_verification(failed := past.verification, err=True)
    if not written:
        raise HandrailError("no session matches")
    click.echo(f"Exported {counted(written, 'session')}.", err=True)
    raise SystemExit(1 if failed else 0)


def _histories(
    source: "Source", session_id: str | None, where: "Filter", several: bool, signed: dict[str, Any]
) -> Iterator["History"]:
    from handrail.audit import histories, history

    if session_id or not (where or several):
        return iter([history(source, session_id or _only_session(source), **signed)])
    found = histories(source, where, **signed)
    if several:
        return found
    if len(first := list(islice(found, 2))) > 1:
        raise click.UsageError(
            "several sessions match; make --output a folder that exists, or use --format csv"
        )
    return iter(first)


def _write_csv(
    source: "Source",
    session_id: str | None,
    where: "Filter",
    redact: bool,
    output: Path | None,
    signed: dict[str, Any],
) -> "Verification":
    from handrail.audit import export_csv

    # A failure halfway must not leave a file that looks whole.
    with TemporaryFile() as table, progress_bar("Reading") as progress:
        result = export_csv(
            source, table, where, session_id=session_id, redact=redact, progress=progress, **signed
        )
        table.flush()
        with mmap(table.fileno(), 0, access=ACCESS_READ) as document:
            _write(output, cast(bytes, document))
    return result


def _write(output: Path | None, document: bytes) -> None:
    from handrail.ledger.files import write_private

    if output is None:
        sys.stdout.buffer.write(document)
        sys.stdout.buffer.flush()
    else:
        write_private(output, document)
        click.echo(f"Wrote {printable(str(output))}.", err=True)


def _finish(verification: "Verification") -> NoReturn:
    print_verification(verification, err=True)
    raise SystemExit(0 if verification.ok else 1)


def _file_name(session_id: str, form: str) -> str:
    """The digest keeps apart the IDs that differ only in case, or in what is left out."""
    readable = re.sub("[^A-Za-z0-9]+", "-", session_id)[:80].strip("-") or "session"
    return f"{readable}-{sha256(session_id.encode()).hexdigest()[:12]}.{form}"


def _only_session(source: "Source") -> str:
    from handrail.audit.verifying import Verifier
    from handrail.kafka.connection import Connection

    from_file = not isinstance(source, Connection)
    found: set[str] = set()
    verifier = Verifier()
    for entry in verifier.read(source) if from_file else ():
        found.add(entry.header.session_id)
        if len(found) > 1:
            break
    if from_file and not found:
        raise HandrailError(str(verifier.result().faults[0]))
    if len(found) != 1:
        raise click.UsageError("name a session with --session; `handrail sessions` lists them")
    return found.pop()
