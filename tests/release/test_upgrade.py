"""What version 0.1.0 stored goes on under today's code.

`golden/upgrade-1` holds the topics, offsets, Redis keys and ledger file that 0.1.0 wrote for six
sessions, each named for its state. Its clock was set to the year 2100, so its holds are still open.
"""

import base64
import json
import shutil
from datetime import timedelta
from pathlib import Path

import pytest
import redis
from confluent_kafka import Consumer, TopicPartition

from handrail import Guard, Policy, audit
from handrail.core.tokens import TOKEN_FORMAT, Order, Token, input_digest, public_key_of, sign
from handrail.kafka.reading import TopicReader
from handrail.ledger.engine_markers import MARKER_KEY
from tests.audit.ledgers import handrail
from tests.core.story import KEYS
from tests.jobs.test_forgetting import folder_bytes, table_bytes
from tests.stack import needs_kafka
from tests.stream.events import call, handoff, result, source

STORED = Path(__file__).parents[1] / "golden" / "upgrade-1"
POLICY = Policy.load(STORED / "policy.toml")


def order(kind, session, action, **claims):
    key = KEYS["ops"]
    names = {"session_id": session, "id": kind, "reviewer": public_key_of(key)}
    token = Token(
        format=TOKEN_FORMAT, deployment="default", expires=2**33, action=action, **names, **claims
    )
    return {"type": kind, "session_id": session, "id": kind, "token": sign(token, key)}


def ship(session, number):
    return call(session, tool="ship", input={"order": number}, idempotency_key=f"ship-{number}")


def carry_on(guard):
    def reason(event):
        return guard.submit(event).reason

    def final_reason(session, event_id):
        entries = [each for each in guard.entries(session) if each.header.event_id == event_id]
        return entries[-1].header.reason

    assert reason(handoff("open", "next", parents=["b"])) == "accepted"
    assert reason(handoff("open", "last", "The budget is $50,000.", ["next"])) == "drift"

    assert reason(handoff("frozen", "early")) == "session_frozen"
    (freeze,) = [each for each in guard.entries("frozen") if each.header.verdict == "freeze"]
    assert reason(order("reset", "frozen", Order.RESET, freeze_hash=freeze.hash)) == "accepted"
    assert reason(handoff("frozen", "again")) == "accepted"

    scope = {"tool": "refund", "input_digest": input_digest('{"amount":84}')}
    assert reason(order("approval", "held", Order.APPROVE, **scope)) == "accepted"
    assert reason(source("held", "later")) == "accepted"
    assert final_reason("held", "c") == "approved"

    assert reason(source("stopped", "later")) == "accepted"
    assert final_reason("stopped", "c") == "session_frozen"

    assert reason(result("running", output="shipped 2")) == "accepted"
    for number in (1, 2):
        guard.submit(source(f"new-{number}"))
        assert guard.submit(ship(f"new-{number}", number)).result == f"shipped {number}"


def assert_sound(*source):
    for command in ("verify", "replay"):
        done = handrail(command, *source)
        assert done.exit_code == 0, done.output


def test_a_ledger_file_goes_on(tmp_path):
    ledger = shutil.copy(STORED / "ledger.jsonl", tmp_path / "ledger.jsonl")
    assert_sound(ledger)
    with Guard(POLICY, ledger=ledger) as guard:
        carry_on(guard)
    assert_sound(ledger)
    assert audit.replay(ledger).other_engine == 17


def stored_records():
    return [json.loads(line) for line in (STORED / "topics.jsonl").read_text().splitlines()]


def restore(stack, records, committed):
    prefix = stack.connection.prefix
    for row in records:
        key, value = (base64.b64decode(row[name] or "") for name in ("key", "value"))
        headers = {name: base64.b64decode(each) for name, each in row["headers"].items()}
        place = {"partition": row["partition"], "key": key, "headers": headers}
        stack.producer.produce(f"{prefix}.{row['topic']}", value, **place)
    assert stack.producer.flush(60) == 0
    group = Consumer(stack.connection.librdkafka_options() | {"group.id": prefix, "log_level": 0})
    offsets = [
        TopicPartition(f"{prefix}.{topic}", int(partition), offset)
        for topic, partitions in committed.items()
        for partition, offset in partitions.items()
    ]
    group.commit(offsets=offsets, asynchronous=False)
    group.close()
    with redis.Redis.from_url(stack.redis_url) as client:
        for stored, value in json.loads((STORED / "redis.json").read_text()).items():
            name = stored.replace(":handrail:", f":{prefix}:")
            client.hset(name, mapping=value) if isinstance(value, dict) else client.set(name, value)


def without_the_last_of(records, key):
    last = [row for row in records if base64.b64decode(row["key"] or "").startswith(key)][-1]
    return [row for row in records if row is not last]


@pytest.mark.stream
@pytest.mark.parametrize("crashed", [False, True], ids=["stopped cleanly", "crashed mid-envelope"])
def test_topics_and_redis_keys_go_on(start_stack, crashed):
    stack = start_stack(POLICY, workers=0, partitions=2)
    records, committed = stored_records(), json.loads((STORED / "committed.json").read_text())
    if crashed:
        # The freeze of "stopped" is written, but not the end of the hold that it blocks.
        records = without_the_last_of(records, b"stopped:")
        records = [row for row in records if row["topic"] != "decisions"]
        del committed["log"]
    restore(stack, records, committed)
    assert_sound(*stack.options)
    stack.add_worker()
    stack.wait_ready()
    with Guard(brokers=stack.brokers, prefix=stack.connection.prefix) as guard:
        carry_on(guard)
    assert_sound(*stack.options)
    assert audit.replay(stack.connection).other_engine == 17 - crashed
    keys = {record.key() for record in stack.records(stack.topics.ledger)}
    assert (MARKER_KEY in keys) == crashed


@pytest.mark.stream
@needs_kafka
def test_a_session_that_was_stored_in_the_clear_is_erased_by_an_order_and_a_trim(
    start_stack, tmp_path
):
    def holds_it(topic):
        with TopicReader(stack.connection, topic) as reader:
            return any(b"shipped 1" in record.value for record in reader.read())

    stack = start_stack(POLICY, workers=0, partitions=2)
    restore(stack, stored_records(), json.loads((STORED / "committed.json").read_text()))
    worker = stack.add_worker()
    stack.wait_ready()
    assert stack.decide(order("erase", "done", Order.ERASE))[0].verdict == "allow"
    assert holds_it(stack.topics.log) and holds_it(stack.topics.ledger)
    assert audit.archive(stack.connection, tmp_path, timedelta(0)).sessions == 1
    worker.stop()
    worker.start()
    worker.wait_ready()
    with Guard(brokers=stack.brokers, prefix=stack.connection.prefix) as guard:
        assert guard.submit(handoff("open", "next", parents=["b"])).reason == "accepted"
    worker.stop()
    assert not any(map(holds_it, (stack.topics.log, stack.topics.ledger, stack.topics.retained)))
    folder = stack.data_dir(worker)
    kept = [*folder_bytes(tmp_path), *folder_bytes(folder), *table_bytes(folder)]
    assert not any(b"shipped 1" in blob for blob in kept)
    assert_sound(*stack.options)
    assert_sound(tmp_path)


@pytest.mark.stream
def test_an_earlier_engines_entries_are_held_to_the_log(start_stack):
    stack = start_stack(POLICY, workers=0, partitions=2)
    records = stored_records()
    for row in (row for row in records if row["topic"] == "log"):
        value = base64.b64decode(row["value"]).replace(b"$50,000", b"$ 5,000")
        row["value"] = base64.b64encode(value)
    restore(stack, records, json.loads((STORED / "committed.json").read_text()))
    (fault,) = audit.replay(stack.connection).faults
    assert (fault.session_id, "not the one that the log holds" in fault.problem) == ("frozen", True)
