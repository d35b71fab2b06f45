"""Limits on requests: a token bucket for each key, and a line for costly work."""

import asyncio
import math
import time
from collections.abc import Callable, Hashable
from typing import TypeVar

from handrail.web.problems import ApiError

Value = TypeVar("Value")


class RateLimiter:
    """Allows a minute's requests in a burst. Only known keys get a bucket, which bounds it."""

    def __init__(self, per_minute: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._per_minute, self._clock = per_minute, clock
        self._buckets: dict[Hashable, tuple[float, float]] = {}

    def spend(self, bucket: Hashable) -> dict[str, str]:
        """The headers that say what is left. Raises ApiError if nothing is."""
        now, most = self._clock(), self._per_minute
        left, then = self._buckets.get(bucket, (most, now))
        left = min(most, left + (now - then) * most / 60)
        headers = {"X-RateLimit-Limit": str(most), "X-RateLimit-Remaining": "0"}
        if left < 1:
            headers["Retry-After"] = str(math.ceil((1 - left) * 60 / most))
            message = f"this key may make {most:,} requests a minute"
            raise ApiError(429, "rate_limited", message, headers)
        self._buckets[bucket] = (left - 1, now)
        return headers | {"X-RateLimit-Remaining": str(int(left - 1))}


class JobLimiter:
    """Runs costly work off the event loop, one job at a time, so that decisions stay quick."""

    def __init__(self, most_jobs: int = 16) -> None:
        self._free_places = most_jobs
        self._turn = asyncio.Lock()

    async def run(self, work: Callable[[], Value]) -> Value:
        if not self._free_places:
            message = "too many traces and exports are being worked on"
            raise ApiError(429, "busy", message, {"Retry-After": "1"})
        self._free_places -= 1
        try:
            async with self._turn:
                return await asyncio.to_thread(work)
        finally:
            self._free_places += 1
