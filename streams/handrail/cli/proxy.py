"""`handrail proxy`: guard an MCP server's tools."""

import asyncio
import logging
import os
import shlex
import shutil
import signal
import sys
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from msgspec import Struct

from handrail.cli.connection_options import connection_options
from handrail.cli.policy_options import policy_option
from handrail.errors import HandrailError
from handrail.printable import printable

if TYPE_CHECKING:
    from handrail.client import AsyncGuard
    from handrail.core.policy import Policy
    from handrail.kafka.connection import Connection

DEFAULT_PORT = 8471
KEY_VARIABLE = "HANDRAIL_PROXY_KEY"

_SHORTEST_KEY = 16
_FILE = click.Path(dir_okay=False, path_type=Path)
_PORT = click.IntRange(0, 65535)
_log = logging.getLogger("handrail.proxy")


class _ProxyOptions(Struct, frozen=True, kw_only=True):
    server_command: tuple[str, ...]
    upstream: str | None
    host: str
    port: int | None
    policy: "Policy"
    ledger: Path | None
    console_port: int | None
    console_keys: Path | None
    session: str | None
    agent: str | None
    server: str | None
    keys: dict[str, str]
    hold_seconds: float
    untrusted_prompts: bool
    connection: "Connection | None"

    @property
    def on_stdio(self) -> bool:
        return self.upstream is None and self.port is None


def _templates(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    pairs = [text.partition("=")[::2] for text in given]
    if not all(tool and template for tool, template in pairs):
        raise click.BadParameter("write TOOL=TEMPLATE, as in 'refund=refund:{order_id}'")
    return dict(pairs)


def _name(_: click.Context, __: click.Parameter, given: str | None) -> str | None:
    if given is not None and not (
        0 < len(given.strip()) == len(given) <= 128 and given.isascii() and given.isprintable()
    ):
        raise click.BadParameter("it must be 1 to 128 printable ASCII characters")
    return given


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("server_command", nargs=-1, metavar="[-- COMMAND...]")
@click.option("--upstream", metavar="URL", help="The MCP server's Streamable HTTP endpoint.")
@click.option("--host", default="127.0.0.1", help=f"Any but loopback needs {KEY_VARIABLE}.")
@click.option(
    "--port",
    type=_PORT,
    metavar="PORT",
    help=f"Serve /mcp here; 0 takes a free one. With --upstream, {DEFAULT_PORT} by default.",
)
@policy_option
@click.option("--ledger", type=_FILE, help="Keep the ledger in this file, and carry on from it.")
@click.option("--console-port", type=_PORT, metavar="PORT", help="Also serve the review console.")
@click.option(
    "--console-keys",
    type=_FILE,
    help="The console's API keys. With them it listens on --host, and otherwise on loopback.",
)
@click.option("--session", metavar="ID", callback=_name, help="For calls that name no session.")
@click.option("--agent", metavar="NAME", callback=_name, help="Every call's agent_id.")
@click.option("--server", metavar="NAME", callback=_name, help="Every call's server.")
@click.option(
    "--idempotency-key",
    "keys",
    multiple=True,
    metavar="TOOL=TEMPLATE",
    callback=_templates,
    help="Run a tool once for each key, as in 'refund=refund:{order_id}'. May be repeated.",
)
@click.option(
    "--hold-seconds",
    type=click.FloatRange(0, 86_400),
    metavar="N",
    default=45,
    show_default=True,
    help="How long a request waits for a reviewer, before the model is told to call again.",
)
@click.option(
    "--untrusted-prompts",
    is_flag=True,
    help="Users' prompts ground no argument and prove no approval, unless marked as trusted.",
)
@connection_options(required=False)
def command(**given: Any) -> None:
    """Guard and record an MCP server's tool calls.

    The server is at --upstream, or is the stdio server that COMMAND starts. With a COMMAND and no
    --port, the proxy is itself a stdio server. With --brokers the workers decide, and otherwise
    this process does.
    """
    options = _ProxyOptions(**given)
    _check(options)
    import uvloop

    logging.basicConfig(format="%(message)s")
    _log.setLevel(logging.INFO)
    sys.exit(uvloop.run(_run(options)))


def _check(options: _ProxyOptions) -> None:
    if (options.upstream is None) == (not options.server_command):
        raise click.UsageError("give either --upstream URL or, after --, a stdio server's command")
    if options.connection and options.ledger:
        raise click.UsageError("with --brokers the ledger is in Kafka, so leave --ledger out")
    if options.console_keys and options.console_port is None:
        raise click.UsageError("--console-keys is for --console-port")
    if options.server_command and not shutil.which(options.server_command[0]):
        raise HandrailError(f"cannot find the server's command: {options.server_command[0]}")
    if not all(map(find_spec, ("jsonschema", "starlette", "uvicorn"))):
        raise HandrailError('the proxy needs an extra: pip install ".[mcp]"')


async def _run(options: _ProxyOptions) -> int:
    from handrail.client import AsyncGuard

    task = asyncio.current_task()
    assert task is not None
    for order in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(order, task.cancel)
    if options.connection is None:
        guard = AsyncGuard(options.policy, ledger=options.ledger)
    else:
        guard = AsyncGuard(brokers=options.connection)
    with suppress(asyncio.CancelledError):
        async with guard, AsyncExitStack() as resources:
            return await _serve(options, guard, resources)
    return 0


async def _serve(options: _ProxyOptions, guard: "AsyncGuard", resources: AsyncExitStack) -> int:
    from handrail.http_server import listen, serve, url_of
    from handrail.integrations.mcp.gate import ProxySettings
    from handrail.integrations.mcp.http_proxy import HttpProxy
    from handrail.integrations.mcp.interceptor import Interceptor
    from handrail.integrations.mcp.reviewer_socket import taking_orders
    from handrail.integrations.mcp.stdio_proxy import serve_stdio
    from handrail.integrations.mcp.stdio_upstream import StdioUpstream
    from handrail.integrations.mcp.upstream import HttpUpstream

    reachable = options.console_port is not None or options.ledger is not None
    reviewable = reachable and bool(options.policy.reviewer_names)
    if reviewable and options.ledger:
        await resources.enter_async_context(taking_orders(guard, options.ledger))
    settings = ProxySettings(
        session=options.session,
        agent=options.agent,
        server=options.server,
        keys=options.keys,
        hold_seconds=options.hold_seconds,
        trusted_prompts=not options.untrusted_prompts,
        reviewable=reviewable or options.connection is not None,
    )
    interceptor = Interceptor(guard, settings)
    resources.push_async_callback(interceptor.close)
    servers: list[Callable[[], Coroutine[Any, Any, int | None]]] = []
    lines = []
    if options.on_stdio:
        servers.append(partial(serve_stdio, interceptor, options.server_command))
    else:
        key, url = _key_for(options.host), options.upstream
        upstream = StdioUpstream(options.server_command) if url is None else HttpUpstream(url)
        proxy = HttpProxy(interceptor, upstream, key)
        resources.push_async_callback(proxy.close)
        port = DEFAULT_PORT if options.port is None else options.port
        listener = resources.enter_context(listen(options.host, port))
        servers.append(partial(serve, proxy, listener, on_cancel=proxy.wind_down))
        lines.append(f"MCP      {url_of(listener)}/mcp")
    if options.console_port is not None:
        host = options.host if options.console_keys else "127.0.0.1"
        listener = resources.enter_context(listen(host, options.console_port))
        servers.append(partial(serve, _console(guard, options.console_keys), listener))
        lines.append(f"Console  {url_of(listener)}/")
    for line in (*lines, *_remarks(options, settings.reviewable)):
        _log.info("%s", printable(line))
    tasks = [asyncio.create_task(server()) for server in servers]
    try:
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return ended.pop().result() or 0
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


def _key_for(host: str) -> str | None:
    from handrail.http_server import is_loopback

    key = os.environ.get(KEY_VARIABLE, "").strip() or None
    if key is None and not is_loopback(host):
        raise HandrailError(f"other machines could reach {host or 'this'}, so set {KEY_VARIABLE}")
    if key is not None and len(key) < _SHORTEST_KEY:
        raise HandrailError(f"{KEY_VARIABLE} must have {_SHORTEST_KEY} characters or more")
    return key


def _console(guard: "AsyncGuard", keys: Path | None) -> Callable[..., Any]:
    from handrail.cli.serve import has_web_extra

    if not has_web_extra():
        raise HandrailError('the console needs an extra: pip install ".[web]"')
    from handrail.web import ApiKeys, make_app

    return make_app(guard, keys=ApiKeys.load(keys) if keys else None)


def _remarks(options: _ProxyOptions, reviewable: bool) -> list[str]:
    if connection := options.connection:
        remarks = [f"Ledger   {connection.topics.ledger} at {connection.brokers}"]
        return remarks + ["The workers' policy decides, not --policy."] * bool(options.policy.text)
    remarks = [f"Ledger   {options.ledger or 'in memory; --ledger FILE keeps it'}"]
    if not options.policy.text:
        remarks.append("There is no --policy, so every call is refused.")
    elif not reviewable:
        remarks.append("Approvals need [reviewers] in the policy, and --ledger or --console-port.")
    elif options.ledger:
        remarks.append(f"Review   handrail pending {shlex.quote(str(options.ledger.absolute()))}")
    return remarks
