"""handrail policy check."""

from pathlib import Path

import click

from handrail.printable import printable


@click.group()
def command() -> None:
    """Work with policy files."""


@command.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def check(file: Path) -> None:
    """Name the key and the cause of each mistake in a policy.

    Exits 0 if the policy can be used, and 1 if not. Settings that are valid but look unintended
    are listed as warnings.
    """
    from handrail.core.policy import Policy, PolicyError
    from handrail.core.policy_mistakes import warnings_of

    try:
        policy = Policy.load(file)
    except PolicyError as error:
        click.secho(printable(str(error), lines=True), fg="red", err=True)
        raise SystemExit(1) from None
    tables = policy.tables
    for warning in warnings_of(tables):
        click.secho(printable(f"{file}: warning: {warning}"), fg="yellow", err=True)
    click.echo(
        printable(
            f"{file} is valid: revision {tables.revision}, tool rules {len(tables.tools)}, "
            f"reviewers {len(tables.reviewers)}, digest {policy.digest}"
        )
    )
