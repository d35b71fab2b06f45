"""`handrail worker`: the production process."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from handrail.cli.connection_options import (
    Command,
    connection_options,
    redis_option,
    registry_option,
)
from handrail.cli.judge_options import judge_options
from handrail.cli.policy_options import policy_option


def _option(name: str, *names: str, **settings: Any) -> Callable[[Command], Command]:
    variable = "HANDRAIL_" + name.removeprefix("--").replace("-", "_").upper()
    return click.option(
        name, *names, envvar=variable, show_envvar=True, show_default=True, **settings
    )


@click.command()
@connection_options(required=True)
@policy_option
@redis_option
@registry_option
@_option(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    default="handrail-data",
    help="Where the ledger's table is kept. If it is lost, it is rebuilt from Kafka.",
)
@_option(
    "--cache-megabytes",
    type=click.IntRange(1),
    default=64,
    help="How much memory keeps recent sessions. Any other is rebuilt from the table.",
)
@_option(
    "--analysers",
    type=click.IntRange(2, 64),
    default=2,
    help="How many processes may read texts. The first is kept for small sessions.",
)
@_option(
    "--analyser-seconds",
    type=click.FloatRange(0.01, 3600),
    default=30,
    help="The CPU time that one event's analysis may take. Past it, the event is blocked.",
)
@_option(
    "--analyser-megabytes",
    type=click.IntRange(64),
    default=384,
    help="The memory that an analyser may take. An event that needs more is blocked.",
)
@_option(
    "--decision-format",
    type=click.Choice(["avro", "json"]),
    default="avro",
    help="How decisions and dead letters are written.",
)
@judge_options
@_option(
    "--judge-concurrency",
    type=click.IntRange(1),
    default=4,
    help="How many handoffs are judged at once.",
)
@_option(
    "--session-timeout",
    "session_timeout_seconds",
    type=click.FloatRange(1, 300),
    metavar="SECONDS",
    help="How long a silent worker keeps its partitions.  [default: 10]",
)
@_option(
    "--http-port",
    type=click.IntRange(1, 65535),
    metavar="PORT",
    help="Serve /livez, /readyz and /metrics. Without it, no port is opened.",
)
@_option("--http-host", default="127.0.0.1", metavar="HOST", help="The address for --http-port.")
def command(decision_format: str, **settings: Any) -> None:
    """Decide events from Kafka until stopped.

    Start as many as the topics have partitions, each under a supervisor: on any failure a worker
    exits with status 1 and commits nothing. SIGTERM finishes its writes, commits and exits with 0.
    A mistake in the settings or the topics gives 2. Logs are JSON lines on standard error.
    """
    from handrail.ledger.codecs import Format
    from handrail.runtime.worker.main import Settings, run

    run(Settings(decision_format=Format(decision_format), **settings))
