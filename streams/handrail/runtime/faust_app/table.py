"""The ledger as a Faust table on RocksDB, whose changelog is written through an outbox."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import rocksdict
from aiokafka import ConsumerRecord
from faust.stores import rocksdb
from faust.tables import Table
from faust.types import TP

from handrail.errors import HandrailError
from handrail.ledger.retained import Retained
from handrail.runtime.worker.ledger_copy import LedgerCopy, Row

# Faust's defaults are 192 MB of write buffers and a 2 GB cache, for each partition.
_WRITE_BUFFER_BYTES = 2 << 20
_SHARED_CACHE_BYTES = 16 << 20
_OPEN_FILES_A_PARTITION = 64


@cache
def _options() -> rocksdict.Options:
    blocks = rocksdict.BlockBasedOptions()
    blocks.set_block_cache(rocksdict.Cache(_SHARED_CACHE_BYTES))
    blocks.set_block_size(16 << 10)
    # Every new session is a look-up that misses.
    blocks.set_bloom_filter(10, False)
    # Partitioned, and counted in the cache, indexes and filters do not grow with the ledger.
    blocks.set_index_type(rocksdict.BlockBasedIndexType.two_level_index_search())
    blocks.set_partition_filters(True)
    blocks.set_cache_index_and_filter_blocks(True)
    options = rocksdict.Options(raw_mode=True)
    options.create_if_missing(True)
    options.set_block_based_table_factory(blocks)
    options.set_compression_type(rocksdict.DBCompressionType.lz4())
    options.set_write_buffer_size(_WRITE_BUFFER_BYTES)
    options.set_max_open_files(_OPEN_FILES_A_PARTITION)
    options.set_keep_log_file_num(2)
    return options


def _unlogged() -> Any:
    # The changelog is the write-ahead log. The persisted offset is a key like any other, so a
    # crash loses it together with the entries that it counts.
    options: Any = rocksdict.WriteOptions()
    options.disable_wal = True
    return options


class _Store(rocksdb.Store):
    def _open_for_partition(self, partition: int) -> Any:
        database = rocksdict.Rdict(str(self.partition_path(partition)), _options())
        database.set_write_options(_unlogged())
        return database


class LedgerTable(Table[bytes, bytes], LedgerCopy):
    data: _Store
    read_retained: Callable[[int], Retained]

    def _new_store(self) -> _Store:
        return _Store("rocksdb://", self.app, self, table_name=self.name, loop=self.loop)

    def on_key_set(self, key: bytes, value: bytes) -> None:
        raise TypeError("the ledger is written with write(), and its changelog through an outbox")

    def read(self, partition: int, key: bytes) -> bytes | None:
        value: bytes | None = self.data._dbs[partition].get(key)
        return value

    def write(self, partition: int, rows: Sequence[Row]) -> None:
        database = self.data._dbs[partition]
        if len(rows) == 1:
            database.put(*rows[0])
            return
        batch = rocksdict.WriteBatch(raw_mode=True)
        for key, value in rows:
            batch.put(key, value)
        database.write(batch, _unlogged())

    def wipe(self, partition: int) -> None:
        self.data._dbs.pop(partition).close()
        rocksdict.Rdict.destroy(str(self.data.partition_path(partition)), _options())
        self.data._db_for_partition(partition)

    def entries_held(self, partition: int) -> int:
        last = self.data.persisted_offset(TP(self.changelog_topic_name, partition))
        return 0 if last is None else last + 1

    def set_entries_held(self, partition: int, count: int) -> None:
        self.data.set_persisted_offset(TP(self.changelog_topic_name, partition), count - 1)

    def restore(self, partition: int, records: Sequence[ConsumerRecord]) -> int:
        """Apply consecutive changelog records, and return how many of them were new."""
        held, first, end = self.entries_held(partition), records[0], records[-1].offset + 1
        if end - first.offset != len(records):
            raise HandrailError(
                f"{first.topic} partition {partition} has a gap after offset {first.offset}: "
                "the ledger must never be compacted or written in a transaction"
            )
        if first.offset < held and not self.holds(partition, first):
            raise self.foreign(partition)
        self.apply(partition, records, end)
        return int(end - held)

    def foreign(self, partition: int) -> HandrailError:
        return HandrailError(
            f"{self.data.partition_path(partition)} holds entries that {self.changelog_topic_name} "
            "does not. If the topics are new, delete the data folder; if not, the broker has lost "
            "records, and the folder may be their only copy"
        )
