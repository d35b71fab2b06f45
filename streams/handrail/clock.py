"""The wall clock. Every stored time is in Unix milliseconds."""

import time


def now_ms() -> int:
    return time.time_ns() // 1_000_000
