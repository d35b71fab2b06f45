"""`handrail serve`: the HTTP API and the review console."""

import asyncio
import logging
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from handrail.cli.connection_options import Command, connection_options
from handrail.cli.judge_options import judge_options
from handrail.cli.ledger_options import checkpoint_options, print_faults
from handrail.cli.policy_options import policy_option
from handrail.errors import HandrailError

if TYPE_CHECKING:
    from handrail.client import AsyncGuard
    from handrail.core.policy import Policy
    from handrail.kafka.connection import Connection

DEFAULT_PORT = 8470
NEEDS_THE_EXTRA = 'the HTTP API and the console need an extra: pip install ".[web]"'

_FILE = click.Path(dir_okay=False, path_type=Path)
_STOPS = (signal.SIGINT, signal.SIGTERM)
_LABELS = "handrail.labels"


def has_web_extra() -> bool:
    return all(map(find_spec, ("starlette", "sse_starlette", "uvicorn")))


@contextmanager
def until_stopped() -> Iterator[None]:
    """Ctrl-C and SIGTERM both leave the block in order, and are no failure."""
    earlier = {stop: signal.signal(stop, signal.default_int_handler) for stop in _STOPS}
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
    "--labels",
    "LABELS",
    type=_FILE,
    help=f"Keep reviewers' labels in this file.  [default: beside --ledger, or else {_LABELS}]",
)
@checkpoint_options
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
    labels: Path | None,
    public_key: str | None,
    checkpoints: Path | None,
    since: Path | None,
    webhook: str | None,
    public_url: str | None,
    rate_limit: int,
    max_body_mb: int,
    connection: "Connection | None",
) -> None:
    """Serve the HTTP API and the review console.

    With --brokers, events go to Kafka and the workers decide them. Without, this process decides
    them, and forgets them when it ends unless there is a --ledger. A ledger file that does not
    verify is served read-only.
    """
    if not has_web_extra():
        raise HandrailError(NEEDS_THE_EXTRA)
    if connection and ledger:
        raise click.UsageError("with --brokers the ledger is in Kafka, so leave --ledger out")
    if (public_key or since) and not checkpoints:
        raise click.UsageError("--public-key and --since need --checkpoints")
    from handrail.cli.terminal import err, out
    from handrail.client import AsyncGuard
    from handrail.http_server import is_loopback, listen, serve, url_of
    from handrail.web import ApiKeys, Checkpoints, Webhook, make_app

    if not keys and not is_loopback(host):
        raise HandrailError(f"other machines could reach {host or 'this'}, so it needs --keys")
    api_keys = ApiKeys.load(keys) if keys else None
    signed = None
    if checkpoints:
        signed = Checkpoints(checkpoints=checkpoints, public_key=public_key, since=since)
        signed.check()
    # The socket closes with the command, whatever fails from here on.
    listener = click.get_current_context().with_resource(listen(host, port))
    url, secret = url_of(listener), os.environ.get("HANDRAIL_WEBHOOK_SECRET", "")
    notices = Webhook(webhook, secret, public_url or url) if webhook else None
    if connection and (policy.text or judge):
        err.print(
            "With --brokers, the workers' own policy and judge decide events.", style="yellow"
        )
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")

    async def run() -> None:
        guard = AsyncGuard(brokers=connection) if connection else _own_guard(policy, judge, ledger)
        async with nullcontext() if isinstance(guard, Path) else guard:
            app = make_app(
                guard,
                keys=api_keys,
                webhook=notices,
                policy=policy if policy.text else None,
                labels=labels or (None if ledger else Path(_LABELS).absolute()),
                checkpoints=signed,
                requests_per_minute=rate_limit,
                body_bytes=max_body_mb * 2**20,
            )
            serving = asyncio.create_task(serve(app, listener, until_signal=True))
            # The signal is raised again once the server has stopped, and must not interrupt a task.
            for stop in _STOPS:
                asyncio.get_running_loop().add_signal_handler(stop, serving.cancel)
            out.print(f"Console  {url}/\nAPI      {url}/docs")
            out.print(f"Ledger   {_place_of_ledger(connection, ledger)}")
            with suppress(asyncio.CancelledError):
                await serving

    with until_stopped():
        asyncio.run(run())


def _own_guard(policy: "Policy", judge: str | None, ledger: Path | None) -> "AsyncGuard | Path":
    """A guard, or the ledger's path if the file is damaged but still has sessions to read."""
    from handrail import audit
    from handrail.client import AsyncGuard
    from handrail.ledger.stores import LedgerFileError
    from handrail.web.ledger_view import READ_ONLY

    try:
        return AsyncGuard(policy, judge=judge, ledger=ledger)
    except LedgerFileError:
        found = audit.verify(ledger) if ledger and ledger.is_file() else None
        if ledger is None or found is None or found.ok or not found.entries:
            raise
    print_faults(found.faults, found.fault_count, err=True)
    click.secho(f"Read-only: {READ_ONLY}.", fg="red", bold=True, err=True)
    return ledger


def _place_of_ledger(connection: "Connection | None", ledger: Path | None) -> str:
    if connection:
        return f"{connection.topics.ledger} at {connection.brokers}"
    return str(ledger or "in memory, and lost at exit; --ledger FILE keeps it")
