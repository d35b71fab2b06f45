"""`handrail reject`: refuse one call."""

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
    """Refuse a held call, whoever else approves it.

    The agent is given the --note. The status is 1 if the order is refused.
    """
    if scope := spelled_out(signer, call_id, tool, arguments, server):
        signer.issue(signer.reviewer.reject, scope)
        return
    call = held(signer, call_id, tool, server)
    signer.confirm("Reject this call?")
    signer.issue(signer.reviewer.reject, call)
