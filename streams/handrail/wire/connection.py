"""How to reach Kafka: one value that the worker, the client and every command share."""

import os
import re
from typing import Any, Self

from msgspec import Struct

from handrail.errors import HandrailError
from handrail.wire.security import Security
from handrail.wire.topics import DEFAULT_PREFIX, Topics

__all__ = ["Connection", "Security", "Unreachable"]

_PREFIX = re.compile(r"[A-Za-z0-9._-]{1,200}")
_BROKER = re.compile(r"(?:[\w.-]+|\[[\w:.%]+\])(?::(\d{1,5}))?", re.ASCII)


class Unreachable(HandrailError):
    """Kafka did not answer. Trying again later may help."""


class Connection(Struct, frozen=True):
    brokers: str
    """HOST:PORT, or several with commas between them."""
    prefix: str = DEFAULT_PREFIX
    security: Security = Security()

    def __post_init__(self) -> None:
        found = [_BROKER.fullmatch(server) for server in self._servers]
        if not found or not all(match and int(match[1] or 0) < 2**16 for match in found):
            # The value is not quoted, as it may be a URL with a password in it.
            raise HandrailError(
                "the brokers must be given as HOST:PORT, with commas between several and no scheme"
            )
        if not _PREFIX.fullmatch(self.prefix):
            raise HandrailError(
                f"the prefix {self.prefix!r} cannot begin a topic's name: use up to 200 letters, "
                "digits, dots, dashes and underscores"
            )

    @classmethod
    def from_environment(cls, brokers: str, prefix: str | None = None) -> Self:
        """With the settings of HANDRAIL_PREFIX and HANDRAIL_KAFKA_*."""
        prefix = prefix or os.environ.get("HANDRAIL_PREFIX") or DEFAULT_PREFIX
        return cls(brokers, prefix, Security.from_environment())

    @property
    def topics(self) -> Topics:
        return Topics(self.prefix)

    def aiokafka_options(self) -> dict[str, Any]:
        """Keyword arguments for aiokafka's producer, consumer and admin client."""
        return {"bootstrap_servers": self._servers} | self.security.aiokafka_options()

    def librdkafka_options(self) -> dict[str, Any]:
        """Configuration for confluent-kafka's producer, consumer and admin client."""
        return {"bootstrap.servers": ",".join(self._servers)} | self.security.librdkafka_options()

    @property
    def _servers(self) -> list[str]:
        return self.brokers.replace(",", " ").split()
