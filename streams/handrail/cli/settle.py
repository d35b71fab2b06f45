"""`handrail settle`: say what became of a call in doubt."""

import click

from handrail.cli.orders.showing import show_call
from handrail.cli.orders.signing import OrderSigner, signer_options


@click.command()
@click.option("--call", "call_id", required=True, metavar="ID", help="The call in doubt.")
@click.option("--result", metavar="TEXT", help="It ran. Retries are given this result.")
@click.option("--not-run", is_flag=True, help="It did not run. A retry may run it.")
@signer_options
def command(signer: OrderSigner, call_id: str, result: str | None, not_run: bool) -> None:
    """Say whether a call in doubt ran, which frees its key and its lock.

    A call is in doubt when its lease has run out with no result. Find out from the tool's own
    system what happened. The status is 1 if the order is refused.
    """
    if not_run == (result is not None):
        raise click.UsageError("give either --result TEXT or --not-run")
    for call in () if signer.offline else signer.pending.in_doubt:
        if call.call_id == call_id:
            show_call(call, err=True)
            signer.confirm(f"Settle that this call {'did not run' if not_run else 'ran'}?")
    signer.issue(signer.reviewer.settle, signer.session_id, call_id, result)
