"""handrail sessions."""

from typing import TYPE_CHECKING

import click

from handrail.cli.ledger_options import (
    filter_options,
    json_option,
    print_json,
    progress_bar,
    source_options,
)
from handrail.printable import printable

if TYPE_CHECKING:
    from handrail.ledger.filters import Filter
    from handrail.ledger.reader import Source

_ROW = "{:<7} {:>7} {:>7} {:>5}  {:<23}  {}"


@click.command()
@click.option(
    "--state", type=click.Choice(["open", "frozen", "closed"]), help="Only sessions in this state."
)
@filter_options
@json_option
@source_options
def command(source: "Source", where: "Filter", state: str | None, as_json: bool) -> None:
    """List the sessions in the ledger, or those that match.

    FILE is a ledger in JSON Lines, a JSON export, or an archive's folder or URL; without one, the
    ledger topic is read. A session matches if one entry meets all the filters, though --text may
    be in another.
    """
    from handrail.audit import sessions
    from handrail.audit.verifying import moment

    with progress_bar("Reading") as progress:
        summaries = sessions(source, where, progress=progress)
    if not as_json:
        heading = _ROW.format("STATE", "EVENTS", "REFUSED", "HELD", "LAST ENTRY", "SESSION")
        click.secho(heading, bold=True)
    for each in summaries:
        if state not in (None, each.state):
            continue
        if as_json:
            print_json(each)
            continue
        counts = (each.events, each.refused, each.held)
        row = _ROW.format(each.state, *counts, moment(each.updated_at), printable(each.session_id))
        if each.erased_at is not None:
            row += printable(f"  (erased by {each.erased_by} at {moment(each.erased_at)})")
        click.secho(row, fg="magenta" if each.state == "frozen" else None)
