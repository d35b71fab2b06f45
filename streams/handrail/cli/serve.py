"""`handrail serve`: the HTTP API and the review console."""

import asyncio
import logging
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from handrail.cli.connection_options import Command, connection_options
from handrail.cli.judge_options import judge_options
from handrail.cli.policy_options import policy_option
from handrail.errors import HandrailError

if TYPE_CHECKING:
    from handrail.core.policy import Policy
    from handrail.kafka.connection import Connection

DEFAULT_PORT = 8470
NEEDS_THE_EXTRA = 'the HTTP API and the console need an extra: pip install ".[web]"'

_FILE = click.Path(dir_okay=False, path_type=Path)


def has_web_extra() -> bool:
    return all(map(find_spec, ("starlette", "sse_starlette", "uvicorn")))


@contextmanager
def until_stopped() -> Iterator[None]:
    """Ctrl-C and SIGTERM both leave the block in order, and are no failure."""
    stops = (signal.SIGINT, signal.SIGTERM)
    earlier = {stop: signal.signal(stop, signal.default_int_handler) for stop in stops}
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        for stop, handler in earlier.items():
            signal.signal(stop, handler)


def _option(name: str, variable: str, **settings: Any) -> Callable[[Command], Command]:
    return click.option(
        name, envvar=f"HANDRAIL_{variable}", show_envvar=True, show_default=True, **settings
    )


@click.command()
@_option("--host", "SERVE_HOST", default="127.0.0.1", help="Any but loopback needs --keys.")
@_option(
    "--port",
    "SERVE_PORT",
    type=click.IntRange(0, 65535),
    metavar="PORT",
    default=DEFAULT_PORT,
    help="0 takes a free one.",
)
@_option("--keys", "API_KEYS", type=_FILE, help="API keys and their roles, a TOML file.")
@policy_option
@judge_options
@click.option(
    "--ledger",
    type=_FILE,
    help="Without --brokers, keep the ledger in this JSON Lines file, and carry on from it.",
)
@_option(
    "--webhook",
    "WEBHOOK",
    metavar="URL",
    help="Post held calls and freezes here, signed with HANDRAIL_WEBHOOK_SECRET.",
)
@_option(
    "--public-url",
    "PUBLIC_URL",
    metavar="URL",
    help="Where reviewers open the console, for the webhook's links.",
)
@_option(
    "--rate-limit",
    "RATE_LIMIT",
    type=click.IntRange(1),
    metavar="N",
    default=6_000,
    help="Requests a minute, for each key.",
)
@_option(
    "--max-body-mb",
    "MAX_BODY_MB",
    type=click.IntRange(1, 64),
    metavar="N",
    default=16,
    help="The largest event or trace.",
)
@connection_options(required=False)
def command(
    host: str,
    port: int,
    keys: Path | None,
    policy: "Policy",
    judge: str | None,
    ledger: Path | None,
    webhook: str | None,
    public_url: str | None,
    rate_limit: int,
    max_body_mb: int,
    connection: "Connection | None",
) -> None:
    """Serve the HTTP API and the review console.

    With --brokers, events go to Kafka and the workers decide them. Without, this process decides
    them, and forgets them when it ends unless there is a --ledger.
    """
    if not has_web_extra():
        raise HandrailError(NEEDS_THE_EXTRA)
    if connection and ledger:
        raise click.UsageError("with --brokers the ledger is in Kafka, so leave --ledger out")
    from handrail.cli.terminal import err, out
    from handrail.client import AsyncGuard
    from handrail.web import ApiKeys, Webhook, make_app
    from handrail.web.serving import listen, serve, url_of

    api_keys = ApiKeys.load(keys) if keys else None
    # The socket closes with the command, whatever fails from here on.
    listener = click.get_current_context().with_resource(listen(host, port, has_keys=bool(keys)))
    url, secret = url_of(listener), os.environ.get("HANDRAIL_WEBHOOK_SECRET", "")
    notices = Webhook(webhook, secret, public_url or url) if webhook else None
    if connection and (policy.text or judge):
        err.print(
            "With --brokers, the workers' own policy and judge decide events.", style="yellow"
        )
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")

    async def run() -> None:
        if connection:
            guard = AsyncGuard(brokers=connection)
        else:
            guard = AsyncGuard(policy, judge=judge, ledger=ledger)
        async with guard:
            app = make_app(
                guard,
                keys=api_keys,
                webhook=notices,
                policy=policy if policy.text else None,
                requests_per_minute=rate_limit,
                body_bytes=max_body_mb * 2**20,
            )
            out.print(f"Console  {url}/\nAPI      {url}/docs")
            out.print(f"Ledger   {_place_of_ledger(connection, ledger)}")
            await serve(app, listener)

    with until_stopped():
        asyncio.run(run())


def _place_of_ledger(connection: "Connection | None", ledger: Path | None) -> str:
    if connection:
        return f"{connection.topics.ledger} at {connection.brokers}"
    return str(ledger or "in memory, and lost at exit; --ledger FILE keeps it")
