"""The official MCP client and server, with `handrail proxy` between them.

pip install ".[mcp]" mcp
python examples/mcp_proxy.py
"""

import asyncio
import sys
import tempfile
from pathlib import Path

from mcp import Client, StdioServerParameters
from mcp.server.mcpserver import MCPServer

POLICY = """
[tools.lookup]

[tools.refund]
side_effect = true
access = "allow"
grounded = ["amount"]
"""

shop = MCPServer("shop", log_level="WARNING")


@shop.tool()
def lookup(order_id: str) -> str:
    return f"Order {order_id} came to $84.20."


@shop.tool()
def refund(order_id: str, amount: float) -> str:
    return f"Refunded ${amount:,.2f} on {order_id}."


async def main(policy):
    proxy = ["-m", "handrail", "proxy", "--policy", str(policy)]
    proxy += ["--idempotency-key", "refund=refund:{order_id}"]
    server = [sys.executable, __file__, "serve"]
    through_proxy = StdioServerParameters(command=sys.executable, args=[*proxy, "--", *server])
    async with Client(through_proxy) as client:
        for tool, arguments in [
            ("lookup", {"order_id": "A-17"}),
            ("refund", {"order_id": "A-17", "amount": 8420}),
            ("refund", {"order_id": "A-17", "amount": 84.2}),
            ("refund", {"order_id": "A-17", "amount": 84.2}),
        ]:
            prompt = {"dev.handrail/prompt": "Please refund order A-17."}
            result = await client.call_tool(tool, arguments, meta=prompt)
            print(f"{result.meta['dev.handrail/verdict']:<6}{result.content[0].text}")


if sys.argv[1:] == ["serve"]:
    shop.run()
else:
    with tempfile.TemporaryDirectory() as folder:
        policy = Path(folder, "policy.toml")
        policy.write_text(POLICY)
        asyncio.run(main(policy))
