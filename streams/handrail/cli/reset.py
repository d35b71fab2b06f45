"""`handrail reset`: end a freeze."""

import re

import click

from handrail.cli.orders.showing import show_freeze
from handrail.cli.orders.signing import OrderSigner, signer_options
from handrail.errors import HandrailError


@click.command()
@click.option(
    "--freeze-hash",
    metavar="HASH",
    help="End only this freeze: its decision's entry_hash. --print needs it.",
)
@signer_options
def command(signer: OrderSigner, freeze_hash: str | None) -> None:
    """Take a frozen session back to its last verified state.

    Nothing is erased, and the order cannot end a later freeze. The status is 1 if it is refused.
    """
    from handrail.client.reviewer import FreezeHash
    from handrail.core.wording import quoted

    if freeze_hash is not None:
        freeze_hash = freeze_hash.strip().lower()
        if not re.fullmatch("[0-9a-f]{64}", freeze_hash):
            raise click.UsageError("--freeze-hash takes 64 hexadecimal digits")
        signer.issue(signer.reviewer.reset, FreezeHash(signer.session_id, freeze_hash))
        return
    if signer.offline:
        raise click.UsageError("--print needs --freeze-hash, which `handrail pending` shows")
    if not signer.pending.freezes:
        raise HandrailError(f"session {quoted(signer.session_id)} is not frozen")
    freeze = signer.pending.freezes[0]
    show_freeze(freeze, whole=True, err=True)
    unread = "nobody is here to read this freeze; name it with --freeze-hash, or give --yes"
    signer.confirm("Reset this session?", unattended=unread)
    signer.issue(signer.reviewer.reset, freeze)
