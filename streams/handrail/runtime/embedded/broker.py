"""A broker that speaks Kafka's protocol inside this process: librdkafka's mock cluster.

It keeps every record, in memory. It cannot create or describe topics over the wire, so they are
made through its C interface.
"""

import ctypes
from collections.abc import Iterable
from typing import Self

from confluent_kafka import cimpl

from handrail.errors import HandrailError
from handrail.runtime.embedded.retention import keep_everything

_PRODUCER = 0


def _librdkafka() -> ctypes.CDLL:
    # Symbols resolve through the extension to whichever librdkafka it was linked with.
    library = ctypes.CDLL(cimpl.__file__)
    pointer, text, integer = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int
    for name, result, arguments in (
        ("conf_new", pointer, []),
        ("conf_set", integer, [pointer, text, text, text, ctypes.c_size_t]),
        ("new", pointer, [integer, pointer, text, ctypes.c_size_t]),
        ("destroy", None, [pointer]),
        ("mock_cluster_new", pointer, [pointer, integer]),
        ("mock_cluster_destroy", None, [pointer]),
        ("mock_cluster_bootstraps", text, [pointer]),
        ("mock_topic_create", integer, [pointer, text, integer, integer]),
        ("mock_group_initial_rebalance_delay_ms", None, [pointer, ctypes.c_int32]),
    ):
        function = getattr(library, f"rd_kafka_{name}")
        function.restype, function.argtypes = result, arguments
    return library


class Broker:
    """Listens on a free loopback port, `address`, while the `with` block lasts."""

    address: str

    def __enter__(self) -> Self:
        self._library = library = _librdkafka()
        error = ctypes.create_string_buffer(512)
        settings = library.rd_kafka_conf_new()
        library.rd_kafka_conf_set(settings, b"log_level", b"0", error, len(error))
        self._client = library.rd_kafka_new(_PRODUCER, settings, error, len(error))
        self._cluster = self._client and library.rd_kafka_mock_cluster_new(self._client, 1)
        if not self._cluster:
            cause = error.value.decode() or "it could not listen on 127.0.0.1"
            raise HandrailError(f"the embedded broker did not start: {cause}")
        library.rd_kafka_mock_group_initial_rebalance_delay_ms(self._cluster, 0)
        self.address = library.rd_kafka_mock_cluster_bootstraps(self._cluster).decode()
        return self

    def __exit__(self, *_: object) -> None:
        self._library.rd_kafka_mock_cluster_destroy(self._cluster)
        self._library.rd_kafka_destroy(self._client)

    def create_topics(self, names: Iterable[str], partitions: int) -> None:
        for name in names:
            if self._library.rd_kafka_mock_topic_create(
                self._cluster, name.encode(), partitions, 1
            ):
                raise HandrailError(f"the embedded broker could not create the topic {name}")
            keep_everything(self._cluster, name, partitions)
