"""handrail leases list and rebuild."""

import time
from typing import TYPE_CHECKING, Any

import click

from handrail.cli.connection_options import connection_options, prefix_option, redis_option
from handrail.clock import now_ms
from handrail.printable import printable

if TYPE_CHECKING:
    from handrail.answerers.leases.grants import OpenLease
    from handrail.answerers.leases.store import BudgetUse, RedisLeases
    from handrail.kafka.connection import Connection

_REPORT_SECONDS = 2


@click.group()
def command() -> None:
    """Show keys, locks and budgets, or rebuild Redis from the ledger."""


@command.command("list")
@redis_option
@prefix_option
@click.option("--in-doubt", is_flag=True, help="Only leases that ran out with no result.")
@click.option("--budgets", is_flag=True, help="Only the budgets.")
@click.option("--json", "as_json", is_flag=True, help="Print one lease or budget a line, as JSON.")
def list_leases(
    redis: str | None, prefix: str, in_doubt: bool, budgets: bool, as_json: bool
) -> None:
    """List the keys and locks that are held or in doubt, oldest first, and the budgets used.

    A lease in doubt blocks its key and its lock until the call's result comes, or a reviewer
    runs `handrail settle`.
    """
    import asyncio
    from contextlib import aclosing

    from msgspec.json import encode

    if in_doubt and budgets:
        raise click.UsageError("give --in-doubt or --budgets, but not both")

    async def read() -> tuple[bool, list["OpenLease"], list["BudgetUse"]]:
        async with aclosing(_store(redis, prefix)) as store:
            leases = [] if budgets else await store.held()
            uses = [] if in_doubt else await store.budgets_used(now_ms())
            return await store.trusted(), leases, uses

    trusted, leases, uses = asyncio.run(read())
    rows = [row for row in map(_lease_row, leases) if row["state"] == "in_doubt" or not in_doubt]
    for row in rows:
        click.echo(encode(row) if as_json else _lease_text(row))
    for row in map(_budget_row, uses):
        click.echo(encode(row) if as_json else _budget_text(row))
    if not trusted:
        warning = f"Redis has not been rebuilt for the prefix {prefix}, so this list may be short"
        click.secho(printable(warning), fg="yellow", err=True)
    elif budgets and not uses:
        click.echo("no budget has been used within its window", err=True)
    elif not budgets and not rows:
        click.echo(f"no lease is {'in doubt' if in_doubt else 'held or in doubt'}", err=True)


@command.command()
@connection_options(required=True)
@redis_option
def rebuild(connection: "Connection", redis: str | None) -> None:
    """Read the whole ledger, and bring Redis into line with it.

    Workers do this by themselves when Redis has lost data. Calls with a key, a lock or a budget
    are blocked while it runs. It is safe to interrupt: a worker then does it.
    """
    import asyncio
    from contextlib import aclosing

    from handrail.answerers.leases.rebuild import Rebuild, lease_entries

    reported_at = time.monotonic()

    def report(progress: str) -> None:
        nonlocal reported_at
        if time.monotonic() - reported_at > _REPORT_SECONDS:
            reported_at = time.monotonic()
            click.echo(progress, err=True)

    async def run() -> int:
        async with aclosing(_store(redis, connection.prefix)) as store:
            await Rebuild(store, lease_entries(connection), report).run(force=True)
            return len(await store.held())

    click.echo(f"Redis agrees with the ledger; leases held or in doubt: {asyncio.run(run()):,}")


def _store(url: str | None, prefix: str) -> "RedisLeases":
    from handrail.answerers.leases.store import RedisLeases

    if not url:
        raise click.UsageError("Missing option '--redis'.")
    return RedisLeases(url, prefix)


def _lease_row(held: "OpenLease") -> dict[str, Any]:
    lease = held.lease
    return {
        "state": "in_doubt" if held.expires_at <= now_ms() else "held",
        "deployment": lease.deployment,
        "session_id": lease.session_id,
        "call_id": lease.call_id,
        "key": lease.key,
        "lock": lease.lock,
        "fence": held.fence,
        "expires_at": held.expires_at,
    }


def _lease_text(row: dict[str, Any]) -> str:
    from handrail.cli.listing import moment

    state = "held until" if row["state"] == "held" else "in doubt since"
    names = [f"{kind} {row[kind]}" for kind in ("key", "lock", "fence") if row[kind] is not None]
    call = f"{row['session_id']}/{row['call_id']}"
    return printable("  ".join([f"{state:<14} {moment(row['expires_at'])}", call, *names]))


def _budget_row(use: "BudgetUse") -> dict[str, Any]:
    seconds, milliseconds = divmod(use.window_ms, 1000)
    return {
        "state": "budget",
        "deployment": use.deployment,
        "budget": use.budget,
        "per": use.per,
        "used": use.used,
        "limit": use.limit,
        "window_seconds": use.window_ms / 1000 if milliseconds else seconds,
    }


def _budget_text(row: dict[str, Any]) -> str:
    whose = f" for {row['per']}" if row["per"] else ""
    used = f"{row['used']} of {row['limit']} used in the last {row['window_seconds']:,} s"
    return printable(f"{'budget':<14} {row['budget']}{whose}  {used}")
