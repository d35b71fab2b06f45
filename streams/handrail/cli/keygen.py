"""`handrail keygen`: a new signing key."""

from pathlib import Path

import click


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def command(file: Path) -> None:
    """Write a private key, and print its public key.

    FILE is made readable only by you, and is never overwritten. Put the public key under
    [reviewers] in the policy, and keep FILE off the agents' hosts.
    """
    from handrail.client import Reviewer

    reviewer = Reviewer.generate()
    reviewer.save(file)
    click.echo(reviewer.public_key)
