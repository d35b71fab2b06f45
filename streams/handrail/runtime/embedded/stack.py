"""The embedded stack: a broker, Redis and workers that last as long as a `with` block."""

import json
import os
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from handrail.core.policy import Policy
from handrail.errors import HandrailError
from handrail.kafka.connection import Connection
from handrail.runtime.embedded.broker import Broker
from handrail.runtime.embedded.process_reaper import ChildProcess, ProcessReaper
from handrail.runtime.embedded.redis_server import RedisServer

_SHARE_TIMEOUT_SECONDS = 120


class Stack:
    """Entering blocks until the workers are ready. Nothing is left behind, even after kill -9.

    The broker keeps every record in memory. With a `connection`, no broker is started.
    """

    connection: Connection
    redis: RedisServer

    def __init__(
        self,
        policy: Policy | str | os.PathLike[str] | None = None,
        *,
        workers: int = 1,
        worker_args: Sequence[str] = (),
        worker_env: Mapping[str, str] | None = None,
        decision_format: str = "avro",
        partitions: int = 4,
        connection: Connection | None = None,
    ) -> None:
        if not isinstance(policy, Policy):
            policy = Policy() if policy is None else Policy.load(policy)
        self.policy = policy
        self.workers: list[ChildProcess] = []
        self._worker_count = workers
        self._worker_args = ["--decision-format", decision_format, *worker_args]
        self._worker_env = worker_env or {}
        self._partitions = partitions
        self._given_connection = connection
        self._broker: Broker | None = None

    @property
    def brokers(self) -> str:
        return self.connection.brokers

    @property
    def redis_url(self) -> str:
        return self.redis.url

    def __enter__(self) -> Self:
        with ExitStack() as resources:
            self.connection = self._given_connection or self._start_broker(resources)
            self.redis = resources.enter_context(RedisServer())
            self._reaper = resources.enter_context(ProcessReaper())
            for _ in range(self._worker_count):
                self.add_worker()
            self.wait_ready()
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def add_worker(self, policy: Policy | None = None) -> ChildProcess:
        """Start one more worker, without waiting for it."""
        name = f"worker-{len(self.workers) + 1}"
        policy_file = self._reaper.folder / f"{name}.toml"
        policy_file.write_bytes((policy or self.policy).text.encode())
        command = [
            *(sys.executable, "-P", "-m", "handrail", "worker"),
            *("--brokers", self.brokers, "--prefix", self.connection.prefix),
            *("--redis", self.redis_url, "--policy", str(policy_file)),
            *("--data-dir", str(self._reaper.folder / name), *self._worker_args),
        ]
        if master_key_file := self.connection.master_key_file:
            command += ["--master-key-file", master_key_file]
        # Variables that describe a real deployment must not reach this one.
        environment = {
            key: value
            for key, value in os.environ.items()
            if not key.startswith("HANDRAIL_") or key.startswith("HANDRAIL_JUDGE_")
        }
        worker = ChildProcess(
            self._reaper,
            name,
            command,
            is_ready=lambda log: _partitions_owned(log) is not None,
            environment=environment | dict(self._worker_env),
        )
        self.workers.append(worker)
        worker.start()
        return worker

    def data_dir(self, worker: ChildProcess) -> Path:
        return self._reaper.folder / worker.name

    def wait_ready(self) -> None:
        """Wait until the running workers have shared the partitions out."""
        for worker in self.workers:
            worker.wait_ready() if worker.running else worker.check()
        deadline = time.monotonic() + _SHARE_TIMEOUT_SECONDS
        while not self.shared_out():
            self.check()
            if time.monotonic() > deadline:
                raise HandrailError("the embedded workers did not agree on their partitions")
            time.sleep(0.05)

    def check(self) -> None:
        """Raise HandrailError if a worker or Redis has ended unasked."""
        self.redis.check()
        for worker in self.workers:
            worker.check()

    def shared_out(self) -> bool:
        """Whether every running worker is ready, and each partition has one owner."""
        shares = [_partitions_owned(worker.log) for worker in self.workers if worker.running]
        owned = sorted(partition for share in shares for partition in share or ())
        return not shares or (None not in shares and owned == list(range(self._partitions)))

    def _start_broker(self, resources: ExitStack) -> Connection:
        self._broker = resources.enter_context(Broker())
        connection = Connection(self._broker.address)
        self._broker.create_topics(connection.topics.all, self._partitions)
        return connection


def _partitions_owned(worker_log: str) -> list[int] | None:
    ready = [line for line in worker_log.split("\n")[:-1] if '"message": "ready"' in line]
    return json.loads(ready[-1])["partitions"] if ready else None
