"""What `handrail doctor` looks at. A part that cannot be reached does not stop the others."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from enum import StrEnum

from aiokafka.errors import KafkaError
from msgspec import Struct

from handrail.answerers.leases.health import check_redis
from handrail.core.policy import Policy
from handrail.core.policy_mistakes import warnings_of
from handrail.errors import HandrailError
from handrail.kafka import topic_settings
from handrail.kafka.admin import Cluster
from handrail.kafka.connection import Connection
from handrail.kafka.reading import TopicReader
from handrail.ledger.schema_registry import SchemaRegistry, subjects
from handrail.runtime.worker.policies import Policies

_MUCH_LAG = 10_000


class Level(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAULT = "fault"


class DoctorCheck(Struct, frozen=True):
    level: Level
    part: str
    message: str


Found = AsyncIterator[tuple[Level, str]]


async def checks(
    connection: Connection, redis_url: str | None, registry_url: str | None, policy: Policy
) -> AsyncIterator[DoctorCheck]:
    try:
        cluster = Cluster(connection)
    except HandrailError as error:
        parts = []
        yield DoctorCheck(Level.FAULT, "kafka", str(error))
    else:
        parts = [("kafka", _kafka(connection, cluster))]
        parts.append(("topics", _topics(connection, cluster, policy)))
        if cluster.complete:
            parts.append(("ledger", _ledger(connection)))
            parts.append(("workers", _workers(connection, cluster)))
            parts.append(("policy", _policy(connection, cluster, policy)))
    parts.append(("redis", _redis(redis_url, connection.prefix)))
    if registry_url:
        parts.append(("registry", _registry(registry_url, connection)))
    for part, found in parts:
        try:
            async for level, message in found:
                yield DoctorCheck(level, part, message)
        except HandrailError as error:
            yield DoctorCheck(Level.FAULT, part, str(error))
        except (KafkaError, TimeoutError) as error:
            yield DoctorCheck(Level.FAULT, part, f"Kafka did not answer: {error!r}")


async def _kafka(connection: Connection, cluster: Cluster) -> Found:
    security = connection.security
    yield Level.OK, f"reached over {security.protocol}; brokers: {cluster.brokers}"
    if cluster.embedded:
        yield Level.WARNING, "this is the embedded broker, which keeps records only in memory"
    elif not security.sasl and not security.cert_file:
        yield Level.WARNING, "no login was needed, so anyone who can reach Kafka can forge an allow"
    elif not security.encrypted:
        yield Level.WARNING, "TLS is off, so the login and all events travel unencrypted"


async def _topics(connection: Connection, cluster: Cluster, policy: Policy) -> Found:
    topics, found = connection.topics, cluster.describe()
    faults = list(topic_settings.faults(topics, found, topic_settings.needed_bytes(policy)))
    for fault in faults:
        yield Level.FAULT, fault
    risks = [] if cluster.embedded else list(topic_settings.risks(topics, found))
    if not faults and not topic_settings.needing_every_replica(found):
        yield Level.OK, f"fit for a worker; partitions: {found[topics.log].partitions}"
    for risk in risks:
        yield Level.WARNING, risk


async def _ledger(connection: Connection) -> Found:
    for topic in topic_settings.permanent(connection.topics):
        with TopicReader(connection, topic) as reader:
            if any(reader.starts.values()):
                yield Level.FAULT, f"{topic} has lost its oldest records; restore it from a backup"
            else:
                yield (
                    Level.OK,
                    f"{topic} has lost nothing to retention; records: {reader.unread():,}",
                )
    with TopicReader(connection, connection.topics.dead_letters) as reader:
        if count := reader.unread():
            yield Level.WARNING, f"dead letters: {count:,}; `handrail dead-letters` lists them"


async def _workers(connection: Connection, cluster: Cluster) -> Found:
    waiting = 0
    for topic in (*connection.topics.inputs, connection.topics.log):
        with TopicReader(connection, topic) as reader:
            committed = reader.committed_by(connection.prefix)
            done = sum(max(0, offset - reader.starts[at]) for at, offset in committed.items())
            waiting += max(0, reader.unread() - done)
    # The embedded broker cannot describe a group.
    if not cluster.embedded:
        if running := cluster.workers():
            yield Level.OK, f"running: {running}"
        else:
            yield Level.FAULT, "none is running, so nothing is decided; start `handrail worker`"
    if waiting > _MUCH_LAG:
        yield Level.WARNING, f"records waiting: {waiting:,}; add workers, up to one a partition"
    else:
        yield Level.OK, f"records waiting: {waiting:,}"


async def _policy(connection: Connection, cluster: Cluster, policy: Policy) -> Found:
    policies = Policies(connection, {name: t.partitions for name, t in cluster.describe().items()})
    await policies.read()
    which = f"revision {policy.tables.revision}" if policy.text else "the empty policy"
    if policies.get(policy.digest):
        yield Level.OK, f"a worker has started with {which} ({policy.digest[:12]})"
    else:
        yield Level.WARNING, f"no worker has started with {which}; give the workers' --policy"
    if policy.tables.shadow:
        yield Level.WARNING, "shadow mode is on, so the policy stops nothing"
    for warning in warnings_of(policy.tables):
        yield Level.WARNING, warning


async def _redis(url: str | None, prefix: str) -> Found:
    if not url:
        yield (
            Level.WARNING,
            "not checked; without --redis, workers block calls with a key or a lock",
        )
        return
    async for level, message in check_redis(url, prefix):
        yield Level(level), message


async def _registry(url: str, connection: Connection) -> Found:
    async with aclosing(SchemaRegistry(url)) as registry:
        known = await registry.subjects()
        if missing := sum(subject not in known for subject, _ in subjects(connection.topics)):
            yield Level.WARNING, f"subjects missing: {missing}; run `handrail schemas register`"
        else:
            yield Level.OK, f"{registry.address} has every event's subject"
