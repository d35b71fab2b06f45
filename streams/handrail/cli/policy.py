"""handrail policy init, check and test."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from handrail.cli.connection_options import connection_options
from handrail.errors import HandrailError
from handrail.printable import printable

if TYPE_CHECKING:
    from handrail.kafka.connection import Connection

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_TOOLS_BYTES = 1 << 22


@click.group()
def command() -> None:
    """Draft, check and test policy files."""


@command.command()
@click.argument("server_command", nargs=-1, metavar="[-- COMMAND...]")
@click.option("--upstream", metavar="URL", help="An MCP server's Streamable HTTP endpoint.")
@click.option("--header", "headers", multiple=True, metavar="'NAME: VALUE'", help="For --upstream.")
@click.option("--tools", type=_FILE, help="A saved answer to tools/list, as JSON.")
@click.option("--ledger", type=_FILE, help="A ledger file.")
@connection_options(required=False)
def init(
    server_command: tuple[str, ...],
    upstream: str | None,
    headers: tuple[str, ...],
    tools: Path | None,
    ledger: Path | None,
    connection: "Connection | None",
) -> None:
    """Print a draft policy for an MCP server's tools, or for the calls in a ledger.

    Give one of COMMAND (a stdio server), --upstream, --tools, --ledger and --brokers. No tool is
    called. A tool needs approval unless the server or the ledger says that it only reads.
    """
    from handrail.cli.policy_drafts import drafts_from_ledger, drafts_from_tools, policy_text
    from handrail.ledger.reader import LedgerReader

    given = [source for source in (server_command, upstream, tools, ledger) if source]
    typed = click.get_current_context().get_parameter_source("brokers")
    if connection is not None and (typed is ParameterSource.COMMANDLINE or not given):
        given.append(connection.brokers)
    if len(given) != 1:
        raise click.UsageError(
            "give one of -- COMMAND, --upstream, --tools, --ledger and --brokers"
        )
    if headers and not upstream:
        raise click.UsageError("--header goes with --upstream")
    if tools:
        drafts = drafts_from_tools(_saved_tools(tools))
    elif upstream or server_command:
        drafts = drafts_from_tools(_listed_tools(upstream or server_command, headers))
    else:
        with LedgerReader(ledger or connection or ()) as reader:
            drafts = drafts_from_ledger(reader.read())
    click.echo(policy_text(drafts).encode(), nl=False)


@command.command()
@click.argument("file", type=_FILE)
def check(file: Path) -> None:
    """Name the key and the cause of each mistake in a policy.

    Exits 0 if there is none, and 1 if there is. A key that can have no effect is a mistake.
    Settings that are valid but look unintended are listed as warnings.
    """
    from handrail.core.policy import Policy, PolicyError
    from handrail.core.policy_mistakes import idle_keys_of, warnings_of

    try:
        policy = Policy.load(file)
        if idle := list(idle_keys_of(policy.tables)):
            raise PolicyError(idle, str(file))
    except PolicyError as error:
        click.secho(printable(str(error), lines=True), fg="red", err=True)
        raise SystemExit(1) from None
    tables = policy.tables
    for warning in warnings_of(tables):
        click.secho(printable(f"{file}: warning: {warning}"), fg="yellow", err=True)
    click.echo(
        printable(
            f"{file} is valid: revision {tables.revision}, tool rules {len(tables.tools)}, "
            f"reviewers {len(tables.reviewers)}, digest {policy.digest}"
        )
    )


@command.command("test")
@click.argument("file", type=_FILE)
@click.argument("cases", nargs=-1, type=_FILE)
def run_cases(file: Path, cases: tuple[Path, ...]) -> None:
    """Run a policy's cases, which for NAME.toml are in NAME.test.toml unless CASES are named.

    Exits 0 if every case passes, and 1 if not. It needs no broker, Redis or private key.
    """
    from handrail.cli.policy_cases import failure_of, read_cases
    from handrail.core.policy import Policy

    beside = file.with_name(f"{file.stem}.test.toml")
    if not cases and not beside.exists():
        raise HandrailError(f"write the cases in {beside}, or name their file")
    policy = Policy.load(file)
    found = [case for path in cases or (beside,) for case in read_cases(path, policy)]
    failed = 0
    for case in found:
        failure = failure_of(case, policy)
        failed += failure is not None
        line = f"FAIL {case.name}: {failure}" if failure else f"ok   {case.name}"
        click.secho(printable(line), fg="red" if failure else None)
    click.echo(f"{len(found) - failed} passed, {failed} failed")
    if failed:
        raise SystemExit(1)


def _saved_tools(path: Path) -> list[object]:
    with path.open("rb") as file:
        saved = file.read(_TOOLS_BYTES + 1)
    if len(saved) > _TOOLS_BYTES:
        raise HandrailError(f"{path} is over the limit of {_TOOLS_BYTES:,} bytes")
    try:
        found = json.loads(saved)
    except (ValueError, RecursionError) as error:
        raise HandrailError(f"{path} is not JSON: {error}") from None
    for name in ("result", "tools"):
        found = found.get(name, found) if isinstance(found, dict) else found
    if not isinstance(found, list):
        raise HandrailError(f'{path} is neither a list of tools nor an object with "tools"')
    return found


def _listed_tools(server: str | tuple[str, ...], headers: tuple[str, ...]) -> list[object]:
    try:
        from handrail.integrations.mcp.tool_listing import list_tools
    except ImportError:
        raise HandrailError("this needs the extra mcp: pip install 'handrail[mcp]'") from None
    pairs = [header.partition(":") for header in headers]
    if not all(name.strip() and colon for name, colon, _ in pairs):
        raise click.UsageError("a header is written 'NAME: VALUE'")
    return list(list_tools(server, {name.strip(): value.strip() for name, _, value in pairs}))
