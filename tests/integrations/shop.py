"""An MCP server on the official SDK, which lists the calls that reach it. Run, it speaks stdio."""

import asyncio
import os
from typing import Annotated

from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel


class Reason(BaseModel):
    reason: str


class Item(BaseModel):
    sku: str
    count: int = 1


def ask_why():
    return Elicit("Why?", Reason)


def make_shop():
    shop, ran = MCPServer("shop", log_level="CRITICAL"), []

    @shop.tool()
    def lookup(order_id: str) -> str:
        ran.append("lookup")
        return f"Order {order_id} came to $84.20."

    @shop.tool()
    def refund(amount: float) -> dict[str, float]:
        ran.append("refund")
        return {"refunded": amount}

    @shop.tool()
    def pay(
        amount: int = 500, force: bool = False, items: list[Item] | None = None
    ) -> dict[str, object]:
        return {"amount": amount, "force": force, "items": items}

    @shop.tool()
    def wipe() -> str:
        ran.append("wipe")
        return "gone"

    @shop.tool()
    def fail() -> str:
        ran.append("fail")
        raise ValueError("out of stock")

    @shop.tool()
    def void(why: Annotated[Reason, Resolve(ask_why)]) -> str:
        ran.append("void")
        return f"void: {why.reason}"

    @shop.tool()
    async def slow(until: str, ctx: Context) -> str:
        """Reports progress, and ends when another call has released it."""
        await ctx.report_progress(1, message=until)
        try:
            while until not in ran:
                await asyncio.sleep(0.01)
        except asyncio.CancelledError:
            ran.append("cancelled")
            raise
        return until

    @shop.tool()
    async def drop_stream(ctx: Context) -> str:
        await ctx.close_sse_stream()
        return "after the drop"

    @shop.tool()
    def context(ctx: Context) -> dict[str, object]:
        meta = dict(ctx.request_context.meta or {})
        return {"meta": meta, "headers": dict(ctx.headers or {}), "variables": list(os.environ)}

    @shop.tool()
    async def restock(ctx: Context) -> str:
        await ctx.notify_tools_changed()
        return "restocked"

    @shop.tool()
    def crash() -> str:
        os._exit(3)

    @shop.resource("shop://ran")
    def calls() -> str:
        return " ".join(ran)

    return shop, ran


if __name__ == "__main__":
    make_shop()[0].run()
