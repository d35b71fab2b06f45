"""`handrail`, but the ledger is trimmed just as a worker begins to restore its table.

The first argument is the offset to trim partition 0 at.
"""

import sys

from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient

from handrail.cli import main
from handrail.runtime.faust_app.fetching import FetchThread

_read, _offset = FetchThread.read, int(sys.argv.pop(1))


async def _trim_and_read(thread, cursors):
    FetchThread.read = _read
    admin = AdminClient({"bootstrap.servers": sys.argv[sys.argv.index("--brokers") + 1]})
    place = TopicPartition(cursors[0].partition.topic, 0, _offset)
    for done in admin.delete_records([place]).values():
        done.result()
    await _read(thread, cursors)


FetchThread.read = _trim_and_read
main()
