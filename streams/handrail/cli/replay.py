"""handrail replay."""

from typing import TYPE_CHECKING

import click

from handrail.cli.ledger_options import (
    counted,
    extent,
    json_option,
    print_faults,
    print_json,
    print_unchecked,
    progress_bar,
    session_option,
    source_options,
)

if TYPE_CHECKING:
    from handrail.audit import Replay
    from handrail.wire.ledger import Source


@click.command()
@session_option
@click.option(
    "--allow-other-engines",
    is_flag=True,
    help="Pass even if some entries, written by another engine version, could only be verified.",
)
@json_option
@source_options
def command(
    source: "Source", session_id: str | None, allow_other_engines: bool, as_json: bool
) -> None:
    """Decide every past event again, and compare with the ledger.

    With --brokers the log is folded again. FILE, a ledger or an export, is replayed from the
    events that it holds. No judge or Redis is needed, and nothing is written.

    Exits 0 if the ledger comes out byte for byte, 1 if not, and 2 if the replay could not run.
    """
    from handrail.audit import replay

    with progress_bar("Replaying") as progress:
        result = replay(
            source, session_id, allow_other_engines=allow_other_engines, progress=progress
        )
    if as_json:
        print_json(result)
    else:
        _print_replay(result)
    raise SystemExit(0 if result.ok else 1)


def _print_replay(result: "Replay") -> None:
    from handrail.core.entries import ENGINE

    print_faults(result.faults, result.fault_count)
    same = extent(result.entries, result.sessions)
    if result.faults:
        click.secho(f"Replay failed: {counted(result.fault_count, 'fault')}.", fg="red", bold=True)
    elif result.entries:
        click.secho(f"Replayed {same}: the same, byte for byte.", fg="green", bold=True)
    if result.other_engine:
        versions = ", ".join(map(str, sorted(result.engines)))
        click.secho(
            f"Not replayed: {counted(result.other_engine, 'entry', 'entries')} from engine version "
            f"{versions}; this release has version {ENGINE}. Their hashes verify. Replay them with "
            "the release that wrote them, or pass over them with --allow-other-engines.",
            fg="yellow",
        )
    if result.pending:
        pending = counted(result.pending, "entry", "entries")
        click.echo(f"The log is ahead of the ledger by {pending}, which workers have yet to write.")
    print_unchecked(result.unchecked)
