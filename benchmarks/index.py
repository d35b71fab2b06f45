"""How long one session takes to open, in a ledger of one size and of ten times that.

    python -m benchmarks.index [--entries N] [--brokers HOST:PORT]

Sealed entries go straight to the topics: sessions of 10 short events, 100 open at a time, in 4
partitions. Without --brokers, the embedded broker holds them. Each figure is the median of 9
sessions, with the two ledgers taking turns, so that a busy machine slows both alike.
"""

import argparse
import os
import random
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx
from click.testing import CliRunner
from confluent_kafka.admin import AdminClient

from benchmarks.verify import OPEN_SESSIONS, PARTITIONS, copy_of
from handrail import Guard
from handrail.cli import main as handrail
from handrail.client import snapshots
from handrail.core.entries import Entry
from handrail.core.policy import Policy
from handrail.http_server import in_background, listen, url_of
from handrail.kafka.admin import Cluster
from handrail.kafka.connection import Connection
from handrail.kafka.topics import partition_for
from handrail.kafka.writing import TopicWriter
from handrail.ledger.codecs import encode_entry
from handrail.ledger.key_ring import key_name
from handrail.ledger.master_keys import MasterKeys
from handrail.ledger.retained import ledger_key
from handrail.ledger.sealing import new_key, seal_entry
from handrail.runtime.embedded.broker import Broker
from handrail.web import make_app

SESSION_ENTRIES, SAMPLES = 10, 9


def fill(connection: Connection, size: int) -> list[Entry]:
    """Gives the last entries of some sessions, from the older half of the ledger."""
    with Guard() as guard:
        session = guard.session("model")
        for number in range(SESSION_ENTRIES):
            session.source(f"Order A-{number} has shipped.")
        model = session.entries()
    chance, topics, lasts = random.Random(1), connection.topics, []
    with TopicWriter(connection) as writer:
        for _ in range(size // SESSION_ENTRIES // OPEN_SESSIONS):
            batch = [list(copy_of(model, chance)) for _ in range(OPEN_SESSIONS)]
            names = [entries[0].header.session_id for entries in batch]
            places = [(partition_for(n, PARTITIONS), new_key(chance.randbytes)) for n in names]
            for name, (partition, key) in zip(names, places, strict=True):
                stored = MasterKeys().wrap(key.secret)
                writer.write(topics.keys, partition, key_name(name, key.id), stored)
            for seq in range(SESSION_ENTRIES):
                for name, entries, (partition, key) in zip(names, batch, places, strict=True):
                    value = encode_entry(seal_entry(entries[seq], key))
                    writer.write(topics.ledger, partition, ledger_key(name, seq), value)
            lasts.append(batch[0][-1])
    return chance.sample(lasts[: len(lasts) // 2], SAMPLES)


@contextmanager
def new_topics(brokers: str | None) -> Iterator[Connection]:
    prefix = f"benchmark-{uuid.uuid4().hex[:8]}"
    if brokers is None:
        with Broker() as broker:
            connection = Connection(broker.address, prefix)
            broker.create_topics(connection.topics.all, PARTITIONS)
            yield connection
        return
    connection = Connection(brokers, prefix)
    Cluster(connection).create(PARTITIONS, 1, Policy())
    admin = AdminClient(connection.librdkafka_options())
    try:
        yield connection
    finally:
        for deleted in admin.delete_topics(list(connection.topics.all)).values():
            deleted.result()


class Ledger:
    def __init__(self, resources: ExitStack, brokers: str | None, size: int) -> None:
        self.connection = resources.enter_context(new_topics(brokers))
        self.samples = fill(self.connection, size)
        self.guard = resources.enter_context(Guard(brokers=self.connection))
        self.options = ["--brokers", self.connection.brokers, "--prefix", self.connection.prefix]
        self.server = resources.enter_context(ExitStack())
        print(f"wrote {size:,} entries", file=sys.stderr, flush=True)

    def show(self, last: Entry) -> None:
        done = CliRunner().invoke(handrail, ["show", last.header.session_id, *self.options])
        assert done.exit_code == 0, done.output

    def resume(self, last: Entry) -> None:
        self.guard.resume(snapshots.write(last))

    def start_serving(self, _: Entry) -> None:
        self.server.close()
        listener = self.server.enter_context(listen("127.0.0.1", 0))
        self.server.enter_context(in_background(make_app(self.guard.as_async()), listener))
        client = httpx.Client(base_url=url_of(listener), timeout=120, trust_env=False)
        self.client = self.server.enter_context(client)
        while self.client.get("/api/sessions").status_code != 200:
            time.sleep(0.05)

    def open_page(self, last: Entry) -> None:
        """What the console asks for, of a session that the server does not have in memory."""
        query = {"session_id": last.header.session_id}
        assert self.client.get("/api/session", params=query).json()["entries"] == SESSION_ENTRIES
        assert self.client.get("/api/verification", params=query).json()["ok"]


def measure(name: str, job: Callable, ledgers: list[Ledger], runs: int = SAMPLES) -> None:
    times: list[list[tuple[float, float]]] = [[] for _ in ledgers]
    for run in range(runs):
        for ledger, taken in zip(ledgers, times, strict=True):
            wall, cpu = time.perf_counter(), time.process_time()
            job(ledger, ledger.samples[run])
            taken.append((time.perf_counter() - wall, time.process_time() - cpu))
    (small, small_cpu), (large, large_cpu) = (map(median, zip(*t, strict=True)) for t in times)
    print(
        f"| {name} | {small:.2f} ({small_cpu:.2f}) | {large:.2f} ({large_cpu:.2f}) "
        f"| {large / small:.2f} ({large_cpu / small_cpu:.2f}) |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=100_000)
    parser.add_argument("--brokers", default=os.environ.get("HANDRAIL_TEST_BROKERS"))
    options = parser.parse_args()
    sizes = options.entries, 10 * options.entries
    with ExitStack() as resources:
        folder = resources.enter_context(TemporaryDirectory())
        ledgers = [Ledger(resources, options.brokers, size) for size in sizes]
        print(f"| Seconds (of CPU) | {sizes[0]:,} entries | {sizes[1]:,} | Ratio |")
        print("|---|---|---|---|")
        os.environ["HANDRAIL_INDEX"] = "off"
        measure("`show`, with no index", Ledger.show, ledgers, 1)
        os.environ["HANDRAIL_INDEX"] = folder
        measure("The first `show` in a partition", Ledger.show, ledgers, 1)
        for ledger in ledgers:
            for last in ledger.samples:
                ledger.resume(last)
        measure("`show`", Ledger.show, ledgers)
        measure("`resume`", Ledger.resume, ledgers)
        measure("The first start of `serve`", Ledger.start_serving, ledgers, 1)
        measure("A later start of `serve`", Ledger.start_serving, ledgers, 1)
        measure("The console's session page", Ledger.open_page, ledgers)
        sizes_mib = sorted(path.stat().st_size >> 20 for path in Path(folder).glob("*.sqlite"))
        print(f"The indexes take {sizes_mib} MiB.")


if __name__ == "__main__":
    main()
