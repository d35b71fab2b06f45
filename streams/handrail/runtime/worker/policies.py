"""The policies topic: every policy that any worker has stamped on an envelope, by its digest."""

import asyncio
from hashlib import sha256

from aiokafka import TopicPartition

from handrail.core.policy import Policy, stored_policy
from handrail.errors import HandrailError
from handrail.kafka.connection import Connection
from handrail.kafka.failover import new_consumer
from handrail.runtime.worker.outbox import OutgoingRecord, Send

_READ_TIMEOUT_SECONDS = 60
_PARTITIONS_HEADER = "log-partitions"


class Policies:
    def __init__(self, connection: Connection, partitions: dict[str, int]) -> None:
        self._connection = connection
        self._topic = connection.topics.policies
        self._partitions = [TopicPartition(self._topic, n) for n in range(partitions[self._topic])]
        self._log_partitions = str(partitions[connection.topics.log]).encode()
        self._texts: dict[str, str] = {}

    def get(self, digest: str) -> Policy | None:
        text = self._texts.get(digest)
        return None if text is None else stored_policy(text)

    async def publish(self, policy: Policy, send: Send) -> None:
        """Return once any worker can read the policy. Only then may its digest be stamped."""
        await self.read()
        if policy.digest not in self._texts:
            headers = [(_PARTITIONS_HEADER, self._log_partitions)]
            record = OutgoingRecord(policy.digest.encode(), policy.text.encode(), headers)
            await send({(self._topic, 0): [record]})
            self._texts[policy.digest] = policy.text

    async def fetch(self, digest: str) -> None:
        """Read a policy that another worker has published since this one started."""
        await self.read()
        if digest not in self._texts:
            raise HandrailError(
                f"the log names the policy {digest}, which {self._topic} does not hold; "
                "start a worker with that policy file, and it will publish it again"
            )

    async def read(self) -> None:
        """Read the whole topic, after which `get` knows every policy on it."""
        consumer = new_consumer(
            **self._connection.aiokafka_options(),
            auto_offset_reset="earliest",
            fetch_max_wait_ms=10,
        )
        async with asyncio.timeout(_READ_TIMEOUT_SECONDS), consumer:
            consumer.assign(self._partitions)
            for partition, end in (await consumer.end_offsets(self._partitions)).items():
                while end and await consumer.position(partition) < end:
                    fetched = await consumer.getmany(partition, timeout_ms=100)
                    for record in fetched.get(partition, ()):
                        self._check_partitions(dict(record.headers))
                        self._keep(record.value or b"")

    def _keep(self, value: bytes) -> None:
        # Known by its own digest and not by its key, a record can never stand in for another.
        self._texts[sha256(value).hexdigest()] = value.decode(errors="replace")

    def _check_partitions(self, headers: dict[str, bytes]) -> None:
        first = headers.get(_PARTITIONS_HEADER, self._log_partitions)
        if first != self._log_partitions:
            raise HandrailError(
                f"{self._connection.topics.log} had {first.decode()} partitions and now has "
                f"{self._log_partitions.decode()}, which would move sessions and fork their "
                "ledgers; create new topics under another --prefix"
            )
