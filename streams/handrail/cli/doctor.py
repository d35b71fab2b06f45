"""handrail doctor."""

from typing import TYPE_CHECKING

import click

from handrail.cli.connection_options import connection_options, redis_option, registry_option
from handrail.cli.policy_options import policy_option
from handrail.printable import printable

if TYPE_CHECKING:
    from handrail.core.policy import Policy
    from handrail.kafka.connection import Connection

_COLOURS = {"ok": "green", "warning": "yellow", "fault": "red"}


@click.command()
@connection_options(required=True)
@redis_option
@registry_option
@policy_option
@click.option("--json", "as_json", is_flag=True, help="Print one check a line, as JSON.")
def command(
    connection: "Connection",
    redis: str | None,
    schema_registry: str | None,
    policy: "Policy",
    as_json: bool,
) -> None:
    """Check a deployment, and say what to mend.

    Give it the workers' settings. It changes nothing. Exits 1 if it finds a fault, and 0 if it
    finds only warnings.
    """
    import asyncio
    import logging

    from msgspec.json import encode

    from handrail.cli.doctor_checks import Level, checks

    # The client libraries would print, in their own words, what the checks report.
    logging.getLogger("aiokafka").addHandler(logging.NullHandler())

    async def run() -> bool:
        faulty = False
        async for check in checks(connection, redis, schema_registry, policy):
            faulty |= check.level is Level.FAULT
            level = click.style(f"{check.level:<8}", fg=_COLOURS[check.level], bold=True)
            line = f"{level}{check.part:<10}{printable(check.message)}"
            click.echo(encode(check) if as_json else line)
        return faulty

    if asyncio.run(run()):
        raise SystemExit(1)
