"""handrail leases list and rebuild."""

import time
from typing import TYPE_CHECKING, Any

import click

from handrail.cli.connection_options import connection_options, prefix_option, redis_option
from handrail.printable import printable

if TYPE_CHECKING:
    from handrail.answerers.leases.held import Held
    from handrail.answerers.leases.store import Store
    from handrail.kafka.connection import Connection

_REPORT_SECONDS = 2


@click.group()
def command() -> None:
    """Show idempotency keys and locks, or rebuild Redis from the ledger."""


@command.command("list")
@redis_option
@prefix_option
@click.option("--in-doubt", is_flag=True, help="Only leases that ran out with no result.")
@click.option("--json", "as_json", is_flag=True, help="Print one lease a line, as JSON.")
def list_leases(redis: str | None, prefix: str, in_doubt: bool, as_json: bool) -> None:
    """List the keys and locks that are held or in doubt, the oldest first.

    A lease in doubt blocks its key and its lock until the call's result comes, or a reviewer
    runs `handrail settle`.
    """
    import asyncio
    from contextlib import aclosing

    from msgspec.json import encode

    async def read() -> tuple[bool, list["Held"]]:
        async with aclosing(_store(redis, prefix)) as store:
            return await store.trusted(), await store.held()

    trusted, leases = asyncio.run(read())
    rows = [_row(held) for held in leases]
    rows = [row for row in rows if row["state"] == "in_doubt" or not in_doubt]
    for row in rows:
        click.echo(encode(row) if as_json else _text(row))
    if not trusted:
        warning = f"Redis has not been rebuilt for the prefix {prefix}, so this list may be short"
        click.secho(printable(warning), fg="yellow", err=True)
    elif not rows:
        click.echo(f"no lease is {'in doubt' if in_doubt else 'held or in doubt'}", err=True)


@command.command()
@connection_options(required=True)
@redis_option
def rebuild(connection: "Connection", redis: str | None) -> None:
    """Read the whole ledger, and bring Redis into line with it.

    Workers do this by themselves when Redis has lost data. Calls that need a key or a lock are
    blocked while it runs. It is safe to interrupt: a worker then does it.
    """
    import asyncio
    from contextlib import aclosing

    from handrail.answerers.leases.ledger import LedgerTopic
    from handrail.answerers.leases.rebuild import Rebuild

    reported_at = time.monotonic()

    def report(progress: str) -> None:
        nonlocal reported_at
        if time.monotonic() - reported_at > _REPORT_SECONDS:
            reported_at = time.monotonic()
            click.echo(progress, err=True)

    async def run() -> int:
        async with aclosing(_store(redis, connection.prefix)) as store:
            await Rebuild(store, LedgerTopic(connection), report).run(force=True)
            return len(await store.held())

    click.echo(f"Redis agrees with the ledger; leases held or in doubt: {asyncio.run(run()):,}")


def _store(url: str | None, prefix: str) -> "Store":
    from handrail.answerers.leases.store import Store

    if not url:
        raise click.UsageError("Missing option '--redis'.")
    return Store(url, prefix)


def _row(held: "Held") -> dict[str, Any]:
    lease = held.lease
    return {
        "state": "in_doubt" if held.expires_at <= time.time() * 1000 else "held",
        "deployment": lease.deployment,
        "session_id": lease.session_id,
        "call_id": lease.call_id,
        "key": lease.key,
        "lock": lease.lock,
        "fence": held.fence,
        "expires_at": held.expires_at,
    }


def _text(row: dict[str, Any]) -> str:
    from handrail.cli.listing import moment

    state = "held until" if row["state"] == "held" else "in doubt since"
    names = [f"{kind} {row[kind]}" for kind in ("key", "lock", "fence") if row[kind] is not None]
    call = f"{row['session_id']}/{row['call_id']}"
    return printable("  ".join([f"{state:<14} {moment(row['expires_at'])}", call, *names]))
