"""`handrail pending`: what is waiting for a reviewer."""

import shlex
from pathlib import Path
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
from handrail.printable import printable

if TYPE_CHECKING:
    from handrail.ledger.reader import Source


@click.command()
@source_options
@session_option
@click.option(
    "--reviewer", metavar="NAME", help="Only what this reviewer, by name or public key, may decide."
)
@json_option
def command(source: "Source", session_id: str | None, reviewer: str | None, as_json: bool) -> None:
    """List held calls, frozen sessions and calls in doubt.

    It reads the ledger, from --brokers or from FILE. With --session, only that session's partition
    is read.
    """
    from handrail.client.reviewer import pending_for
    from handrail.integrations.mcp.reviewer_socket import is_taking_orders
    from handrail.ledger.reader import LedgerReader

    with LedgerReader(source, session_id) as ledger, progress_bar("Reading") as progress:
        pending = pending_for(ledger.read(progress, growing=True), reviewer)
    if as_json:
        print_json(pending)
        return
    if not (pending.calls or pending.freezes or pending.in_doubt):
        click.echo(f"Nothing is waiting for {printable(reviewer or 'a reviewer')}.")
        return
    proxied = source if isinstance(source, Path) and is_taking_orders(source) else None
    for call in pending.calls:
        _heading("Held for approval", "yellow", "handrail approve, handrail reject")
        show_call(call)
        _show_command("approve", proxied, call.session_id, "--call", call.call_id)
    for freeze in pending.freezes:
        _heading("Frozen", "magenta", "handrail reset")
        show_freeze(freeze)
        _show_command("reset", proxied, freeze.session_id)
    for call in pending.in_doubt:
        _heading("In doubt", "red", "handrail settle")
        show_call(call)
        _show_command("settle", proxied, call.session_id, "--call", call.call_id)
    if isinstance(source, Path) and proxied is None:
        click.echo(
            "No running proxy takes orders for this file. Sign with --print, and give the token "
            "to guard.present.",
            err=True,
        )


def _show_command(order: str, ledger: Path | None, session_id: str, *more: str) -> None:
    if ledger is not None:
        words = ["handrail", order, str(ledger), "--session", session_id, *more]
        click.echo(f"  {printable(shlex.join(words))}  # with --key, or HANDRAIL_KEY")


def _heading(state: str, colour: str, commands: str) -> None:
    click.echo(click.style(state, fg=colour, bold=True) + click.style(f"  ({commands})", dim=True))
