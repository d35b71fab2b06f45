"""What `handrail doctor` says of Redis."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Literal

from handrail.answerers.leases.store import RedisLeases
from handrail.clock import now_ms

_NEARLY_FULL = 0.9


async def check_redis(
    url: str, prefix: str
) -> AsyncIterator[tuple[Literal["ok", "warning", "fault"], str]]:
    """Raises RedisFailed if Redis cannot be reached, or would refuse to write a grant."""
    async with aclosing(RedisLeases(url, prefix)) as store:
        async with store.primary.connected() as redis:
            info = await redis.info()
        used, most = info.get("used_memory", 0), info.get("maxmemory", 0)
        evicts = most and info.get("maxmemory_policy") != "noeviction"
        memory = f"{used / 2**20:,.1f} MiB of {most / 2**20:,.1f} MiB"
        if info.get("role") == "slave" or info.get("cluster_enabled"):
            yield "fault", "it must be one primary, and not a replica or a Redis Cluster"
            return
        if most and used >= most and not evicts:
            yield "fault", f"it is out of memory ({memory}) and grants nothing; raise its maxmemory"
            return
        if await store.ready():
            yield "ok", f"{store.primary.address} is ready to grant keys, locks and budgets"
        else:
            cure = "start a worker with this --redis, or run `handrail leases rebuild`"
            yield "fault", f"it grants nothing until it has been rebuilt; {cure}"
        if most and used >= most * _NEARLY_FULL:
            yield "warning", f"it is nearly out of memory ({memory}); raise its maxmemory"
        if evicts:
            yield "warning", "each eviction forces a rebuild; set maxmemory-policy noeviction"
        if doubted := sum(held.expires_at <= now_ms() for held in await store.held()):
            yield "warning", f"leases in doubt: {doubted:,}; see `handrail leases list`"
