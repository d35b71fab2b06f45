"""The option that names a policy file."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from handrail.core.policy import Policy


def _load(_context: click.Context, _parameter: click.Parameter, path: Path | None) -> "Policy":
    from handrail.core.policy import Policy

    return Policy() if path is None else Policy.load(path)


policy_option = click.option(
    "--policy",
    envvar="HANDRAIL_POLICY",
    show_envvar=True,
    type=click.Path(dir_okay=False, path_type=Path),
    callback=_load,
    help="The policy, a TOML file. Without one, no tool may run.",
)
"""Gives the command a `policy`: a loaded `Policy`."""
