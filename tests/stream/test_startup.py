import aiokafka
import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, NewPartitions

from handrail.core.policy import Policy
from handrail.kafka.admin import Cluster
from handrail.kafka.connection import Connection
from handrail.kafka.failover import new_consumer
from handrail.runtime.embedded.redis_server import free_port
from tests.relay import Relay
from tests.stack import BROKERS, needs_kafka
from tests.stream.events import call, handoff, new_session, source
from tests.stream.processes import eventually, handrail, log_lines, lone_worker

pytestmark = pytest.mark.stream

TOOLS = '[tools.search]\n[tools.ship]\nside_effect = true\naccess = "allow"\n'


def test_a_worker_started_before_kafka_waits_and_says_so(start_stack):
    stack, port = start_stack(workers=0), free_port()
    with lone_worker(*stack.options, "--brokers", f"127.0.0.1:{port}") as worker:
        eventually(lambda: "waiting for Kafka" in worker.log or worker.check())
        with Relay(port, stack.brokers.split(",")[0]):
            worker.wait_ready()
            assert stack.decide(source(new_session()))[0].verdict == "allow"


def test_a_worker_that_is_waiting_for_kafka_stops_on_sigterm():
    with lone_worker("--brokers", f"127.0.0.1:{free_port()}") as worker:
        eventually(lambda: "waiting for Kafka" in worker.log or worker.check())
        assert worker.stop() == 0


@needs_kafka
def test_a_worker_that_waited_for_kafka_waits_for_its_topics_too():
    connection, port = Connection(BROKERS, f"test-{new_session()}"), free_port()
    with lone_worker("--brokers", f"127.0.0.1:{port}", "--prefix", connection.prefix) as worker:
        eventually(lambda: "waiting for Kafka" in worker.log or worker.check())
        with Relay(port, BROKERS.split(",")[0]):
            eventually(lambda: "waiting for the topics" in worker.log or worker.check())
            Cluster(connection).create(1, 1, Policy())
            worker.wait_ready()


@pytest.mark.parametrize("named", [False, True], ids=["none named", "unreachable"])
def test_without_redis_only_the_calls_that_need_it_are_blocked(start_stack, tmp_path, named):
    stack, session = start_stack(workers=0), new_session()
    (tmp_path / "policy.toml").write_text(TOOLS)
    redis = ["--redis", f"redis://127.0.0.1:{free_port()}"] if named else []
    with lone_worker(*stack.options, "--policy", str(tmp_path / "policy.toml"), *redis) as worker:
        worker.wait_ready()
        warnings = [line["message"] for line in log_lines(worker) if line["level"] == "warning"]
        assert any("calls with a key" in warning for warning in warnings)
        decisions = stack.decide(
            source(session),
            handoff(session),
            call(session, "plain", "search"),
            call(session, "keyed", "ship", idempotency_key="k"),
        )
    assert [d.reason for d in decisions] == [*["accepted"] * 3, "leases_unavailable"]


def refusal(stack, tmp_path, *options):
    done = handrail("worker", *stack.options, "--data-dir", tmp_path / "data", *options)
    assert done.returncode == 2 and "Traceback" not in done.stderr
    return done.stderr


def test_missing_topics_are_named_with_the_command_that_makes_them(stack, tmp_path):
    said = refusal(stack, tmp_path, "--prefix", "absent")
    assert "absent.log" in said and "handrail topics create" in said


@needs_kafka
def test_a_policy_whose_limits_do_not_fit_the_topics_is_refused(stack, tmp_path):
    (tmp_path / "policy.toml").write_text("[limits]\ntext_characters = 5_000_000")
    assert "limits.text_characters" in refusal(
        stack, tmp_path, "--policy", tmp_path / "policy.toml"
    )


@needs_kafka
@pytest.mark.filterwarnings("ignore:alter_configs has been deprecated")
@pytest.mark.parametrize(
    ("settings", "fault"),
    [({"cleanup.policy": "compact"}, "is compacted"), ({"retention.ms": "999"}, "kept for ever")],
)
def test_a_ledger_that_could_lose_records_is_refused(start_stack, tmp_path, settings, fault):
    stack = start_stack(workers=0)
    admin = AdminClient(stack.connection.librdkafka_options())
    ledger = ConfigResource("topic", stack.topics.ledger, settings)
    admin.alter_configs([ledger])[ledger].result()
    assert fault in refusal(stack, tmp_path)


@needs_kafka
def test_partitions_added_to_every_topic_are_refused(start_stack, tmp_path):
    stack = start_stack(partitions=2)
    stack.workers[0].stop()
    admin = AdminClient(stack.connection.librdkafka_options())
    for added in admin.create_partitions([NewPartitions(t, 3) for t in stack.topics.all]).values():
        added.result()
    eventually(lambda: {t.partitions for t in Cluster(stack.connection).describe().values()} == {3})
    assert "had 2 partitions and now has 3" in refusal(stack, tmp_path)


def test_a_data_folder_from_other_topics_is_refused(start_stack):
    first, second = start_stack(partitions=1), start_stack(partitions=1, workers=0)
    first.decide(source("s"))
    assert first.workers[0].stop() == 0
    folder = first.data_dir(first.workers[0])
    (folder / f"{first.connection.prefix}-0").rename(folder / f"{second.connection.prefix}-0")
    with lone_worker(*second.options, "--data-dir", str(folder)) as worker:
        assert eventually(lambda: worker.status) == 1
        assert "delete the data folder" in log_lines(worker)[-1]["error"]


@needs_kafka
async def test_a_ledger_that_is_shorter_than_the_last_commit_knew_is_refused(start_stack):
    stack = start_stack(partitions=1)
    worker, log = stack.workers[0], (stack.topics.log, 0)
    stack.decide(source("s"))
    assert worker.stop() == 0
    options = {"group_id": stack.connection.prefix, "enable_auto_commit": False}
    async with new_consumer(**stack.connection.aiokafka_options(), **options) as consumer:
        consumer.assign([partition := aiokafka.TopicPartition(*log)])
        committed = await consumer._coordinator.fetch_committed_offsets([partition])
        offset, ledger_length = committed[partition]
        assert int(ledger_length) == len(stack.records(stack.topics.ledger))
        await consumer.commit({partition: (offset, "50")})
    worker.start()
    assert eventually(lambda: worker.status) == 1
    assert f"had 50 records and now has {ledger_length}" in log_lines(worker)[-1]["error"]


@needs_kafka
def test_events_that_expire_unread_are_reported_and_the_rest_are_decided(start_stack):
    stack = start_stack(partitions=1)
    stack.decide(source("first"))
    assert stack.workers[0].stop() == 0
    stack.publish(source("expired"), kept := source("kept"))
    admin = AdminClient(stack.connection.librdkafka_options())
    for deleted in admin.delete_records([TopicPartition(stack.topics.handoffs, 0, 2)]).values():
        deleted.result()
    stack.workers[0].start()
    assert stack.finals(kept)[0].verdict == "allow"
    assert "dropped offsets 1 to 1 before they were read" in stack.workers[0].log
