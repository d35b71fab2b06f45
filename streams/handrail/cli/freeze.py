"""`handrail freeze`: stop a session."""

import click

from handrail.cli.orders.desk import Desk, desk_options


@click.command()
@desk_options
def command(desk: Desk) -> None:
    """Stop a session until a signed reset.

    Its held events are blocked and its unspent approvals are void. A tool that is already running
    is not stopped. It never asks first. The status is 1 if the order is refused.
    """
    desk.issue(desk.reviewer.freeze, desk.session_id)
