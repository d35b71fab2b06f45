"""The options that say how to reach Kafka."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

Command = Callable[..., Any]


def connection_options(*, required: bool) -> Callable[[Command], Command]:
    """Gives the command a `connection`: a `Connection`, or None if --brokers was left out."""

    def decorate(function: Command) -> Command:
        @click.option(
            "--brokers",
            envvar="HANDRAIL_BROKERS",
            show_envvar=True,
            required=required,
            metavar="HOST:PORT,...",
            help="Kafka's bootstrap servers.",
        )
        @click.option(
            "--prefix",
            envvar="HANDRAIL_PREFIX",
            default="handrail",
            show_default=True,
            help="What the topics' names begin with.",
        )
        @wraps(function)
        def with_connection(brokers: str | None, prefix: str, **options: Any) -> Any:
            from handrail.wire.connection import Connection

            return function(connection=Connection(brokers, prefix) if brokers else None, **options)

        return with_connection

    return decorate
