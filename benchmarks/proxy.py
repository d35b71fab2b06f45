"""The time that the in-process MCP proxy adds to a tool call.

    python -m benchmarks.proxy [--calls N]

The official client calls the official server, directly and through `handrail proxy`, by turns. The
client, the proxy and the server are separate processes. A call has about 1 KB of input and of
output, and all the calls of a row are in one session. The goal is under 5 ms at the median.
"""

import argparse
import asyncio
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from mcp import Client, StdioServerParameters
from mcp.server.mcpserver import MCPServer

GOAL_MS = 5
WARM_UP = 50
NOTE = "The customer says that the parcel came late and that its box was torn. " * 14
SERVER = [sys.executable, "-m", "benchmarks.proxy", "--serve"]


def serve(transport):
    server = MCPServer("shop", log_level="WARNING")

    @server.tool()
    async def lookup(order_id: str, note: str) -> str:
        return f"Order {order_id} came to $84.20. {note}"

    if transport == "stdio":
        server.run()
        return
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", file=sys.stderr, flush=True)
    config = uvicorn.Config(server.streamable_http_app(), log_level="warning")
    uvicorn.Server(config).run([listener])


@contextmanager
def listening(command, log):
    """The URL that the command prints first."""
    with log.open("w") as file, subprocess.Popen(command, stderr=file) as process:
        try:
            while "/mcp\n" not in log.read_text():
                if process.poll() is not None:
                    sys.exit(log.read_text())
                time.sleep(0.05)
            yield next(word for word in log.read_text().split() if word.endswith("/mcp"))
        finally:
            process.terminate()


def started(command, log):
    return StdioServerParameters(command="sh", args=["-c", '"$@" 2>"$0"', str(log), *command])


async def milliseconds(direct, proxied, mode, calls):
    times = [], []
    async with Client(direct, mode=mode) as one, Client(proxied, mode=mode) as other:
        for number in range(WARM_UP + calls):
            arguments = {"order_id": f"A-{number}", "note": NOTE}
            for client, taken in zip((one, other), times, strict=True):
                start = time.perf_counter()
                result = await client.call_tool("lookup", arguments)
                taken.append((time.perf_counter() - start) * 1000)
                assert not result.is_error, result
    return [taken[WARM_UP:] for taken in times]


def rows(folder, calls):
    policy = folder / "policy.toml"
    policy.write_text('[tools.lookup]\ndeny_when = "size(input.order_id) > 20"')
    proxy = [sys.executable, "-m", "handrail", "proxy", "--policy", str(policy), "--session", "s"]
    with listening([*SERVER, "http"], folder / "server.log") as direct:
        for name, mode in (
            ("HTTP, 2026-07-28 (JSON)", "auto"),
            ("HTTP, 2025-11-25 (SSE)", "legacy"),
        ):
            with listening([*proxy, "--port", "0", "--upstream", direct], folder / "log") as url:
                yield name, asyncio.run(milliseconds(direct, url, mode, calls))
    direct = started([*SERVER, "stdio"], folder / "server.log")
    proxied = started([*proxy, "--", *SERVER, "stdio"], folder / "log")
    yield "stdio", asyncio.run(milliseconds(direct, proxied, "auto", calls))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--calls", type=int, default=1_000)
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve(options.serve)
    print("| Transport | Direct, ms | Proxied, ms | Added at the median, ms | Added at p99, ms |")
    print("|---|---|---|---|---|")
    worst = 0
    with tempfile.TemporaryDirectory() as folder:
        for name, times in rows(Path(folder), options.calls):
            direct, proxied = map(statistics.median, times)
            slow, slower = (statistics.quantiles(taken, n=100)[98] for taken in times)
            worst = max(worst, proxied - direct)
            figures = (direct, proxied, proxied - direct, slower - slow)
            print(f"| {name} | {' | '.join(f'{figure:.2f}' for figure in figures)} |", flush=True)
    print(f"\nThe goal of under {GOAL_MS} ms is {'met' if worst < GOAL_MS else 'NOT met'}.")
    return int(worst >= GOAL_MS)


if __name__ == "__main__":
    sys.exit(main())
