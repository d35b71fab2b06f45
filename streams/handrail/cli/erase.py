"""`handrail erase`: make a session's content unreadable for good."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from handrail.cli.ledger_options import print_json
from handrail.cli.orders.showing import utc_time
from handrail.cli.orders.signing import OrderSigner, signer_options
from handrail.errors import HandrailError
from handrail.printable import printable

if TYPE_CHECKING:
    from handrail.client import Erasure
    from handrail.core.policy import Policy


@click.command()
@click.option(
    "--policy",
    "policy_file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="For a FILE that no guard has open: who may erase. The default is its latest policy.",
)
@signer_options
def command(signer: OrderSigner, policy_file: Path | None) -> None:
    """Erase a session's content, and close the session. This cannot be undone.

    Its hashes stay, so the ledger still verifies, and its idempotency keys still prevent a second
    run. It prints what is left elsewhere, and until when. The status is 1 if the order is refused.
    """
    from handrail.client import Refused
    from handrail.core.policy import Policy
    from handrail.core.wording import quoted

    if signer.offline:
        signer.issue(signer.reviewer.erase, signer.session_id)
        return
    name = quoted(signer.session_id)
    policy = None if policy_file is None else Policy.load(policy_file)
    if isinstance(signer.ledger, Path) and not signer.entries:
        raise HandrailError(f"{signer.ledger} holds no session {name}")
    unread = "an erasure cannot be undone, and nobody is here to confirm it; give --yes"
    signer.confirm(printable(f"Erase the session {name} for good?"), unattended=unread)
    try:
        erasure = _erase(signer, policy)
    except Refused as refusal:
        raise click.ClickException(printable(f"{refusal} [{refusal.decision.reason}]")) from None
    print_json(erasure) if signer.as_json else _show(erasure)


def _erase(signer: OrderSigner, policy: "Policy | None") -> "Erasure":
    from handrail.cli.orders.signing import latest_policy_in
    from handrail.client import Guard, erasure
    from handrail.integrations.mcp import reviewer_socket
    from handrail.ledger.reader import LedgerReader

    ledger = signer.ledger
    if isinstance(ledger, Path) and not reviewer_socket.is_taking_orders(ledger):
        policy = policy or latest_policy_in(ledger)
        signer.reviewer.deployment = signer.reviewer.deployment or policy.tables.deployment
        token = signer.token(signer.reviewer.erase, signer.session_id)
        return erasure.erase_in_file(ledger, policy, token)
    if policy is not None:
        raise click.UsageError("--policy has no effect on workers or a proxy, which have their own")
    token = signer.token(signer.reviewer.erase, signer.session_id)
    if not isinstance(ledger, Path):
        with Guard(brokers=ledger) as guard:
            return guard.erase(token)
    decision = reviewer_socket.present(ledger, token)
    with LedgerReader(ledger, signer.session_id) as reader:
        return erasure.completed(decision, list(reader.read(growing=True)), None)


def _show(erasure: "Erasure") -> None:
    when = utc_time(erasure.erased_at)
    click.echo(
        printable(f'{erasure.erased_by} erased the session "{erasure.session_id}" at {when}.')
    )
    if erasure.archive:
        click.echo(printable(f"Its copy in the archive {erasure.archive} is erased too."))
    if erasure.left:
        click.echo("What may be left:")
    width = max((len(left.place) for left in erasure.left), default=0)
    for left in erasure.left:
        until = "no end is set, or known" if left.until is None else f"until {utc_time(left.until)}"
        click.echo(printable(f"  {left.place:<{width}}  {left.holds}: {until}"))
    click.echo("Backups, copies and earlier exports are not touched.")
