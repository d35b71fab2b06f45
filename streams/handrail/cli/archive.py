"""`handrail archive`: move old sessions out of Kafka."""

import re
from datetime import timedelta
from typing import TYPE_CHECKING

import click

from handrail.cli.connection_options import connection_options
from handrail.cli.ledger_options import counted, json_option, print_json
from handrail.printable import printable

if TYPE_CHECKING:
    from handrail.kafka.connection import Connection

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def _age(context: click.Context, parameter: click.Parameter, text: str | None) -> timedelta | None:
    if text is None:
        return None
    found = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]{1,6})?) ?([smhdw])", text.strip())
    if found is None:
        raise click.BadParameter("give a number and s, m (minutes), h, d or w, as in 180d")
    return timedelta(**{_UNITS[found[2]]: float(found[1])})


@click.command()
@connection_options(required=True)
@click.option("--to", required=True, metavar="FOLDER_OR_URL", help="Such as s3://bucket/handrail.")
@click.option(
    "--older-than",
    metavar="AGE",
    callback=_age,
    help="Such as 180d.  [default: the policy's retention.archive_after_days]",
)
@click.option(
    "--close-idle",
    is_flag=True,
    help="Also close and archive the sessions that are open, but have been idle that long.",
)
@json_option
def command(
    connection: "Connection", to: str, older_than: timedelta | None, close_idle: bool, as_json: bool
) -> None:
    """Move old closed sessions to a folder or a bucket, and then trim the log and the ledger.

    Open sessions, sessions under a legal hold, completed keys and budgets stay on Kafka. Workers
    must be running. If it is interrupted, nothing is lost: run it again.
    """
    from handrail.audit import archive

    done = archive(connection, to, older_than, close_idle=close_idle)
    if as_json:
        print_json(done)
        return
    moved = f"{counted(done.sessions, 'session')} ({counted(done.entries, 'entry', 'entries')})"
    click.echo(f"Archived {moved} to {printable(done.location)}.")
    if done.erased:
        click.echo(f"Emptied the copies of {counted(done.erased, 'erased session')}.")
    if done.kept_open:
        advice = "" if close_idle else "; --close-idle archives those that are only open"
        click.echo(f"Kept {counted(done.kept_open, 'old session')} open or in doubt{advice}.")
    if done.kept_on_hold:
        click.echo(f"Kept {counted(done.kept_on_hold, 'old session')} under a legal hold.")
