"""What a worker makes sure of before it joins the group."""

import asyncio
import fcntl
import logging
from itertools import count
from pathlib import Path
from typing import IO, NamedTuple

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaConnectionError, NodeNotReadyError, RequestTimedOutError

from handrail.errors import HandrailError
from handrail.wire.connection import Connection

log = logging.getLogger(__name__)

_LONGEST_PAUSE_SECONDS = 5
_locks: list[IO[str]] = []


class Cluster(NamedTuple):
    embedded: bool
    partitions: dict[str, int]


async def wait_for_kafka(connection: Connection) -> Cluster:
    for attempt in count():
        try:
            return await _describe(connection)
        except (KafkaConnectionError, NodeNotReadyError, RequestTimedOutError):
            log.warning(f"waiting for Kafka at {connection.brokers}")
        await asyncio.sleep(min(0.25 * 2 ** min(attempt, 8), _LONGEST_PAUSE_SECONDS))
    raise AssertionError


async def _describe(connection: Connection) -> Cluster:
    admin = AIOKafkaAdminClient(**connection.aiokafka_options())
    try:
        await admin.start()
        cluster = await admin.describe_cluster()
        topics = await admin.describe_topics()
    finally:
        await admin.close()
    partitions = {topic["topic"]: len(topic["partitions"]) for topic in topics}
    if missing := [name for name in connection.topics.all if not partitions.get(name)]:
        raise HandrailError(
            f"Kafka has no topic {', '.join(missing)}; run `handrail topics create`"
        )
    return Cluster(
        embedded=(cluster.get("cluster_id") or "").startswith("mockCluster"),
        partitions={name: partitions[name] for name in connection.topics.all},
    )


def claim_folder(data_dir: Path, prefix: str) -> Path:
    """The first numbered folder that no running worker holds, so workers may share `data_dir`."""
    for number in count():
        folder = data_dir / f"{prefix}-{number}"
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = (folder / "lock").open("w")
        except OSError as error:
            raise HandrailError(f"cannot write to {folder}: {error.strerror}") from None
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.close()
        else:
            _locks.append(lock)
            return folder.resolve()
    raise AssertionError
