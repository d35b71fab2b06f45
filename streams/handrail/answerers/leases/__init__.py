"""Idempotency keys, locks and budgets: in Redis for workers, and in memory for one process.

Both keep the same rules, which docs/redis.md gives. This module imports neither, so that the
in-process guard does not load a Redis client.
"""
