"""Prometheus metrics. A label is a code of Handrail's own, never a session, a tool or any text."""

from collections.abc import Mapping
from functools import cache

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

disable_created_metrics()  # type: ignore[no-untyped-call]
REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)


def _counter(name: str, meaning: str, *labels: str) -> Counter:
    return Counter(f"handrail_{name}", meaning, labels, registry=REGISTRY)


def _gauge(name: str, meaning: str, *labels: str) -> Gauge:
    return Gauge(f"handrail_{name}", meaning, labels, registry=REGISTRY)


DECISIONS = _counter("decisions", "Decisions published, repeats included.", "verdict", "reason")
DEAD_LETTERS = _counter("dead_letters", "Dead letters published.", "cause")
ANSWERS = _counter("answers", "Answers written to the log.", "kind")
EXPIRED_RECORDS = _counter("expired_records", "Records lost to retention while unread.", "topic")
DECISION_SECONDS = Histogram(
    "handrail_decision_seconds",
    "From the receipt of an event or answer to the broker's acknowledgement of its decisions.",
    buckets=(0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60),
    registry=REGISTRY,
)
HOLDS = _gauge("holds", "Deadlines that the clock is waiting for.")
READY = _gauge("ready", "1 once the assigned partitions have been recovered.")
LEASES_READY = _gauge("leases_ready", "1 while Redis can grant keys and locks.")
ASSIGNED_PARTITIONS = _gauge("assigned_partitions", "Partitions of the log that this worker owns.")
RECOVERY_SECONDS = _gauge("recovery_seconds", "How long the last recovery took.")
_LAG = _gauge("lag_records", "Records that no agent has taken up yet.", "topic", "partition")

decisions = cache(DECISIONS.labels)


def set_lags(lags: Mapping[tuple[str, int], int]) -> None:
    _LAG.clear()
    for (topic, partition), records in lags.items():
        _LAG.labels(topic, partition).set(records)
