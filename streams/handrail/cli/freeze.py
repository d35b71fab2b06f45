"""`handrail freeze`: stop a session."""

import click

from handrail.cli.orders.signing import OrderSigner, signer_options


@click.command()
@signer_options
def command(signer: OrderSigner) -> None:
    """Stop a session until a signed reset.

    Its held events are blocked and its unspent approvals are void. A tool that is already running
    is not stopped. It never asks first. The status is 1 if the order is refused.
    """
    signer.issue(signer.reviewer.freeze, signer.session_id)
