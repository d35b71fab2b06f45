"""What a worker makes sure of before it joins the group."""

import asyncio
import fcntl
import logging
import time
from itertools import count
from pathlib import Path
from typing import IO, NamedTuple

from handrail.core.policy import Policy
from handrail.errors import HandrailError
from handrail.kafka import admin
from handrail.kafka.connection import Connection, Unreachable
from handrail.kafka.oauth import TokenUnavailable

log = logging.getLogger(__name__)

_RETRY_SECONDS = 2
_TOPICS_SECONDS = 120
_locks: list[IO[str]] = []


class ClusterFacts(NamedTuple):
    embedded: bool
    partitions: dict[str, int]


async def wait_for_kafka(connection: Connection, policy: Policy) -> ClusterFacts:
    """Raises HandrailError if the topics could lose records, or are too small for the policy."""
    topics_due = 0.0
    while True:
        try:
            cluster = await asyncio.to_thread(admin.Cluster, connection)
            found = await asyncio.to_thread(cluster.describe)
        except (Unreachable, TokenUnavailable) as error:
            log.warning(f"waiting for Kafka: {error}")
            # Whatever is starting Kafka may have yet to create the topics.
            topics_due = time.monotonic() + _TOPICS_SECONDS
        else:
            if cluster.complete or time.monotonic() > topics_due:
                break
            log.warning("waiting for the topics; `handrail topics create` makes them")
        await asyncio.sleep(_RETRY_SECONDS)
    cluster.check(policy, found)
    return ClusterFacts(cluster.embedded, {name: found[name].partitions for name in found})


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
