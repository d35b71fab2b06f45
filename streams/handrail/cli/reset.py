"""`handrail reset`: end a freeze."""

import re

import click

from handrail.cli.orders.desk import Desk, desk_options
from handrail.cli.orders.showing import show_freeze
from handrail.errors import HandrailError


@click.command()
@click.option(
    "--freeze-hash",
    metavar="HASH",
    help="End only this freeze: its decision's entry_hash. --print needs it.",
)
@desk_options
def command(desk: Desk, freeze_hash: str | None) -> None:
    """Take a frozen session back to its last verified state.

    Nothing is erased, and the order cannot end a later freeze. The status is 1 if it is refused.
    """
    from handrail.client.reviewer import FreezeHash
    from handrail.core.wording import quoted

    if freeze_hash is not None:
        freeze_hash = freeze_hash.strip().lower()
        if not re.fullmatch("[0-9a-f]{64}", freeze_hash):
            raise click.UsageError("--freeze-hash takes 64 hexadecimal digits")
        desk.issue(desk.reviewer.reset, FreezeHash(desk.session_id, freeze_hash))
        return
    if desk.offline:
        raise click.UsageError("--print needs --freeze-hash, which `handrail pending` shows")
    if not desk.pending.freezes:
        raise HandrailError(f"session {quoted(desk.session_id)} is not frozen")
    freeze = desk.pending.freezes[0]
    show_freeze(freeze, whole=True, err=True)
    desk.confirm("Reset this session?")
    desk.issue(desk.reviewer.reset, freeze)
