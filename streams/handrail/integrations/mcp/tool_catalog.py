"""The server's tools and their schemas, as each client is shown them."""

import asyncio
import json
from collections.abc import Hashable
from decimal import Decimal
from weakref import WeakValueDictionary

from cachetools import TTLCache

from handrail.integrations.mcp.messages import REPLY_BYTES, Message, encoded
from handrail.integrations.mcp.server_link import ServerLink
from handrail.integrations.mcp.tool_listing import all_tools

# Not every server announces a change, and not every client listens for one.
_FRESH_SECONDS = 60
_KEPT_BYTES = 2 * REPLY_BYTES
_OVERHEAD_BYTES = 4096
_SCHEMAS = ("inputSchema", "outputSchema")


class ToolCatalog:
    def __init__(self) -> None:
        self._lists: TTLCache[Hashable, dict[str, bytes]] = TTLCache(
            _KEPT_BYTES, _FRESH_SECONDS, getsizeof=_size_bytes
        )
        self._fetching: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    async def schemas_of(self, tool: str, link: ServerLink) -> Message:
        """Empty for a tool that the server does not list. Raises UpstreamFailure."""
        if tool not in (tools := self._lists.get(link.audience, {})):
            async with self._fetching.setdefault(link.audience, asyncio.Lock()):
                if tool not in (tools := self._lists.get(link.audience, {})):
                    tools = self.keep(link, await all_tools(link))
        return dict(json.loads(tools.get(tool, b"{}"), parse_float=Decimal))

    def keep(self, link: ServerLink, listed: list[Message]) -> dict[str, bytes]:
        tools = {
            tool["name"]: encoded({key: tool[key] for key in _SCHEMAS if key in tool})
            for tool in listed
        }
        if _size_bytes(tools) <= _KEPT_BYTES:
            self._lists[link.audience] = tools
        return tools

    def forget(self) -> None:
        self._lists.clear()


def _size_bytes(tools: dict[str, bytes]) -> int:
    return _OVERHEAD_BYTES + sum(len(name) + len(schemas) + 200 for name, schemas in tools.items())
