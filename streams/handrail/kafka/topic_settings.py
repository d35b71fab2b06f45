"""The settings that each topic is made with, and which settings a worker cannot run on."""

from collections.abc import Iterator, Mapping

from msgspec import Struct

from handrail.core.policy import Policy
from handrail.kafka.topics import Topics

UNCLEAN_ELECTION = "unclean.leader.election.enable"

_MEBIBYTE = 2**20
_DAY_MS = 24 * 3600 * 1000
_MESSAGE_BYTES = "max.message.bytes"
_HOUR_MS = 3600 * 1000
# A destroyed key stays on the brokers' disks until its segment has been closed and compacted.
_PROMPT_COMPACTION = {
    "segment.ms": str(_HOUR_MS),
    "max.compaction.lag.ms": str(_DAY_MS),
    "delete.retention.ms": str(_DAY_MS),
}
_FOR_EVER = {"retention.ms": "-1", "retention.bytes": "-1"}


class Described(Struct, frozen=True):
    """A topic as the brokers have it."""

    partitions: int
    replicas: int
    settings: Mapping[str, str]
    lagging_replicas: int = 0
    """The most that any one partition has out of sync."""


def permanent(topics: Topics) -> tuple[str, ...]:
    return (topics.log, topics.ledger, topics.policies)


def compacted(topics: Topics) -> tuple[str, ...]:
    return (topics.keys, topics.retained)


def aligned(topics: Topics) -> tuple[str, ...]:
    """The topics in which a session must lie in the partition of the same number."""
    return (topics.log, topics.ledger, topics.questions, *compacted(topics))


def needed_bytes(policy: Policy) -> int:
    """The largest record. The first entry of a session under a policy holds its text."""
    return policy.limits.message_bytes + len(policy.text.encode())


def record_size_for(policy: Policy) -> int:
    """In whole mebibytes, as clusters state their caps, and no more than is needed."""
    return -(-needed_bytes(policy) // _MEBIBYTE) * _MEBIBYTE


def settings_for(topics: Topics, name: str, replicas: int, message_bytes: int) -> dict[str, str]:
    days = 30 if name == topics.dead_letters else 7
    for_ever = name in (*permanent(topics), *compacted(topics))
    return {
        "cleanup.policy": "compact" if name in compacted(topics) else "delete",
        "retention.ms": "-1" if for_ever else str(days * _DAY_MS),
        "retention.bytes": "-1",
        _MESSAGE_BYTES: str(message_bytes),
        "min.insync.replicas": str(min(2, replicas)),
        **(_PROMPT_COMPACTION if name == topics.keys else {}),
    }


def faults(topics: Topics, found: Mapping[str, Described], message_bytes: int) -> Iterator[str]:
    """What would lose records or stop a worker, each with its cure."""
    if missing := [name for name in topics.all if name not in found]:
        yield (
            f"these topics do not exist, or this user may not see them: {', '.join(missing)}; "
            "run `handrail topics create`"
        )
    counts = {name: found[name].partitions for name in aligned(topics) if name in found}
    if len(set(counts.values())) > 1:
        listed = ", ".join(f"{name} has {count}" for name, count in counts.items())
        yield (
            f"partition counts must be equal, but {listed}; make the odd one again if it is "
            f"{topics.questions} or is empty, and otherwise start anew under another --prefix"
        )
    for name, topic in found.items():
        if topic.settings:
            yield from _setting_faults(topics, name, topic, message_bytes)


def needing_every_replica(found: Mapping[str, Described]) -> list[str]:
    """The topics that have several replicas, and yet cannot be written without any one of them."""
    return [
        name
        for name, topic in found.items()
        if 1 < topic.replicas == int(topic.settings.get("min.insync.replicas", 1))
    ]


def risks(topics: Topics, found: Mapping[str, Described]) -> Iterator[str]:
    """What a worker runs on, though the loss of one broker could then lose records or stop it."""
    kept = {name: found[name] for name in (*permanent(topics), *compacted(topics)) if name in found}
    if single := [name for name, topic in kept.items() if topic.replicas == 1]:
        yield f"one disk holds the only copy of {', '.join(single)}; use 3 replicas in production"
    if rigid := needing_every_replica(found):
        yield (
            f"losing any one broker stops writes to {', '.join(rigid)}, which want every replica "
            "in sync; give them 3 replicas with kafka-reassign-partitions.sh, and "
            "min.insync.replicas=2"
        )
    if lagging := [name for name, topic in kept.items() if topic.lagging_replicas]:
        yield f"replicas of {', '.join(lagging)} are out of sync; a broker is down or behind"
    for name, topic in kept.items():
        if topic.replicas > 1 and topic.settings.get("min.insync.replicas") == "1":
            cure = _set(name, "min.insync.replicas=2")
            more = "" if topic.replicas > 2 else "give it 3 replicas, and "
            yield f"{name} can acknowledge a write with one copy; {more}{cure}"
        if topic.settings.get(UNCLEAN_ELECTION) == "true":
            cure = _set(name, f"{UNCLEAN_ELECTION}=false")
            yield f"{name} can elect a leader that lacks records; {cure}"
    settings = found[topics.keys].settings if topics.keys in found else {}
    if int(settings.get("max.compaction.lag.ms", 0)) > 7 * _DAY_MS:
        cure = _set(topics.keys, f"max.compaction.lag.ms={_DAY_MS}")
        yield f"{topics.keys} can keep an erased session's key for over a week; {cure}"


def _setting_faults(topics: Topics, name: str, topic: Described, needed: int) -> Iterator[str]:
    settings = topic.settings
    if name in compacted(topics):
        if settings.get("cleanup.policy", "compact") != "compact":
            cure = _set(name, "cleanup.policy=compact")
            yield f"{name} must be compacted, and must never expire; {cure}"
    elif "compact" in settings.get("cleanup.policy", ""):
        yield f"{name} is compacted, which drops records; {_set(name, 'cleanup.policy=delete')}"
    if name in permanent(topics):
        for setting, value in _FOR_EVER.items():
            if int(settings.get(setting, value)) >= 0:
                cure = _set(name, f"{setting}={value}")
                yield (
                    f"{name} must be kept for ever, but {setting} is {settings[setting]}; {cure}. "
                    "`handrail archive` is the way to move old sessions out"
                )
    # An input topic that is too small refuses the producer, who hears of it; no worker is stopped.
    if name not in topics.inputs and int(settings.get(_MESSAGE_BYTES, needed)) < needed:
        cure = _set(name, f"{_MESSAGE_BYTES}={needed}")
        yield (
            f"{name} takes records of {int(settings[_MESSAGE_BYTES]):,} bytes, but the policy's "
            f"limits need {needed:,}; lower limits.text_characters, or {cure}"
        )
    if int(settings.get("min.insync.replicas", 1)) > topic.replicas:
        cure = _set(name, f"min.insync.replicas={min(2, topic.replicas)}")
        yield f"{name} wants more copies of a write than its {topic.replicas} replicas; {cure}"


def _set(name: str, setting: str) -> str:
    return f"run kafka-configs.sh --alter --topic {name} --add-config {setting}"
