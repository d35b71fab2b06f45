"""Writing to a topic from the outside, for commands that must know that every record is stored."""

from typing import Self

from confluent_kafka import KafkaError, Message, Producer

from handrail.errors import HandrailError
from handrail.kafka.connection import Connection
from handrail.kafka.topics import MESSAGE_BYTES

_SETTINGS = {
    "enable.idempotence": True,
    "message.max.bytes": MESSAGE_BYTES,
    "message.timeout.ms": 60_000,
    "queue.buffering.max.kbytes": 64 << 10,
    "log_level": 0,
}


class TopicWriter:
    """Leaving the `with` block flushes, unless it is left by an exception."""

    def __init__(self, connection: Connection) -> None:
        self._producer = Producer(connection.librdkafka_options() | _SETTINGS)
        self._failure: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error is None:
            self.flush()

    def write(self, topic: str, partition: int, key: bytes | None, value: bytes | None) -> None:
        while True:
            try:
                return self._producer.produce(
                    topic, value, key, partition=partition, on_delivery=self._on_delivery
                )
            except BufferError:
                self._producer.poll(0.1)

    def flush(self) -> None:
        """Return once the brokers have acknowledged every record. Raises HandrailError."""
        self._producer.flush()
        if self._failure:
            raise HandrailError(self._failure)

    def _on_delivery(self, error: KafkaError | None, message: Message) -> None:
        if error is not None:
            self._failure = self._failure or f"cannot write to {message.topic()}: {error.str()}"
