"""Erasing a session: presenting the order, seeing it through, and saying what is left."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from handrail.client.context import GuardContext
from handrail.client.errors import Refused
from handrail.client.in_process import InProcess
from handrail.client.session_view import SessionViews
from handrail.client.waiting import Blocking, finish
from handrail.clock import now_ms
from handrail.core.decisions import Decision, decision_of
from handrail.core.entries import Entry
from handrail.core.policy import Policy
from handrail.core.tokens import Order, read_unverified
from handrail.core.wording import quoted
from handrail.errors import HandrailError
from handrail.ledger.erasures import erasure_in

if TYPE_CHECKING:
    from handrail.kafka.connection import Connection

_FILE_WAIT_SECONDS = 30


class Leftover(Struct, frozen=True):
    """A place where some of an erased session may still be read."""

    place: str
    holds: str
    until: int | None
    """Unix milliseconds, by the topic's settings. None if no time is set, or none is known."""


class Erasure(Struct, frozen=True, kw_only=True):
    session_id: str
    erased_by: str
    erased_at: int
    decision: Decision
    archive: str | None
    """Where the session's archived copy was emptied, if it has one."""
    left: tuple[Leftover, ...]


async def erase(context: GuardContext, token: str) -> Erasure:
    """To erase a session again finishes the first erasure, and reports that one."""
    claims = read_unverified(token.strip())
    if claims.action is not Order.ERASE:
        raise HandrailError(f"this token is an order to {claims.action}, and not to erase")
    decision = await context.present(token)
    entries = await context.entries(claims.session_id)
    connection = context.transport.connection
    return await context.waiting.offload(lambda: completed(decision, entries, connection))


def erase_in_file(path: Path, policy: Policy, token: str) -> Erasure:
    """For a ledger file that no guard has open. It needs no judge, whatever the policy's mode."""
    views = SessionViews()
    transport = InProcess(policy, None, path, views.observe)
    with closing(GuardContext(transport, views, Blocking(), _FILE_WAIT_SECONDS)) as context:
        return finish(erase(context, token))


def completed(decision: Decision, entries: list[Entry], connection: "Connection | None") -> Erasure:
    """`decision` is the order's, and `entries` are the session's after it. Raises Refused."""
    name, entry = quoted(decision.session_id), erasure_in(entries)
    if entry is None:
        raise Refused(f"the session {name} was not erased: {decision.message}", decision)
    if entry.header.seq == 0:
        raise HandrailError(f"the session {name} had no event, so nothing was erased; check its ID")
    left: list[Leftover] = []
    archive = None
    if connection is not None:
        from handrail.audit.archive_topics import erase_in_archive
        from handrail.ledger.session_keys import wait_until_destroyed

        archive = erase_in_archive(connection, decision.session_id)
        wait_until_destroyed(connection, decision.session_id)
        left += _left_on_kafka(connection, entries)
    return Erasure(
        session_id=decision.session_id,
        erased_by=entry.header.reviewers[0],
        erased_at=entry.header.time,
        decision=decision_of(entry),
        archive=archive,
        left=tuple(left),
    )


def _left_on_kafka(connection: "Connection", entries: list[Entry]) -> Iterator[Leftover]:
    topics, settings = connection.topics, _topic_settings(connection)

    def until(topic: str, limit: str = "retention.ms") -> int | None:
        # Kafka deletes and compacts whole segments, and only those that it has closed.
        found = settings.get(topic, {})
        kept_ms = int(found.get(limit, -1))
        ends = now_ms() + kept_ms + int(found.get("segment.ms", 0))
        return ends if kept_ms >= 0 and ends < 2**47 else None

    for topic in topics.inputs:
        yield Leftover(topic, "the events as they were published", until(topic))
    yield Leftover(topics.decisions, "messages, findings and results", until(topics.decisions))
    yield Leftover(topics.questions, "keys and locks by name", until(topics.questions))
    yield Leftover(topics.dead_letters, "records that were refused", until(topics.dead_letters))
    compacted = until(topics.keys, "max.compaction.lag.ms")
    yield Leftover(topics.keys, "the destroyed key, until compaction", compacted)
    if any(entry.header.engine == 1 for entry in entries):
        for topic in (topics.log, topics.ledger):
            holds = "what release 0.1.0 wrote, unencrypted, until `handrail archive` trims it"
            yield Leftover(topic, holds, None)


def _topic_settings(connection: "Connection") -> dict[str, Mapping[str, str]]:
    from handrail.kafka.admin import Cluster

    try:
        return {name: topic.settings for name, topic in Cluster(connection).describe().items()}
    except HandrailError:
        # A reviewer may lack the right to read settings. The erasure stands all the same.
        return {}
