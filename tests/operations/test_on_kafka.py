"""What only Apache Kafka can show: creating topics, TLS, SASL and the ACLs that ship."""

import os
import sys
import time
import uuid
from urllib.parse import quote

import pytest
from aiokafka import AIOKafkaProducer
from confluent_kafka import KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic

from handrail import Guard, Reviewer
from handrail.core.policy import Policy
from handrail.errors import HandrailError
from handrail.kafka.admin import Cluster
from handrail.kafka.connection import Connection, Security, Unreachable
from handrail.runtime.embedded.process_reaper import ChildProcess, ProcessReaper
from tests.operations.commands import complaints, handrail, rows
from tests.operations.servers import DEPLOY, PASSWORD, ROLES, TOKEN_SECONDS, start_redis, token_for
from tests.stack import ROOT_IMPORTABLE, RunningStack
from tests.stream.events import drifting_story

pytestmark = pytest.mark.stream

WRITES = {
    "host": {"handoffs", "tool-calls"},
    "reviewer": {"approvals"},
    "worker": {"log", "ledger", "questions", "policies", "keys", "decisions", "dead-letters"},
    "auditor": set(),
    "archiver": {"log", "keys", "retained"},
}


@pytest.fixture
def fresh(kafka):
    return Connection(kafka.address(), f"test-{uuid.uuid4().hex[:8]}")


def options(connection):
    return ["--brokers", connection.brokers, "--prefix", connection.prefix]


def create(connection, *more, status=0):
    return handrail("topics", "create", *options(connection), *more, status=status)


def test_creating_topics_can_be_repeated_but_cannot_move_sessions(fresh):
    assert "topics create" in complaints(rows("doctor", *options(fresh), status=1))["topics"]
    assert "3 replicas need as many brokers" in create(fresh, "--replicas", 3, status=2).stderr
    assert create(fresh, "--partitions", 2).stdout.count("created ") == len(fresh.topics.all)
    assert create(fresh).stdout.count("exists ") == len(fresh.topics.all)
    assert "already have 2 partitions" in create(fresh, "--partitions", 3, status=2).stderr
    assert list(complaints(rows("doctor", *options(fresh), status=1))) == ["workers"]


def test_a_topic_with_the_brokers_defaults_is_refused_and_left_as_it_is(fresh):
    admin = AdminClient(fresh.librdkafka_options())
    admin.create_topics([NewTopic(fresh.topics.ledger, 3, 1)])[fresh.topics.ledger].result()
    refusal = create(fresh, status=2)
    assert f"{fresh.topics.ledger} --add-config retention.ms=-1" in refusal.stderr
    assert f"{fresh.topics.log}  (partitions 3" in refusal.stdout


def test_topics_are_made_large_enough_for_the_policy(fresh, tmp_path):
    (policy := tmp_path / "policy.toml").write_text("[limits]\ntext_characters = 5_000_000")
    create(fresh, "--partitions", 1, "--policy", policy)
    small = Connection(fresh.brokers, f"{fresh.prefix}-small")
    create(small, "--partitions", 1)
    assert "max.message.bytes" in create(small, "--policy", policy, status=2).stderr


def test_topics_ask_for_no_more_than_a_hosted_cluster_gives(fresh):
    create(fresh, "--partitions", 1)
    admin, ledger = (
        AdminClient(fresh.librdkafka_options()),
        ConfigResource("topic", fresh.topics.ledger),
    )
    settings = admin.describe_configs([ledger])[ledger].result()
    assert settings["max.message.bytes"].value == str(8 * 2**20)
    assert settings["unclean.leader.election.enable"].is_default


def test_the_largest_freeze_under_smaller_limits_fits_kafkas_default_record_size(fresh):
    policy = Policy("[limits]\ntext_characters = 24_000")
    Cluster(fresh).create(1, None, policy)
    sizes = {topic.settings["max.message.bytes"] for topic in Cluster(fresh).describe().values()}
    assert sizes == {str(2**20)}
    stated, drifted, _ = drifting_story("s")
    for event in (stated, drifted):
        event["text"] = f"{event['text']} ".ljust(24_000, "\x01")
    stated["guardrail"], drifted["claims"] = "g" + "\x01" * 19_999, {"a": drifted["text"]}
    with RunningStack(policy, connection=fresh, partitions=1) as stack:
        stack.send(stack.topics.handoffs, b"\xff" * 1_000_000)
        assert [each.verdict for each in stack.decide(stated, drifted)] == ["allow", "freeze"]
        assert stack.dead_letters()[0].cause == "unreadable"


def test_a_ledger_that_has_lost_records_is_a_fault_and_rebuilds_no_redis(fresh, redis_url):
    create(fresh, "--partitions", 1)
    assert write(fresh, fresh.topics.ledger) is None
    admin = AdminClient(fresh.librdkafka_options())
    for deleted in admin.delete_records([TopicPartition(fresh.topics.ledger, 0, 1)]).values():
        deleted.result()
    assert "lost its oldest" in complaints(rows("doctor", *options(fresh), status=1))["ledger"]
    rebuild = handrail("leases", "rebuild", *options(fresh), "--redis", redis_url, status=2)
    assert "deleted the first 1 records" in rebuild.stderr


def write(connection, topic):
    """The code of the broker's refusal, or None."""
    outcomes = []
    producer = Producer(connection.librdkafka_options() | {"log_level": 0})
    producer.produce(topic, b"{}", partition=0, on_delivery=lambda e, _: outcomes.append(e))
    producer.flush(120)
    return outcomes[0] and outcomes[0].code()


@pytest.fixture(scope="module")
def guarded(kafka, certificates):
    """Gives the connection of a role, or of the worker with other settings."""
    create(Connection(kafka.address()), "--partitions", 2)
    kafka.grant_roles("handrail")

    def connection(role="worker", host="127.0.0.1", **changes):
        login = {"sasl": "PLAIN", "username": role, "password": PASSWORD}
        security = Security(**login | {"ca_file": certificates.ca} | changes)
        return Connection(
            kafka.address(security.protocol).replace("127.0.0.1", host), security=security
        )

    return connection


def by_token(provider):
    return {"sasl": "OAUTHBEARER", "token_provider": provider, "username": None, "password": None}


def variables(connection):
    settings = {name: getattr(connection.security, name) for name in Security.__struct_fields__}
    named = {f"HANDRAIL_KAFKA_{k.upper()}": str(v) for k, v in settings.items() if v is not None}
    return named | {"HANDRAIL_BROKERS": connection.brokers}


@pytest.mark.parametrize(
    "way", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "bare", "certificate"]
)
async def test_both_libraries_get_in_every_way(guarded, certificates, way):
    pair = {"cert_file": certificates.client, "key_file": certificates.locked_key}
    no_login = dict.fromkeys(("sasl", "username", "password"))
    connection = guarded(
        **{
            "bare": {"tls": False, "ca_file": None},
            "OAUTHBEARER": by_token(lambda: token_for("worker")),
            "certificate": no_login | pair | {"key_password": PASSWORD},
        }.get(way, {"sasl": way})
    )
    assert Cluster(connection).complete
    async with AIOKafkaProducer(**connection.aiokafka_options()) as producer:
        assert await producer.partitions_for(connection.topics.log) == {0, 1}


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        ({"password": "hunter2"}, "refused the login"),
        ({"password": "hunter2", "sasl": "SCRAM-SHA-512"}, "refused the login"),
        (by_token(lambda: "hunter2"), "refused the login"),
        ({"ca_file": None}, "no authority that is trusted"),
        ({"host": "localhost"}, "not for that host name"),
    ],
)
def test_a_mistake_is_named_and_not_waited_out(guarded, mistake, cause):
    with pytest.raises(HandrailError, match=cause) as refusal:
        Cluster(guarded(**mistake))
    assert not isinstance(refusal.value, Unreachable)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("role", ROLES)
def test_no_role_can_write_to_anothers_topic(guarded, role):
    connection = guarded(role)
    others = set().union(*WRITES.values()) - WRITES[role]
    refusals = {write(connection, f"handrail.{topic}") for topic in others}
    assert refusals == {KafkaError.TOPIC_AUTHORIZATION_FAILED}
    elsewhere = ["topics", "create", "--prefix", "other"]
    assert "ACLs" in handrail(*elsewhere, status=2, **variables(connection)).stderr


def test_each_role_does_its_work_over_tls_with_only_its_own_rights(
    guarded, certificates, tmp_path, monkeypatch
):
    reviewer, policy = Reviewer.generate(), tmp_path / "policy.toml"
    sample = (DEPLOY / "policy.toml").read_text()
    policy.write_text(sample.replace("[reviewers]", f'[reviewers]\nops = "{reviewer.public_key}"'))
    with ProcessReaper() as reaper:
        login = f"handrail:{quote(PASSWORD, safe='')}@127.0.0.1:{start_redis(reaper, certificates)}"
        settings = variables(guarded(sasl="SCRAM-SHA-512")) | {
            "HANDRAIL_REDIS": f"rediss://{login}/0?ssl_ca_certs={certificates.ca}",
            "HANDRAIL_POLICY": str(policy),
        }
        worker = ChildProcess(
            reaper,
            "worker",
            [sys.executable, "-m", "handrail", "worker", "--data-dir", str(tmp_path)],
            is_ready=lambda log: '"ready"' in log and "Redis is ready" in log,
            environment=os.environ | settings,
        )
        worker.start()
        worker.wait_ready()

        for name, value in variables(guarded("host")).items():
            monkeypatch.setenv(name, value)
        with (
            Guard(brokers=os.environ["HANDRAIL_BROKERS"], timeout_seconds=120) as host,
            Guard(brokers=guarded("reviewer"), timeout_seconds=120) as desk,
        ):
            session = host.session()
            session.source("Order A17 came to $240.")
            call = session.propose("clerk", "refund", {"order_id": "A17", "amount": 240})
            (held,) = desk.pending().calls
            assert desk.present(reviewer.approve(held)).verdict == "allow"
            assert call.wait().fence == 1
            assert call.run(lambda **_: "refunded") == "refunded"
            assert host.resume(session.snapshot()).id == session.id

        for command in (["verify"], ["replay"], ["dead-letters"], ["tail", "--no-follow"]):
            handrail(*command, **variables(guarded("auditor")))
        assert not complaints(rows("doctor", **settings))
        assert worker.stop() == 0
        assert "s3cret" not in worker.log


def test_a_worker_and_a_host_go_on_after_their_tokens_expire(kafka, guarded, certificates):
    worker = guarded(**by_token("tests.operations.servers:brief_worker_token"))
    host = guarded(**by_token(lambda: token_for("host", TOKEN_SECONDS)))
    stack = RunningStack(
        connection=Connection(kafka.address()),
        partitions=2,
        worker_args=["--brokers", worker.brokers],
        worker_env=variables(worker) | ROOT_IMPORTABLE,
    )
    with stack, Guard(brokers=host, timeout_seconds=120) as guard:
        for _ in range(2):
            assert guard.session().source("The budget is $5k.").verdict == "allow"
            time.sleep(TOKEN_SECONDS)
        assert guard.session().source("The budget is $5k.").verdict == "allow"
        stack.check()
        assert "eyJ" not in stack.workers[0].log
