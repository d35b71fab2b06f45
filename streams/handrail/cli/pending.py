"""`handrail pending`: what is waiting for a reviewer."""

from typing import TYPE_CHECKING

import click

from handrail.cli.ledger_options import (
    json_option,
    print_json,
    progress_bar,
    session_option,
    source_options,
)
from handrail.cli.orders.showing import show_call, show_freeze

if TYPE_CHECKING:
    from handrail.ledger.reader import Source


@click.command()
@source_options
@session_option
@json_option
def command(source: "Source", session_id: str | None, as_json: bool) -> None:
    """List held calls, frozen sessions and calls in doubt.

    It reads the ledger, from --brokers or from FILE. With --session, only that session's partition
    is read.
    """
    from handrail.ledger.projections import PendingWork
    from handrail.ledger.reader import LedgerReader

    with LedgerReader(source, session_id) as ledger, progress_bar("Reading") as progress:
        pending = PendingWork(ledger.read(progress, growing=True)).pending()
    if as_json:
        print_json(pending)
        return
    if not (pending.calls or pending.freezes or pending.in_doubt):
        click.echo("Nothing is waiting for a reviewer.")
    for call in pending.calls:
        _heading("Held for approval", "yellow", "handrail approve, handrail reject")
        show_call(call)
    for freeze in pending.freezes:
        _heading("Frozen", "magenta", "handrail reset")
        show_freeze(freeze)
    for call in pending.in_doubt:
        _heading("In doubt", "red", "handrail settle")
        show_call(call)


def _heading(state: str, colour: str, commands: str) -> None:
    click.echo(click.style(state, fg=colour, bold=True) + click.style(f"  ({commands})", dim=True))
