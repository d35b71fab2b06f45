"""Prometheus metrics. A label is a code of Handrail's own, never a session, a tool or any text."""

from collections.abc import Iterable, Mapping
from functools import cache

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

from handrail.core.fold import DeadLetterCause
from handrail.core.verdicts import Reason, Verdict

_FAILURES = (
    Reason.ANALYSIS_FAILED,
    Reason.APPROVAL_TIMEOUT,
    Reason.IN_DOUBT,
    Reason.INVALID_TOKEN,
    Reason.JUDGE_FAILED,
    Reason.LEASE_TIMEOUT,
    Reason.LEASES_UNAVAILABLE,
    Reason.PARENT_MISSING,
    Reason.RULE_ERROR,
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
HOLDS = _gauge("holds", "Holds whose deadlines this worker is waiting for.")
WAITING_SESSIONS = _gauge("waiting_sessions", "Sessions that are waiting for an analyser.")
READY = _gauge("ready", "1 once the assigned partitions have been recovered.")
LEASES_READY = _gauge("leases_ready", "1 while Redis can grant keys and locks.")
POLICY_REVISION = _gauge("policy_revision", "The revision of the policy that this worker stamps.")
ASSIGNED_PARTITIONS = _gauge("assigned_partitions", "Partitions of the log that this worker owns.")
RECOVERY_SECONDS = _gauge("recovery_seconds", "How long the last recovery took.")
_LAG = _gauge("lag_records", "Records that no agent has taken up yet.", "topic", "partition")

decisions = cache(DECISIONS.labels)
answers = cache(ANSWERS.labels)


def start_at_zero(topics: Iterable[str]) -> None:
    """Prometheus sees no increase in a series that it first meets at 1, so alerts would miss it."""
    for cause in DeadLetterCause:
        DEAD_LETTERS.labels(cause)
    for topic in topics:
        EXPIRED_RECORDS.labels(topic)
    for reason in _FAILURES:
        decisions(Verdict.BLOCK, reason)
    for reason in (Reason.DRIFT, Reason.FROZEN_BY_REVIEWER):
        decisions(Verdict.FREEZE, reason)


def set_lags(lags: Mapping[tuple[str, int], int]) -> None:
    _LAG.clear()
    for (topic, partition), records in lags.items():
        _LAG.labels(topic, partition).set(records)
