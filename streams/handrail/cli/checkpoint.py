"""handrail checkpoint."""

import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from handrail.cli.ledger_options import counted, print_faults, progress_bar, source_options
from handrail.errors import HandrailError

if TYPE_CHECKING:
    from handrail.audit.signing import Signer
    from handrail.ledger.reader import Source


@click.command()
@click.option(
    "--key",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="A private key from `handrail keygen`. Keep it where no worker can read it.",
)
@click.option(
    "--checkpoints",
    default="checkpoints",
    show_default=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder that holds the tree. Use the same one each time.",
)
@click.option(
    "--origin",
    help="A name for this ledger, such as example.com/handrail. The default is a random one.",
)
@click.option(
    "--every",
    type=click.FloatRange(min=0.1, max=31 * 86_400),
    metavar="SECONDS",
    help="Keep running, and sign whatever is new this often.",
)
@source_options
def command(
    source: "Source", key: Path, checkpoints: Path, origin: str | None, every: float | None
) -> None:
    """Sign the ledger as it stands, so that later changes to it can be proved.

    Verifies the ledger, adds every session that has grown to a Merkle tree, and prints the signed
    checkpoint. Give auditors the public key and the folder, or exports made with it.

    Exits 1, and signs nothing, if the ledger does not verify or has lost what was signed before.
    """
    from handrail.audit.export_files import export_in
    from handrail.audit.signing import Signer
    from handrail.client.reviewer import load_key

    if export_in(source):
        raise HandrailError("a checkpoint is made from the ledger, and this is an export")
    with Signer(source, load_key(key), checkpoints, origin) as signer:
        with progress_bar("Verifying") as progress:
            grown = signer.sign(growing=every is not None, progress=progress)
        _report(signer, grown)
        if every is not None:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            with suppress(KeyboardInterrupt):
                _keep_signing(signer, every)


def _keep_signing(signer: "Signer", seconds: float) -> None:
    while True:
        time.sleep(seconds)
        grown = signer.sign(growing=True)
        if grown or signer.faults.count:
            _report(signer, grown)


def _report(signer: "Signer", grown: int) -> None:
    if signer.faults.count:
        print_faults(tuple(signer.faults.listed), signer.faults.count, err=True)
        click.secho("The ledger does not verify, so nothing was signed.", fg="red", err=True)
        raise SystemExit(1)
    click.echo(signer.note, nl=False)
    news = f"Signed the latest entries of {counted(grown, 'session')}."
    click.secho(news if grown else "Nothing is new since this checkpoint.", fg="green", err=True)
