"""`handrail approve`: let one call run."""

import click

from handrail.cli.orders.choosing import call_options, held, spelled_out
from handrail.cli.orders.signing import OrderSigner, signer_options


@click.command()
@call_options
@signer_options
def command(
    signer: OrderSigner,
    call_id: str | None,
    tool: str | None,
    arguments: str | None,
    server: str | None,
) -> None:
    """Show a held call, and sign an approval of exactly that call.

    With --tool and --input, it approves the first call that is exactly so, even one that has not
    been made yet, and asks nothing. The status is 1 if the approval is refused.
    """
    if scope := spelled_out(signer, call_id, tool, arguments, server):
        signer.issue(signer.reviewer.approve, scope)
        return
    call = held(signer, call_id, tool, server)
    unread = "nobody is here to read this call; name it with --call, or give --yes"
    signer.confirm("Approve this call?", unattended=None if call_id else unread)
    signer.issue(signer.reviewer.approve, call)
