"""aiokafka's producer and consumer, changed so that they outlast a broker that goes silent.

A dead broker closes its connections, and aiokafka copes. A frozen or cut-off one says nothing, and
aiokafka waits 40 s for each request to it, long after Kafka has given its partitions to others.

| aiokafka 0.14 | Here |
|---|---|
| Waits out each request | Asks the others about a slow broker, and hangs up once Kafka drops it |
| Asks for metadata from one broker after another | Asks the next as well if one is slow |
| Opens every connection under one lock | One lock for each connection |
| Reads a failed OffsetFetch as "nothing committed" | Raises the reply's error |

A short request time-out alone would also cut off large records and rebalances, which are slow for
good reasons, and would expire batches during an election.
"""

import asyncio
import copy
import random
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from contextlib import nullcontext
from typing import Any, TypeVar

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, errors
from aiokafka.client import AIOKafkaClient, ConnectionGroup
from aiokafka.conn import CloseReason
from aiokafka.protocol.commit import OffsetFetchRequest
from aiokafka.protocol.metadata import MetadataRequest

T = TypeVar("T")

SILENT_SECONDS = 15
"""After this, a connection is opened anew even if Kafka still lists its broker."""
_CONNECT_SECONDS = 5
_ASK_ANOTHER_SECONDS = 0.5


def new_producer(**options: Any) -> AIOKafkaProducer:
    producer = AIOKafkaProducer(**options)
    _FailoverClient.adopt(producer.client)
    return producer


def new_consumer(**options: Any) -> AIOKafkaConsumer:
    consumer = AIOKafkaConsumer(**options)
    _FailoverClient.adopt(consumer._client)
    return consumer


class _FailoverClient(AIOKafkaClient):  # type: ignore[misc]
    _get_conn_lock = nullcontext()
    _sync_task: asyncio.Task[None] | None
    _watcher: asyncio.Task[None] | None

    @classmethod
    def adopt(cls, client: Any) -> None:
        # aiokafka builds its client itself, and hands it to its other parts before we can step in.
        client.__class__ = cls
        client._connecting = defaultdict(asyncio.Lock)
        client._slow_nodes = set()
        client._watcher = None

    async def bootstrap(self) -> None:
        async def from_one(server: str) -> bool:
            # The copy shares the metadata. Given a task, it starts none of its own.
            alone = copy.copy(self)
            alone._bootstrap_servers, alone._sync_task = [server], asyncio.current_task()
            await AIOKafkaClient.bootstrap(alone)
            return True

        servers = random.sample(self._bootstrap_servers, len(self._bootstrap_servers))
        if not await _first_answer(from_one, servers):
            raise errors.KafkaConnectionError(f"none of {', '.join(servers)} answered")
        self._sync_task = asyncio.create_task(self._md_synchronizer())
        self._watcher = asyncio.create_task(self._watch_connections())

    async def close(self) -> None:
        if self._watcher:
            self._watcher.cancel()
        await super().close()

    def get_random_node(self) -> Any:
        return next(iter(self._nodes_best_first()), None)

    async def send(self, node_id: int, request: Any, **group: Any) -> Any:
        try:
            response = await super().send(node_id, request, **group)
        except errors.KafkaConnectionError as error:
            # Every caller tries again after this error. A producer that is starting would give up.
            raise errors.NodeNotReadyError(str(error)) from None
        if isinstance(request, OffsetFetchRequest) and getattr(response, "error_code", None):
            # Taken for "nothing committed", it would put all of history on the log again.
            raise errors.for_code(response.error_code)()
        return response

    async def _get_conn(
        self, node_id: int, *, group: int = ConnectionGroup.DEFAULT, no_hint: bool = False
    ) -> Any:
        connection = self._conns.get((node_id, group))
        if connection is not None and connection.connected():
            return connection
        try:
            async with asyncio.timeout(_CONNECT_SECONDS), self._connecting[node_id, group]:
                return await super()._get_conn(node_id, group=group)
        except TimeoutError:
            self.force_metadata_update()
            return None

    async def _metadata_update(self, cluster_metadata: Any, topics: Any) -> bool:
        request = MetadataRequest(list(topics) if topics else None)

        async def ask(node_id: int) -> Any:
            metadata = await self.send(node_id, request)
            return metadata if metadata.brokers else None

        if metadata := await _first_answer(ask, self._nodes_best_first()):
            cluster_metadata.update_metadata(metadata)
            return True
        # Callers ask again at once.
        await asyncio.sleep(self._retry_backoff)
        cluster_metadata.failed_update(None)
        return False

    def _nodes_best_first(self) -> list[int]:
        nodes = [broker.nodeId for broker in self.cluster.brokers()]
        random.shuffle(nodes)
        return sorted(nodes, key=lambda node: node in self._slow_nodes)

    async def _watch_connections(self) -> None:
        # Looks are counted, not timed, so a process that was itself paused blames no broker.
        looks: dict[tuple[Any, int], int] = {}
        while True:
            await asyncio.sleep(1)
            earlier, looks, self._slow_nodes = looks, {}, set()
            for (node_id, _), connection in list(self._conns.items()):
                if not connection._requests:
                    continue
                oldest_request = (connection, connection._requests[0][0])
                looks[oldest_request] = seconds = earlier.get(oldest_request, -1) + 1
                if seconds:
                    self._slow_nodes.add(node_id)
                    self.force_metadata_update()
                    if seconds >= SILENT_SECONDS or self.cluster.broker_metadata(node_id) is None:
                        connection.close(reason=CloseReason.CONNECTION_TIMEOUT)


async def _first_answer(ask: Callable[[T], Awaitable[Any]], choices: Iterable[T]) -> Any:
    """Ask each in turn, without waiting long for those before. None if all fail."""

    async def attempt(choice: T) -> Any:
        try:
            return await ask(choice)
        except errors.KafkaError:
            return None

    unasked = list(choices)
    asking: set[asyncio.Task[Any]] = set()
    try:
        while unasked or asking:
            if unasked:
                asking.add(asyncio.create_task(attempt(unasked.pop(0))))
            done, asking = await asyncio.wait(
                asking,
                timeout=_ASK_ANOTHER_SECONDS if unasked else None,
                return_when=asyncio.FIRST_COMPLETED,
            )
            if answer := next(filter(None, [task.result() for task in done]), None):
                return answer
        return None
    finally:
        for task in asking:
            task.cancel()
