"""How to reach Kafka: one value that the worker, the client and every command share."""

from typing import Any

from msgspec import Struct

from handrail.wire.topics import DEFAULT_PREFIX, Topics


class Connection(Struct, frozen=True):
    brokers: str
    """HOST:PORT, or several with commas between them."""
    prefix: str = DEFAULT_PREFIX

    @property
    def topics(self) -> Topics:
        return Topics(self.prefix)

    def aiokafka_options(self) -> dict[str, Any]:
        """Keyword arguments for aiokafka's producer, consumer and admin client."""
        return {"bootstrap_servers": self.brokers.split(",")}

    def librdkafka_options(self) -> dict[str, Any]:
        """Configuration for confluent-kafka's producer, consumer and admin client."""
        return {"bootstrap.servers": self.brokers}
