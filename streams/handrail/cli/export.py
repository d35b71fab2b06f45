"""handrail export."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from handrail.cli.ledger_options import checkpoint_options, print_verification, source_options
from handrail.errors import HandrailError
from handrail.printable import printable

if TYPE_CHECKING:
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
    type=click.Choice(["json", "pdf"]),
    help="The default is pdf if --output ends in .pdf, and otherwise json.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to write, readable only by you. The default is stdout.",
)
@checkpoint_options
@source_options
def command(
    source: "Source",
    session_id: str | None,
    event: str | None,
    redact: bool,
    form: str | None,
    output: Path | None,
    **signed: Any,
) -> None:
    """Write a session as JSON that verifies offline, or as a PDF report.

    With --checkpoints, the JSON carries the proof that ties it to the signer's public key.

    A session that does not verify is still exported, marked as such, and the exit status is 1.
    """
    from handrail.audit import export_json, export_pdf, history
    from handrail.ledger.files import check_replaceable, write_private

    as_pdf = form == "pdf" if form else output is not None and output.suffix.lower() == ".pdf"
    if as_pdf and output is None and click.get_text_stream("stdout").isatty():
        raise click.UsageError("a PDF needs --output FILE")
    if output and isinstance(source, Path) and output.exists() and output.samefile(source):
        raise click.UsageError("--output would overwrite the file that is being read")
    if output:
        check_replaceable(output)
    past = history(source, session_id or _only_session(source), **signed)
    if signed["checkpoints"] and past.proof is None:
        raise HandrailError("no checkpoint covers this session yet; run `handrail checkpoint`")
    document = (export_pdf if as_pdf else export_json)(past, event, redact=redact)
    if output is None:
        click.echo(document, nl=False)
    else:
        write_private(output, document)
        click.echo(f"Wrote {printable(str(output))}.", err=True)
    print_verification(past.verification, err=True)
    raise SystemExit(0 if past.verification.ok else 1)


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
