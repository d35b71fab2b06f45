"""Creating the topics, and checking that a worker can trust them."""

import logging
import time
from collections.abc import Mapping
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    ConfigResource,
    NewTopic,
    OffsetSpec,
)

from handrail.core.policy import Policy
from handrail.errors import HandrailError
from handrail.kafka import topic_settings
from handrail.kafka.connection import Connection, Unreachable
from handrail.kafka.topic_settings import Described

__all__ = ["Cluster", "TopicsUnfit"]

DEFAULT_PARTITIONS = 12
DEFAULT_REPLICAS = 3
TIMEOUT_SECONDS = 15

_PROBE_SECONDS = 3
_NOT_YET = (
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError._TIMED_OUT,
)
_REFUSALS = (KafkaError._AUTHENTICATION, KafkaError._SSL)
_NOT_ALLOWED = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
)

# What librdkafka would print also comes to `error_cb`, and is reported from there.
_unheard = logging.Logger("librdkafka", logging.CRITICAL + 1)


class TopicsUnfit(HandrailError):
    def __init__(self, faults: list[str]) -> None:
        super().__init__("\n  - ".join(["the topics are not fit for a worker:", *faults]))


class Cluster:
    """The brokers as they were when this was made. Every call blocks."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._errors: list[Any] = []
        settings: dict[str, Any] = {"error_cb": self._errors.append, "logger": _unheard}
        # Creating topics can be slow, and each call here has a time-out of its own.
        settings["socket.timeout.ms"] = 4 * TIMEOUT_SECONDS * 1000
        self._admin = AdminClient(connection.librdkafka_options() | settings)
        self._metadata = self._list_topics()
        self.brokers = len(self._metadata.brokers)
        self.embedded = (self._metadata.cluster_id or "").startswith("mockCluster")

    @property
    def complete(self) -> bool:
        return all(name in self._metadata.topics for name in self._connection.topics.all)

    def describe(self) -> dict[str, Described]:
        """Those of Handrail's topics that exist. The embedded broker's have no settings."""
        listed = self._metadata.topics
        names = [name for name in self._connection.topics.all if name in listed]
        asked = {}
        if names and not self.embedded:
            resources = [ConfigResource(ConfigResource.Type.TOPIC, name) for name in names]
            answers = self._admin.describe_configs(resources, request_timeout=TIMEOUT_SECONDS)
            asked = {resource.name: answer for resource, answer in answers.items()}
        found = {}
        for name in names:
            try:
                entries = asked[name].result() if asked else {}
            except KafkaException as error:
                raise _failure(f"reading the settings of {name}", error) from None
            partitions = listed[name].partitions.values()
            if not partitions:
                raise Unreachable(f"the brokers are still setting up {name}")
            replicas = min(len(partition.replicas) for partition in partitions)
            settings = {key: entry.value for key, entry in entries.items() if entry.value}
            in_sync = min(len(partition.isrs) for partition in partitions)
            found[name] = Described(len(partitions), replicas, settings, replicas - in_sync)
        return found

    def check(self, policy: Policy, found: Mapping[str, Described]) -> None:
        needed = topic_settings.needed_bytes(policy)
        if faults := list(topic_settings.faults(self._connection.topics, found, needed)):
            raise TopicsUnfit(faults)

    def workers(self) -> int:
        """How many are in the consumer group."""
        group = self._connection.prefix
        answers = self._admin.describe_consumer_groups([group], request_timeout=TIMEOUT_SECONDS)
        try:
            return len(answers[group].result().members)
        except KafkaException as error:
            if error.args[0].code() == KafkaError.GROUP_ID_NOT_FOUND:
                return 0
            raise _failure(f"describing the consumer group {group}", error) from None

    def create(self, partitions: int | None, replicas: int | None, policy: Policy) -> list[str]:
        """Create the topics that are missing, and name them. None that exists is changed."""
        topics, found = self._connection.topics, self.describe()
        counts = [
            found[name].partitions for name in topic_settings.aligned(topics) if name in found
        ]
        if partitions and counts and partitions != counts[0]:
            raise HandrailError(
                f"the topics under {topics.prefix} already have {counts[0]} partitions, and "
                "changing that would move sessions away from their ledgers; leave out "
                "--partitions, or start anew under another --prefix"
            )
        partitions = partitions or (counts[0] if counts else DEFAULT_PARTITIONS)
        replicas = replicas or (1 if self._has_one_broker() else DEFAULT_REPLICAS)
        size = topic_settings.record_size_for(policy)
        # Hosted clusters refuse this setting, even at its default. So it is given only if need be.
        unclean = self._broker_setting(topic_settings.UNCLEAN_ELECTION) == "true"
        overrides = {topic_settings.UNCLEAN_ELECTION: "false"} if unclean else {}
        wanted = [
            NewTopic(
                name,
                1 if name == topics.policies else partitions,
                replicas,
                config=topic_settings.settings_for(topics, name, replicas, size) | overrides,
            )
            for name in topics.all
            if name not in found
        ]
        created = self._create(wanted) if wanted else []
        self._wait_for_leaders()
        return created

    def _has_one_broker(self) -> bool:
        """Brokers that are down are not listed, but leave their IDs among the topics' replicas."""
        known = set(self._metadata.brokers)
        for topic in self._metadata.topics.values():
            known.update(*(partition.replicas for partition in topic.partitions.values()))
        return len(known) == 1 and len(set(self._connection.servers)) == 1

    def _broker_setting(self, name: str) -> str | None:
        """None if this user may not read the brokers' settings."""
        if self.embedded:
            return None
        broker = ConfigResource(ConfigResource.Type.BROKER, str(min(self._metadata.brokers)))
        (answer,) = self._admin.describe_configs([broker], request_timeout=TIMEOUT_SECONDS).values()
        try:
            return str(answer.result()[name].value)
        except (KafkaException, KeyError):
            return None

    def _create(self, wanted: list[NewTopic]) -> list[str]:
        created = []
        answers = self._admin.create_topics(
            wanted, operation_timeout=2 * TIMEOUT_SECONDS, request_timeout=3 * TIMEOUT_SECONDS
        )
        for name, answer in answers.items():
            try:
                answer.result()
                created.append(name)
            except KafkaException as error:
                if error.args[0].code() == KafkaError.INVALID_REPLICATION_FACTOR:
                    raise HandrailError(
                        f"{wanted[0].replication_factor} replicas need as many brokers, and "
                        f"{self.brokers} answered; start the others, or give --replicas "
                        f"{self.brokers} if there are no more"
                    ) from None
                if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise _failure(f"creating {name}", error) from None
        return created

    def _wait_for_leaders(self) -> None:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            self._metadata = self._list_topics()
            listed = [self._metadata.topics.get(name) for name in self._connection.topics.all]
            are_led = all(t and t.partitions and _all_led(t.partitions.values()) for t in listed)
            if are_led and (self.embedded or self._leaders_answer(listed)):
                return
            time.sleep(0.1)

    def _leaders_answer(self, topics: list[Any]) -> bool:
        """A broker is listed as a new partition's leader before it has opened that partition."""
        places = [
            TopicPartition(each.topic, number) for each in topics for number in each.partitions
        ]
        end: Any = OffsetSpec.latest()  # type: ignore[no-untyped-call]
        answers = self._admin.list_offsets(
            dict.fromkeys(places, end), request_timeout=_PROBE_SECONDS
        )
        failures = [answer.exception() for answer in answers.values()]
        return not any(failure and failure.args[0].code() in _NOT_YET for failure in failures)

    def _list_topics(self) -> Any:
        """Tries in growing slices, so that a refused password is reported without the full wait."""
        deadline, seconds = time.monotonic() + TIMEOUT_SECONDS, 1.0
        while True:
            try:
                return self._admin.list_topics(timeout=seconds)
            except KafkaException as failure:
                self._admin.poll(0)
                errors = [e for e in self._errors if e.code() != KafkaError._ALL_BROKERS_DOWN]
                last = errors[-1] if errors else failure.args[0]
                self._errors.clear()
                every_port_shut = len(errors) > 1 and all("refused" in e.str() for e in errors)
                if last.code() in _REFUSALS or every_port_shut or time.monotonic() > deadline:
                    raise self._connection.failure(last.str()) from None
                seconds = min(2 * seconds, max(1.0, deadline - time.monotonic()))


def _all_led(partitions: Any) -> bool:
    return all(partition.leader >= 0 for partition in partitions)


def _failure(doing: str, failure: KafkaException) -> HandrailError:
    error = failure.args[0]
    if error.code() in _NOT_ALLOWED:
        return HandrailError(f"{doing} failed: Kafka's ACLs do not let this user do that")
    passing = error.code() in (KafkaError._TIMED_OUT, KafkaError._TRANSPORT) or error.retriable()
    return (Unreachable if passing else HandrailError)(f"{doing} failed: {error.str()}")
