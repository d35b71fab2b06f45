import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import redis

from handrail.embedded import Stack
from handrail.errors import HandrailError
from handrail.runtime.embedded.broker import Broker
from handrail.runtime.embedded.redis_server import RedisServer
from handrail.runtime.embedded.retention import keep_everything
from tests.stack import running_stack

HOST = """
import time
from handrail.embedded import Stack
with Stack() as stack:
    worker = stack.workers[0]
    print(worker.pid, stack.redis.pid, stack.data_dir(worker), flush=True)
    time.sleep(600)
"""


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_nothing_is_left_behind_however_the_parent_ends(ending):
    with subprocess.Popen(
        [sys.executable, "-c", HOST],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        start_new_session=True,
    ) as host:
        *pids, folder = host.stdout.readline().split(maxsplit=2)
        folder = Path(folder.strip())
        assert all(map(is_running, pids)) and folder.exists()
        # To the whole foreground group, as a terminal sends it.
        os.killpg(host.pid, ending)
    deadline = time.monotonic() + 60
    while any(map(is_running, pids)) or folder.parent.exists():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_valkey_stands_in_when_redis_is_not_installed(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with RedisServer() as server, redis.Redis.from_url(server.url) as client:
        assert client.info()["server_name"] == "valkey"
        assert client.eval("return 1 + 1", 0) == 2


def test_a_worker_that_cannot_start_is_reported_in_its_own_words():
    with pytest.raises(HandrailError, match="No such option"), Stack(worker_args=["--nonsense"]):
        pass


@pytest.mark.parametrize("partition", [0, 3])
def test_the_embedded_broker_keeps_all_that_it_acknowledges(partition):
    values = [b"before", b"x" * 6_000_000, b"after", *[b"y" * 600_000] * 20]
    with running_stack(brokers=None, workers=0) as stack:
        for topic in (stack.topics.handoffs, stack.topics.dead_letters):
            for value in values:
                stack.send(topic, value, partition=partition)
            assert [record.value() for record in stack.records(topic)] == values


def test_a_mock_cluster_that_is_laid_out_otherwise_is_refused_and_left_alone():
    with Broker() as broker, pytest.raises(HandrailError, match="could lose records"):
        keep_everything(broker._cluster, "no-such-topic", 4)
