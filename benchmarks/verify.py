"""How fast `verify` reads a ledger of 1 KB events, at one size and at ten times that.

    python -m benchmarks.verify [--entries N] [--brokers HOST:PORT]

Each run is a fresh process, so that its peak memory is its own. Rates are per second of CPU,
and the best of three.
"""

import argparse
import random
import resource
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import count, islice
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.structs import replace

from handrail.analysis import Analyser
from handrail.audit import verify
from handrail.audit.signing import Signer
from handrail.core.entries import NO_HASH, Entry, Link, content_digests, header_hash
from handrail.core.envelopes import Envelope
from handrail.core.events import Handoff, Source
from handrail.core.fold import step
from handrail.core.policy import Policy
from handrail.core.session import SessionState
from handrail.core.tokens import public_key_of
from handrail.kafka.admin import Cluster
from handrail.kafka.connection import Connection
from handrail.kafka.topics import partition_for
from handrail.ledger.codecs import encode_entry, entry_line
from handrail.ledger.retained import ledger_key

ANALYSE = Analyser()

SESSION_ENTRIES, OPEN_SESSIONS, PARTITIONS, RUNS = 20, 100, 4, 3
TEXT = ("The committee met and went through the report on the harbour. " * 17)[:1024]


def model_session() -> list[Entry]:
    session, policy, entries = SessionState("model"), Policy(), []
    for number in range(SESSION_ENTRIES):
        fields = {"session_id": "model", "id": uuid.uuid4().hex, "text": TEXT}
        event = Handoff(agent_id="writer", **fields) if number else Source(**fields)
        envelope = Envelope(received_at=number, salt="", policy=policy.digest, body=event)
        entries += step(session, envelope, number, policy, ANALYSE).entries
    return entries


def copy_of(model: list[Entry], chance: random.Random) -> Iterator[Entry]:
    """The same session under another ID and other salts, which is quicker than deciding it."""
    session_id, hashes = chance.randbytes(16).hex(), {NO_HASH: NO_HASH}
    for entry in model:
        salt, header = chance.randbytes(16).hex(), entry.header
        header = replace(
            header,
            session_id=session_id,
            previous=hashes[header.previous],
            parents=tuple(Link(link.id, hashes[link.hash]) for link in header.parents),
            digests=content_digests(salt, header.seq, entry.content),
        )
        hashes[entry.hash] = header_hash(header)
        yield Entry(header, hashes[entry.hash], salt, entry.content)


def ledger(size: int) -> Iterator[Entry]:
    model, chance = model_session(), random.Random(1)
    batches = ([copy_of(model, chance) for _ in range(OPEN_SESSIONS)] for _ in count())
    turns = (turn for batch in batches for turn in zip(*batch, strict=True))
    return islice((entry for turn in turns for entry in turn), size)


def timed(source: Path | Connection, signed: dict) -> tuple[float, float]:
    began = time.process_time()
    result = verify(source, **signed)
    seconds = time.process_time() - began
    assert result.ok, result.faults
    return result.entries / seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(name: str, size: int, source: Path | Connection, **signed: object) -> None:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        runs = [pool.submit(timed, source, signed).result() for _ in range(RUNS)]
    rate, peak = max(runs)
    print(f"| {name} | {size:,} | {rate:,.0f} | {peak:,.0f} |", flush=True)


def measure_files(size: int) -> None:
    with TemporaryDirectory() as scratch:
        path, folder = Path(scratch, "ledger.jsonl"), Path(scratch, "checkpoints")
        with path.open("wb") as file:
            file.writelines(map(entry_line, ledger(size)))
        measure("File", size, path)
        with Signer(path, key := Ed25519PrivateKey.generate(), folder) as signer:
            signer.sign()
        measure("File, signed", size, path, public_key=public_key_of(key), checkpoints=folder)


def measure_topic(size: int, brokers: str) -> None:
    connection = Connection(brokers, f"benchmark-{uuid.uuid4().hex[:8]}")
    Cluster(connection).create(PARTITIONS, 1, Policy())
    admin = AdminClient(connection.librdkafka_options())
    try:
        producer = Producer(connection.librdkafka_options() | {"enable.idempotence": True})
        for number, entry in enumerate(ledger(size), 1):
            session_id = entry.header.session_id
            producer.produce(
                connection.topics.ledger,
                encode_entry(entry),
                ledger_key(session_id, entry.header.seq),
                partition_for(session_id, PARTITIONS),
            )
            if number % 10_000 == 0 or number == size:
                producer.flush()
        measure("Topic", size, connection)
    finally:
        for deleted in admin.delete_topics(list(connection.topics.all)).values():
            deleted.result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=30_000)
    parser.add_argument("--brokers", help="also read the ledger from new topics on this Kafka")
    options = parser.parse_args()
    print("| Source | Entries | Entries a second | Peak MiB |\n|---|---|---|---|")
    for size in (options.entries, 10 * options.entries):
        measure_files(size)
        if options.brokers:
            measure_topic(size, options.brokers)


if __name__ == "__main__":
    main()
