"""The options that say how to reach Kafka, Redis and the schema registry."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from handrail.kafka.security import MECHANISMS, Security, variable_for

Command = Callable[..., Any]

_FILE = click.Path(dir_okay=False)

# Passwords have no flags, since other users of a machine can read a process's arguments.
_SECURITY: dict[str, tuple[str, dict[str, Any], str]] = {
    "tls": ("--kafka-tls/--no-kafka-tls", {}, "Use TLS. Any other --kafka option implies it."),
    "ca_file": ("--kafka-ca-file", {"type": _FILE}, "The authorities to trust, in PEM."),
    "cert_file": ("--kafka-cert-file", {"type": _FILE}, "A client certificate, in PEM."),
    "key_file": ("--kafka-key-file", {"type": _FILE}, "That certificate's key."),
    "sasl": ("--kafka-sasl", {"metavar": "MECHANISM"}, f"One of {', '.join(MECHANISMS)}."),
    "username": (
        "--kafka-username",
        {"metavar": "NAME"},
        f"For SASL, with the password in {variable_for('password')}.",
    ),
    "token_provider": (
        "--kafka-token-provider",
        {"metavar": "MODULE:FUNCTION"},
        "For OAUTHBEARER: a Python function that returns a token.",
    ),
}

prefix_option = click.option(
    "--prefix",
    envvar="HANDRAIL_PREFIX",
    show_envvar=True,
    default="handrail",
    show_default=True,
    help="What the topics' names begin with.",
)

redis_option = click.option(
    "--redis",
    envvar="HANDRAIL_REDIS",
    show_envvar=True,
    metavar="URL",
    help="For keys and locks: redis://[USER:PASSWORD@]HOST:PORT/0, rediss:// for TLS, or "
    "redis+sentinel://[USER:PASSWORD@]HOST:PORT,.../NAME/0.",
)
"""Gives the command a `redis`: a URL that may hold a password, or None."""

registry_option = click.option(
    "--schema-registry",
    envvar="HANDRAIL_SCHEMA_REGISTRY",
    show_envvar=True,
    metavar="URL",
    help="For events in Confluent's framing: https://[USER:PASSWORD@]HOST:PORT.",
)
"""Gives the command a `schema_registry`: a URL that may hold a password, or None."""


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
        @prefix_option
        @_security_options
        @click.option(
            "--master-key-file",
            envvar="HANDRAIL_MASTER_KEY_FILE",
            show_envvar=True,
            type=_FILE,
            help="The key that wraps the sessions' keys, if the deployment has one.",
        )
        @wraps(function)
        def with_connection(
            brokers: str | None, prefix: str, master_key_file: str | None, **options: Any
        ) -> Any:
            from handrail.kafka.connection import Connection

            given = {setting: options.pop(f"kafka_{setting}") for setting in _SECURITY}
            if not brokers and not required:
                return function(connection=None, **options)
            security = Security.from_environment(**given)
            connection = Connection(brokers or "", prefix, security, master_key_file)
            return function(connection=connection, **options)

        return with_connection

    return decorate


def _security_options(function: Command) -> Command:
    for setting, (flag, kind, text) in reversed(_SECURITY.items()):
        variable = variable_for(setting)
        option = click.option(
            flag, envvar=variable, show_envvar=True, default=None, help=text, **kind
        )
        function = option(function)
    return function
