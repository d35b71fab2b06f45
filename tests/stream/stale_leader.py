"""`handrail`, but a worker's first few fetches from the log are told that it ends too early.

So answers a broker that has woken from a freeze, and does not yet know that it has been replaced.
"""

from aiokafka import AIOKafkaConsumer
from aiokafka.errors import OffsetOutOfRangeError

from handrail.cli import main

_getmany, _refusals = AIOKafkaConsumer.getmany, iter(range(3))


async def _refuse_at_first(consumer, *arguments, **options):
    for log in consumer.assignment() - consumer.paused():
        if log.topic.endswith(".log") and next(_refusals, None) is not None:
            print('{"message": "refused a fetch"}', flush=True)
            raise OffsetOutOfRangeError({log: await consumer.position(log)})
    return await _getmany(consumer, *arguments, **options)


AIOKafkaConsumer.getmany = _refuse_at_first
main()
