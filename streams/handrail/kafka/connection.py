"""How to reach Kafka: one value that the worker, the client and every command share."""

import os
import re
from typing import Any, Self

from msgspec import Struct

from handrail.errors import HandrailError
from handrail.kafka.security import Security
from handrail.kafka.topics import DEFAULT_PREFIX, Topics

__all__ = ["Connection", "Security", "Unreachable"]

_PREFIX = re.compile(r"[A-Za-z0-9._-]{1,200}")
_BROKER = re.compile(r"(?:[\w.-]+|\[[\w:.%]+\])(?::(\d{1,5}))?", re.ASCII)

# librdkafka waits 60 s for a broker that has gone silent, though Kafka replaces it in about 10.
_LIBRDKAFKA_TIMEOUTS = {
    "socket.timeout.ms": 10_000,
    "socket.connection.setup.timeout.ms": 5_000,
    "api.version.request.timeout.ms": 5_000,
    "reconnect.backoff.max.ms": 2_000,
    "topic.metadata.refresh.interval.ms": 5_000,
    # The default is three refreshes, after which a short outage would make topics unknown.
    "metadata.max.age.ms": 900_000,
    "socket.keepalive.enable": True,
}

# What librdkafka says, what that means here, and whether trying again could help.
_CAUSES = (
    (
        "certificate verify failed",
        "its certificate is not for that host name, or is signed by no authority that is trusted "
        "here; HANDRAIL_KAFKA_CA_FILE names the authorities",
        False,
    ),
    (
        "SASL authentication error",
        "it refused the login; check HANDRAIL_KAFKA_USERNAME and HANDRAIL_KAFKA_PASSWORD, or "
        "the token from HANDRAIL_KAFKA_TOKEN_PROVIDER",
        False,
    ),
    ("Unsupported SASL mechanism", "it does not offer the mechanism in HANDRAIL_KAFKA_SASL", False),
    (
        "client SSL authentication might be required",
        "it broke off the TLS handshake, and may want a certificate in HANDRAIL_KAFKA_CERT_FILE",
        True,
    ),
    ("Connection refused", "nothing listens there", True),
    ("Failed to resolve", "the host name is unknown", True),
)
_NOISE = re.compile(r"^\S+: |^Failed to get metadata: Local: | \(after \d+ms in state .*")


class Unreachable(HandrailError):
    """Kafka did not answer. Trying again later may help."""


def checked_prefix(prefix: str) -> str:
    if not _PREFIX.fullmatch(prefix):
        raise HandrailError(
            f"the prefix {prefix!r} cannot begin a topic's name: use up to 200 letters, digits, "
            "dots, dashes and underscores"
        )
    return prefix


class Connection(Struct, frozen=True):
    brokers: str
    """HOST:PORT, or several with commas between them."""
    prefix: str = DEFAULT_PREFIX
    security: Security = Security()
    master_key_file: str | None = None
    """The key that wraps the sessions' keys, if the deployment has one."""

    def __post_init__(self) -> None:
        found = [_BROKER.fullmatch(server) for server in self.servers]
        if not found or not all(match and int(match[1] or 0) < 2**16 for match in found):
            # The value is not quoted, as it may be a URL with a password in it.
            raise HandrailError(
                "the brokers must be given as HOST:PORT, with commas between several and no scheme"
            )
        checked_prefix(self.prefix)

    @classmethod
    def from_environment(cls, brokers: str, prefix: str | None = None) -> Self:
        """With the settings of HANDRAIL_PREFIX, HANDRAIL_KAFKA_* and HANDRAIL_MASTER_KEY_FILE."""
        prefix = prefix or os.environ.get("HANDRAIL_PREFIX") or DEFAULT_PREFIX
        master_key_file = os.environ.get("HANDRAIL_MASTER_KEY_FILE") or None
        return cls(brokers, prefix, Security.from_environment(), master_key_file)

    @property
    def topics(self) -> Topics:
        return Topics(self.prefix)

    def aiokafka_options(self) -> dict[str, Any]:
        """Keyword arguments for aiokafka's producer, consumer and admin client."""
        return {"bootstrap_servers": self.servers} | self.security.aiokafka_options()

    def librdkafka_options(self) -> dict[str, Any]:
        """Configuration for confluent-kafka's producer, consumer and admin client."""
        servers = {"bootstrap.servers": ",".join(self.servers)}
        return servers | _LIBRDKAFKA_TIMEOUTS | self.security.librdkafka_options()

    def failure(self, cause: str) -> HandrailError:
        """The error for librdkafka's account of a connection that could not be made."""
        start = f"Kafka at {self.brokers} cannot be reached with {self.security.protocol}"
        for words, meaning, passing in _CAUSES:
            if words in cause:
                return (Unreachable if passing else HandrailError)(f"{start}: {meaning}")
        return Unreachable(
            f"{start}: {_NOISE.sub('', cause)}; check the address, and that the listener there "
            "has this protocol (HANDRAIL_KAFKA_TLS, HANDRAIL_KAFKA_SASL)"
        )

    @property
    def servers(self) -> list[str]:
        return self.brokers.replace(",", " ").split()
