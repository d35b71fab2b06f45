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
from handrail.runtime.embedded.redis_server import RedisServer
from tests.stack import running_stack
from tests.stream.events import source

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


def test_events_dropped_at_the_memory_limit_are_reported(caplog):
    with running_stack(brokers=None) as stack:
        stack.decide(source("s"))
        worker = stack.workers[0]
        os.kill(worker.pid, signal.SIGSTOP)
        for number in range(20):
            stack.publish(source("s", id=f"big-{number}", text="x" * 600_000))
        os.kill(worker.pid, signal.SIGCONT)
        with pytest.raises(HandrailError, match="dropped events before the worker had read them"):
            stack.until(lambda: False)
    assert "memory limit of about 5 MB a partition on handrail.handoffs" in caplog.text
