"""What an operator sees of a worker: probes, metrics, logs and open ports."""

import json
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from handrail.runtime.embedded.redis_server import free_port
from tests.stack import ROOT_IMPORTABLE
from tests.stream.events import call, handoff, new_session, source
from tests.stream.processes import eventually, log_lines, lone_worker

pytestmark = pytest.mark.stream

SECRET = "the merger closes on Friday"
POLICY = """
revision = 7
[handoffs]
mode = "hybrid"
[timeouts]
parent_seconds = 600
[tools.search]
deny_when = "input.query > 5"
"""


def judge(request):
    raise ValueError(request.text)


@pytest.fixture(scope="module")
def port():
    return free_port()


@pytest.fixture(scope="module")
def watched(start_module_stack, port):
    """A stack that has met each kind of trouble once, with the secret in every text."""
    stack = start_module_stack(
        POLICY,
        worker_args=["--http-port", str(port), "--judge", f"python:{__name__}:judge"],
        # Faust would obey the last two.
        worker_env=ROOT_IMPORTABLE | {"BROKER_URL": "memory://", "APP_VERSION": "none"},
    )
    session = new_session()
    stack.decide(
        source(session, text=SECRET),
        handoff(session, text=SECRET),
        call(session, tool="search", input={"query": SECRET}),
    )
    stack.publish(handoff(session, "orphan", SECRET, parents=["nobody"]))
    stack.send(stack.topics.handoffs, SECRET.encode())
    stack.until(stack.dead_letters)
    return stack


def get(port, path):
    return httpx.get(f"http://127.0.0.1:{port}{path}", trust_env=False, timeout=60)


def samples(port):
    return {
        (sample.name.removeprefix("handrail_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(get(port, "/metrics").text)
        for sample in family.samples
    }


def listening_sockets(pid):
    own = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            own.add(str(descriptor.readlink()))
    tables = [path.read_text().splitlines()[1:] for path in Path(f"/proc/{pid}/net").glob("tcp*")]
    rows = [line.split() for table in tables for line in table]
    return [row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own]


def test_the_metrics_count_what_happened(watched, port):
    expected = {
        ("decisions_total", "accepted", "allow"): 1,
        ("decisions_total", "judge_failed", "block"): 1,
        ("decisions_total", "rule_error", "block"): 1,
        ("decisions_total", "in_doubt", "block"): 0,
        ("dead_letters_total", "unreadable"): 1,
        ("dead_letters_total", "id_conflict"): 0,
        ("answers_total", "judge_failed"): 1,
        ("holds",): 1,
        ("ready",): 1,
        ("leases_ready",): 1,
        ("policy_revision",): 7,
        ("assigned_partitions",): 4,
        ("lag_records", "0", watched.topics.log): 0,
    }
    with suppress(AssertionError):
        eventually(lambda: expected.items() <= samples(port).items())
    found = samples(port)
    assert {name: found.get(name) for name in expected} == expected
    assert found["decision_seconds_count",] >= 4


def test_the_probes_answer_and_nothing_else_is_served(watched, port):
    paths = ["/livez", "/readyz", "/", "/table/ledger/"]
    assert [get(port, path).status_code for path in paths] == [200, 200, 404, 404]


def test_a_worker_without_kafka_is_alive_and_not_ready():
    port = free_port()
    with lone_worker("--brokers", f"127.0.0.1:{free_port()}", "--http-port", str(port)) as worker:
        eventually(lambda: "waiting for Kafka" in worker.log or worker.check())
        assert [get(port, path).status_code for path in ("/livez", "/readyz")] == [200, 503]


def test_every_log_line_is_json_and_no_text_reaches_the_logs_or_the_metrics(watched, port):
    lines = log_lines(watched.workers[0])
    assert all(line.keys() >= {"time", "level", "logger", "message"} for line in lines)
    assert "ValueError" in json.dumps(lines)
    assert "merger" not in json.dumps(lines) + get(port, "/metrics").text


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_worker_opens_no_port_unless_asked_and_then_only_on_loopback(stack, watched, port):
    assert listening_sockets(stack.workers[0].pid) == []
    assert listening_sockets(watched.workers[0].pid) == [f"0100007F:{port:04X}"]
