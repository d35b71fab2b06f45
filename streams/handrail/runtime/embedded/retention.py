"""Making librdkafka's mock cluster keep every record.

The mock deletes a partition's oldest records once it holds 5 MiB or 100,000 batches, though it has
acknowledged them and nobody may have read them. It has no setting for this, so the two limits are
raised where they lie in its memory (`rd_kafka_mock_partition_t` in rdkafka_mock_int.h). Nothing is
written until the topic's name, its count of partitions and both limits have been found as expected.
"""

import ctypes
import os
import struct
from collections.abc import Iterator

from confluent_kafka import libversion

from handrail.errors import HandrailError

_WORD_BYTES = struct.calcsize("P")
_LIMITS = struct.pack("NN", 5 << 20, 100_000)
_NO_LIMITS = b"\xff" * len(_LIMITS)
# Two links, the name, the ID, the array of partitions, and its length.
_TOPIC = struct.Struct("PPP40sPi")
_LARGEST_STRUCT_BYTES = 1024


def keep_everything(cluster: int, topic: str, partitions: int) -> None:
    """Call this for the topic that was created last, before anything is written to it."""
    for array in _partition_arrays(cluster, topic.encode() + b"\0", partitions):
        span = range(array, array + partitions * _LARGEST_STRUCT_BYTES, _WORD_BYTES)
        found = (address for address in span if _read(address, len(_LIMITS)) == _LIMITS)
        limits = [address for _, address in zip(range(partitions), found, strict=False)]
        if len(limits) == partitions:
            for address in limits:
                ctypes.memmove(address, _NO_LIMITS, len(_NO_LIMITS))
            return
    raise HandrailError(
        f"the embedded broker could lose records with librdkafka {libversion()[0]}; install the "
        "confluent-kafka in Handrail's requirements, or use Kafka"
    )


def _partition_arrays(cluster: int, name: bytes, partitions: int) -> Iterator[int]:
    # One word of the cluster is the tail of its list of topics.
    for address in range(cluster, cluster + _LARGEST_STRUCT_BYTES, _WORD_BYTES):
        pointer = _read(address, _WORD_BYTES)
        if pointer and (topic := _read(struct.unpack("P", pointer)[0], _TOPIC.size)):
            _, _, name_at, _, array, count = _TOPIC.unpack(topic)
            if count == partitions and _read(name_at, len(name)) == name:
                yield array


def _read(address: int, size_bytes: int) -> bytes | None:
    """Through a pipe, so that an address that is not mapped is an error and not a crash."""
    reader, writer = os.pipe()
    try:
        os.write(writer, (ctypes.c_char * size_bytes).from_address(address))
        found = os.read(reader, size_bytes)
    except OSError:
        return None
    finally:
        os.close(reader)
        os.close(writer)
    return found if len(found) == size_bytes else None
