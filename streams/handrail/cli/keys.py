"""`handrail keys`: the master key that wraps the sessions' keys."""

from typing import TYPE_CHECKING

import click

from handrail.cli.connection_options import connection_options

if TYPE_CHECKING:
    from handrail.kafka.connection import Connection


@click.group()
def command() -> None:
    """Make and rotate the master key that wraps the sessions' keys."""


@command.command("new-master")
def new_master() -> None:
    """Print a new master key, for the file that HANDRAIL_MASTER_KEY_FILE names."""
    from handrail.ledger.master_keys import new_master_key

    click.echo(new_master_key())


@command.command()
@connection_options(required=True)
def rotate(connection: "Connection") -> None:
    """Wrap every session's key with the first master key in HANDRAIL_MASTER_KEY_FILE.

    Every worker and reader must have that key already. Afterwards the other keys in the file are
    no longer needed.
    """
    from handrail.ledger.session_keys import rewrap

    if connection.master_key_file is None:
        raise click.UsageError("name the master keys' file in HANDRAIL_MASTER_KEY_FILE")
    click.echo(f"Keys wrapped anew: {rewrap(connection):,}.")
