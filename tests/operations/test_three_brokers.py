"""What a deployment does while one broker of three is out. tests/chaos does the rest."""

import os
import signal
from contextlib import contextmanager

import pytest

from handrail import Guard
from handrail.core.policy import Policy
from handrail.kafka.admin import Cluster
from handrail.kafka.connection import Connection
from scripts.kafka_cluster import KafkaCluster
from tests.operations.commands import handrail, rows
from tests.operations.servers import why_no_kafka
from tests.stack import RunningStack
from tests.stream.processes import eventually

pytestmark = [
    pytest.mark.stream,
    pytest.mark.skipif(bool(why_no_kafka()), reason=str(why_no_kafka())),
]


@pytest.fixture(scope="module")
def cluster():
    with KafkaCluster(3) as running:
        yield running


@contextmanager
def frozen(process):
    os.kill(process.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(process.pid, signal.SIGCONT)


def test_a_worker_and_a_host_start_and_decide_while_a_broker_is_frozen(cluster):
    connection = Connection(cluster.address(), "frozen")
    Cluster(connection).create(3, None, Policy())
    with RunningStack(connection=connection, partitions=3) as stack:
        assert stack.workers[0].stop() == 0
        with Guard(brokers=connection, timeout_seconds=120) as earlier, frozen(cluster.nodes[1]):
            stack.workers[0].start()
            with Guard(brokers=connection, timeout_seconds=120) as later:
                for guard in [later, earlier] * 4:
                    assert guard.session().source("The budget is $5k.").verdict == "allow"
            stack.check()


def test_topics_made_while_a_broker_is_down_have_three_replicas(cluster):
    connection = Connection(cluster.address(), "degraded")
    options = ["--brokers", connection.brokers, "--prefix", connection.prefix]
    eventually(lambda: Cluster(connection).brokers == 3)
    cluster.nodes[3].stop()
    eventually(lambda: Cluster(connection).brokers == 2)
    created = handrail("topics", "create", *options, "--partitions", 2).stdout
    assert created.count("replicas 3") == len(connection.topics.all)
    said = [row["message"] for row in rows("doctor", *options, status=1) if row["part"] == "topics"]
    assert "a broker is down or behind" in said[-1]


def test_doctor_does_not_call_two_replicas_fit(cluster):
    options = ["--brokers", cluster.address(), "--prefix", "pair"]
    handrail("topics", "create", *options, "--partitions", 1, "--replicas", 2)
    checks = [row for row in rows("doctor", *options, status=1) if row["part"] == "topics"]
    assert checks[0]["level"] == "warning" and "losing any one broker" in checks[0]["message"]
