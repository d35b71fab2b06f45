"""`handrail reject`: refuse one call."""

import click

from handrail.cli.orders.choosing import call_options, held, spelled_out
from handrail.cli.orders.desk import Desk, desk_options


@click.command()
@call_options
@desk_options
def command(
    desk: Desk, call_id: str | None, tool: str | None, arguments: str | None, server: str | None
) -> None:
    """Refuse a held call, whoever else approves it.

    The agent is given the --note. The status is 1 if the order is refused.
    """
    if scope := spelled_out(desk, call_id, tool, arguments, server):
        desk.issue(desk.reviewer.reject, scope)
        return
    call = held(desk, call_id, tool, server)
    desk.confirm("Reject this call?")
    desk.issue(desk.reviewer.reject, call)
