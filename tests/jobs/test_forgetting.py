"""Erasing and archiving, through real workers, judged by the raw bytes of every lasting store."""

import os
import shutil
import threading
import time
from contextlib import contextmanager
from datetime import timedelta
from itertools import count

import fsspec
import pytest
import redis
import rocksdict
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource
from msgspec.structs import replace

from handrail import Guard, HandrailError, Reviewer, audit
from handrail.kafka.reading import TopicReader
from handrail.kafka.writing import TopicWriter
from handrail.ledger.key_ring import split_name
from handrail.ledger.master_keys import new_master_key
from handrail.ledger.reader import LedgerReader
from handrail.ledger.session_keys import wait_until_destroyed
from handrail.runtime.embedded.process_reaper import ProcessReaper
from handrail.runtime.embedded.redis_server import free_port
from tests.audit.ledgers import handrail
from tests.core.story import KEYS, REVIEWERS
from tests.stack import ROOT_IMPORTABLE, needs_kafka
from tests.stream.events import call, handoff, result, source

pytestmark = pytest.mark.stream

MARKER = "4242-secret-4242"
OPS = Reviewer(KEYS["ops"], "default")
POLICY = """
[retention]
legal_holds = ["disputed"]
[tools.pay]
side_effect = true
access = "allow"
lock = "card:{card}"
[tools.wire]
side_effect = true
[budgets.daily]
tools = ["pay"]
per = "{card}"
sum = "amount"
limit = 100
window_seconds = 86400
"""


def guard_on(stack):
    return Guard(brokers=stack.brokers, prefix=stack.connection.prefix)


def pay(session, id="c", card=MARKER, amount=60, key="first"):
    arguments = {"card": card, "amount": amount}
    return call(session, id, "pay", input=arguments, idempotency_key=f"{card}-{key}")


def close(session):
    return {"type": "close", "session_id": session, "id": "end"}


def plant(guard, session):
    """Puts the marker in every kind of content, and leaves a call running and another held."""
    text = f"The budget for the card {MARKER} is $5k."
    events = [
        source(session, text=text, label=MARKER, guardrail=f"Never show {MARKER}."),
        handoff(session, text=text, claims={"a": MARKER}),
        pay(session),
        result(session, output=f"paid by {MARKER}"),
        pay(session, "running", amount=1, key="second"),
        call(session, "reviewed", "wire", input={"to": MARKER}),
        call(session, "held", "wire", input={"card": MARKER}),
        handoff(session, "malformed", timestamp=MARKER),
    ]
    for event in events:
        guard.submit(event, until="review")
    reviewed = guard.pending(session).calls[0]
    assert guard.present(OPS.reject(reviewed, note=MARKER)).verdict == "allow"


def topic_bytes(stack, topic):
    with TopicReader(stack.connection, topic) as reader:
        return [(record.key or b"") + record.value for record in reader.read()]


def folder_bytes(folder):
    return [path.read_bytes() for path in folder.rglob("*") if path.is_file()]


def table_bytes(folder):
    """RocksDB compresses its files, so its rows are read too."""
    for path in folder.rglob("*.db"):
        table = rocksdict.Rdict(str(path), rocksdict.Options(raw_mode=True))
        yield from (key + value for key, value in table.items())
        table.close()


def redis_bytes(stack):
    with redis.Redis.from_url(stack.redis_url) as client:
        client.config_set("rdbcompression", "no")
        return [name + client.dump(name) for name in client.scan_iter()]


def has_marker(blobs):
    return any(MARKER.encode() in blob for blob in blobs)


def assert_sound(*source):
    for command in ("verify", "replay"):
        done = handrail(command, *source)
        assert done.exit_code == 0, done.output


@contextmanager
def load_on(guard):
    ended, verdicts = threading.Event(), []

    def play():
        for number in count():
            session = f"load-{number}"
            verdicts.extend(
                guard.submit(each).verdict for each in (source(session), handoff(session))
            )
            if ended.is_set():
                return

    thread = threading.Thread(target=play)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
    assert set(verdicts) == {"allow"}


def test_an_erased_session_is_in_no_lasting_store_and_its_keys_still_hold(start_stack):
    stack = start_stack(POLICY + REVIEWERS, workers=2)
    topics = stack.topics
    with guard_on(stack) as guard:
        with load_on(guard):
            plant(guard, "gone")
            assert has_marker(redis_bytes(stack))
            assert has_marker(str(entry).encode() for entry in guard.entries("gone"))
            assert guard.erase(OPS.erase("gone")).erased_by == "ops"
        stack.until(lambda: not has_marker(redis_bytes(stack)))
        assert guard.submit(source("gone", "late")).reason == "session_closed"
        assert not has_marker(str(entry).encode() for entry in guard.entries())
        for topic in (topics.log, topics.ledger, topics.keys, topics.retained, topics.policies):
            assert not has_marker(topic_bytes(stack, topic)), topic
        assert_sound(*stack.options)
        assert audit.replay(stack.connection).erased == len(guard.entries("gone"))

        for worker in stack.workers:
            worker.stop()
            folder = stack.data_dir(worker)
            assert not has_marker([*folder_bytes(folder), *table_bytes(folder)])
        with redis.Redis.from_url(stack.redis_url) as client:
            client.flushall()
        stack.workers[0].start()
        stack.wait_ready()
        guard.submit(source("next"))
        tries = (guard.submit(pay("next", f"try-{number}")) for number in count())
        again = next(each for each in tries if each.reason != "leases_unavailable")
        assert (again.verdict, again.reason, again.result) == ("block", "result_erased", None)
        assert guard.submit(source("gone", "later")).reason == "session_closed"


def test_a_legal_hold_keeps_a_session(start_stack):
    stack = start_stack(POLICY + REVIEWERS)
    with guard_on(stack) as guard:
        guard.submit(source("disputed"))
        assert guard.present(OPS.erase("disputed")).reason == "legal_hold"
        assert guard.entries("disputed")[0].text == "The budget is $5k."


def test_a_key_that_goes_with_no_erasure_fails_verify_and_one_that_comes_back_goes_again(
    start_stack,
):
    stack = start_stack(POLICY + REVIEWERS)
    with guard_on(stack) as guard, TopicWriter(stack.connection) as writer:
        for session in ("lost", "erased"):
            guard.submit(source(session))
        backup = {split_name(each.key())[0]: each for each in stack.records(stack.topics.keys)}
        guard.erase(OPS.erase("erased"))
        stack.workers[0].stop()
        for session, value in (("lost", None), ("erased", backup["erased"].value())):
            writer.write(
                stack.topics.keys, backup[session].partition(), backup[session].key(), value
            )
    assert {fault.session_id for fault in audit.verify(stack.connection).faults} == {"lost"}
    stack.workers[0].start()
    wait_until_destroyed(stack.connection, "erased")


def test_a_master_key_wraps_the_sessions_keys_and_can_be_rotated(start_stack, tmp_path):
    old, new, file = new_master_key(), new_master_key(), tmp_path / "master"
    file.write_text(old)
    stack = start_stack(worker_env={"HANDRAIL_MASTER_KEY_FILE": str(file)})
    stack.decide(source("s"), handoff("s"))
    with pytest.raises(HandrailError, match="HANDRAIL_MASTER_KEY_FILE"):
        audit.verify(stack.connection)
    file.write_text(f"{new}\n{old}\n")
    done = handrail("keys", "rotate", *stack.options, "--master-key-file", file)
    assert (done.exit_code, done.stdout) == (0, "Keys wrapped anew: 1.\n")
    file.write_text(new)
    stack.workers[0].stop()
    stack.workers[0].start()
    assert stack.decide(handoff("s", "next", "The budget is $9k."))[0].verdict == "freeze"
    assert audit.replay(replace(stack.connection, master_key_file=str(file))).ok


@needs_kafka
def test_compaction_takes_a_destroyed_key_off_the_brokers(start_stack):
    stack = start_stack(POLICY + REVIEWERS, partitions=1)
    # The topic is made with a bound of a day.
    hurry = {"segment.ms": "500", "max.compaction.lag.ms": "500", "min.cleanable.dirty.ratio": "0"}
    entries = [
        ConfigEntry(*each, incremental_operation=AlterConfigOpType.SET) for each in hurry.items()
    ]
    admin = AdminClient(stack.connection.librdkafka_options())
    resource = ConfigResource("topic", stack.topics.keys, incremental_configs=entries)
    for changed in admin.incremental_alter_configs([resource]).values():
        changed.result()
    with guard_on(stack) as guard:
        guard.submit(source("gone"))
        (secret,) = [record.value() for record in stack.records(stack.topics.keys)]
        left = guard.erase(OPS.erase("gone")).left
        assert all(each.until for each in left) and stack.topics.keys in {
            each.place for each in left
        }
        numbers = count()

        def compacted():
            # Kafka closes a segment only when a later record comes.
            guard.submit(source(f"other-{next(numbers)}"))
            time.sleep(0.5)
            return not any(secret in blob for blob in topic_bytes(stack, stack.topics.keys))

        stack.until(compacted)
        stack.workers[0].stop()
        stack.workers[0].start()
        assert guard.submit(source("gone", "late")).reason == "session_closed"
        assert guard.submit(handoff("other-0")).verdict == "allow"


@pytest.fixture
def bucket(monkeypatch):
    """A real S3 server: SeaweedFS."""
    s3fs = pytest.importorskip("s3fs")
    if not shutil.which("weed"):
        pytest.skip("needs SeaweedFS's `weed` on PATH")
    ports = {name: free_port() for name in ("master", "volume", "filer", "s3")}
    options = [f"-{name}.port={port}" for name, port in ports.items()]
    options += [f"-{name}.port.grpc={free_port()}" for name in ports]
    login = {"AWS_ACCESS_KEY_ID": "handrail", "AWS_SECRET_ACCESS_KEY": os.urandom(16).hex()}
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3']}",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    for name, value in (login | settings).items():
        monkeypatch.setenv(name, value)
    with ProcessReaper() as reaper:
        command = ["weed", "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", *options]
        command += [
            f"-dir={reaper.folder}",
            "-master.volumeSizeLimitMB=16",
            "-master.telemetry=false",
            "-s3.port.iceberg=0",
        ]
        reaper.spawn(command, reaper.folder / "weed.log", dict(os.environ))
        s3fs.S3FileSystem.clear_instance_cache()
        deadline = time.monotonic() + 90
        while True:
            try:
                s3fs.S3FileSystem(skip_instance_cache=True).mkdir("audit")
                break
            except Exception:
                assert time.monotonic() < deadline, (reaper.folder / "weed.log").read_text()
                time.sleep(0.5)
        yield "s3://audit/handrail"


def archive_bytes(location):
    files, root = fsspec.url_to_fs(str(location), use_listings_cache=False)
    return [files.cat_file(path) for path in files.find(root)]


@needs_kafka
@pytest.mark.parametrize("place", ["tmp_path", "bucket"])
def test_archived_sessions_leave_kafka_and_all_that_is_live_goes_on(start_stack, request, place):
    location = request.getfixturevalue(place)
    stack = start_stack(POLICY + REVIEWERS, partitions=2)
    worker = stack.workers[0]
    with guard_on(stack) as guard:
        story = [source("old", text=MARKER), pay("old"), result("old", output="paid"), close("old")]
        story += [source("open"), handoff("open"), source("disputed"), close("disputed")]
        for event in story:
            guard.submit(event)
        guard.submit(call("open", "held", "wire"), until="review")
        done = handrail("archive", *stack.options, "--to", location, "--older-than", "0s")
        assert done.exit_code == 0, done.output
        assert done.stdout.startswith("Archived 1 session")
        assert "1 old session open" in done.stdout and "1 old session under a legal" in done.stdout
        for topic in (stack.topics.log, stack.topics.ledger):
            assert len(topic_bytes(stack, topic)) == 1, "only the record that ends the session"
        assert_sound(*stack.options)
        assert_sound(location)
        assert guard.entries("old")[0].text == MARKER

        worker.stop()
        shutil.rmtree(stack.data_dir(worker))
        with redis.Redis.from_url(stack.redis_url) as client:
            client.flushall()
        worker.start()
        worker.wait_ready()
        assert guard.present(OPS.approve(guard.pending("open").calls[0])).verdict == "allow"
        assert guard.submit(handoff("open", "next", "The budget is $9k.", ["b"])).reason == "drift"
        guard.submit(source("new"))
        tries = (guard.submit(pay("new", f"try-{number}")) for number in count())
        again = next(each for each in tries if each.reason != "leases_unavailable")
        assert (again.verdict, again.result) == ("reuse", "paid")
        assert guard.submit(pay("new", "more", key="other")).reason == "over_budget"
        with pytest.raises(HandrailError, match="archived"):
            guard.submit(source("old", "late"))
        assert_sound(*stack.options)

        assert has_marker(archive_bytes(location))
        guard.erase(OPS.erase("old"))
        assert not has_marker(archive_bytes(location))
        assert_sound(location)
        assert guard.submit(pay("new", "last")).reason in ("result_erased", "key_completed")

        later = audit.archive(stack.connection, location, timedelta(0), close_idle=True)
        assert (later.sessions, later.kept_on_hold) == (2, 1)
        assert_sound(*stack.options)
        assert_sound(location)


@needs_kafka
def test_a_worker_outlasts_a_trim_that_overtakes_its_recovery(start_stack, tmp_path, monkeypatch):
    stack = start_stack(POLICY + REVIEWERS, partitions=1, worker_env=ROOT_IMPORTABLE)
    stack.decide(source("old"), close("old"), source("open"))
    trims = {}
    monkeypatch.setattr(
        "handrail.audit.archive_topics._Brokers.trim",
        lambda _, topic, partition, offset: trims.update({topic: offset}),
    )
    assert audit.archive(stack.connection, tmp_path, timedelta(0)).sessions == 1

    worker = stack.workers[0]
    worker.stop()
    shutil.rmtree(stack.data_dir(worker))
    module = ["-m", "tests.jobs.trimmed_in_recovery", str(trims[stack.topics.ledger])]
    worker.command[1:4] = module
    worker.start()
    worker.wait_ready()
    with TopicReader(stack.connection, stack.topics.ledger) as reader:
        assert reader.starts[0] > 0
    with guard_on(stack) as guard:
        assert guard.submit(handoff("open", "b", "The budget is $9k.")).reason == "drift"


def test_archiving_with_no_age_given_or_set_is_refused(stack, tmp_path):
    done = handrail("archive", *stack.options, "--to", tmp_path)
    assert (done.exit_code, "retention.archive_after_days" in done.output) == (2, True)
    assert list(tmp_path.iterdir()) == []


def test_the_policys_retention_is_the_default_age(start_stack, tmp_path):
    stack = start_stack("[retention]\narchive_after_days = 30\n")
    stack.decide(source("s"), close("s") | {"parents": ["a"]})
    assert audit.archive(stack.connection, tmp_path).sessions == 0
    assert audit.archive(stack.connection, tmp_path, timedelta(0)).sessions == 1
    with LedgerReader(tmp_path) as archived:
        assert [entry.header.type for entry in archived.read()] == ["source", "close", "archive"]
