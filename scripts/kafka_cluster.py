"""Apache Kafka 4 on loopback, in KRaft mode, with no Docker. It needs Java 17 and Maven.

    python -m scripts.kafka_cluster --brokers 3 -- COMMAND    # sets HANDRAIL_TEST_BROKERS
    python -m scripts.kafka_cluster                           # prints the address, until Ctrl-C

The first run has Maven fetch the jars in kafka-pom.xml (54 MB) into ~/.cache. Each node is both a
broker and a controller. Failure detection keeps Kafka's defaults, so failovers take as long as they
do for users. The brokers and their data never outlive the process that started them.
"""

import fcntl
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
from base64 import urlsafe_b64encode
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Self

import click

from handrail.runtime.embedded.process_reaper import ChildProcess, ProcessReaper

_POM = Path(__file__).with_name("kafka-pom.xml")
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "handrail-kafka"
_COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"
# These processes are short-lived and share a small machine, so they start fast and stay small.
_JVM = ("-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData")
# Under the range that outgoing connections draw from, so a stopped broker finds its port again.
_PORTS = range(20_000, 32_000)
_ports_given: set[int] = set()


def _jars() -> Path:
    return _CACHE / sha256(_POM.read_bytes()).hexdigest()[:12]


def why_unavailable() -> str | None:
    if not shutil.which("java"):
        return "Apache Kafka needs Java 17 or later"
    if not _jars().exists() and not shutil.which("mvn"):
        return "fetching Apache Kafka needs Maven"
    return None


@cache
def java() -> list[str]:
    """The command that runs one of Kafka's classes, whose name comes next."""
    if reason := why_unavailable():
        raise click.ClickException(reason)
    _CACHE.mkdir(parents=True, exist_ok=True)
    with (_CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not _jars().exists():
            partial = _jars().with_suffix(".partial")
            target = ["-DincludeScope=runtime", f"-DoutputDirectory={partial}"]
            _run(["mvn", "-B", "-q", "-f", str(_POM), _COPY_JARS, *target])
            partial.rename(_jars())
    dated = "-Dorg.slf4j.simpleLogger.showDateTime=true"
    return ["java", *_JVM, "-Djava.net.preferIPv4Stack=true", dated, "-cp", f"{_jars()}/*"]


def stable_port() -> int:
    while True:
        port = random.SystemRandom().choice(_PORTS)
        with suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
            if port not in _ports_given:
                _ports_given.add(port)
                return port


class KafkaCluster:
    """Runs while the `with` block lasts. `nodes` can be killed, stopped and started by their IDs.

    `listeners` maps the names of further listeners to their protocols. Clients of a listener in
    `relayed` are told to come by `advertised_ports`, where the caller runs a relay to `ports`.
    """

    def __init__(
        self,
        brokers: int = 1,
        *,
        listeners: Mapping[str, str] | None = None,
        relayed: Sequence[str] = (),
        settings: Mapping[str, object] | None = None,
        format_options: Sequence[str] = (),
    ) -> None:
        self.nodes: dict[int, ChildProcess] = {}
        self._ids = range(1, brokers + 1)
        self._protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        self.ports = {name: {n: stable_port() for n in self._ids} for name in self._protocols}
        self.advertised_ports = self.ports | {
            name: {n: stable_port() for n in self._ids} for name in relayed
        }
        self._more_settings = settings or {}
        self._format_options = format_options

    def address(self, listener: str = "PLAINTEXT") -> str:
        return ",".join(f"127.0.0.1:{port}" for port in self.advertised_ports[listener].values())

    def __enter__(self) -> Self:
        with ExitStack() as resources:
            reaper = resources.enter_context(ProcessReaper())
            self.folder = reaper.folder
            # Kafka's tools would take an ID that begins with a dash for an option.
            cluster_id = urlsafe_b64encode(b"\0" + os.urandom(15)).decode().rstrip("=")
            with ThreadPoolExecutor() as threads:
                files = list(threads.map(lambda node: self._format(node, cluster_id), self._ids))
            for node, file in zip(self._ids, files, strict=True):
                self.nodes[node] = ChildProcess(
                    reaper,
                    f"Kafka-{node}",
                    [*java(), "kafka.Kafka", file],
                    is_ready=lambda log: "Kafka Server started" in log,
                )
                self.nodes[node].start()
            for process in self.nodes.values():
                process.wait_ready()
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def _format(self, node: int, cluster_id: str) -> str:
        file = self.folder / f"kafka-{node}.properties"
        file.write_text("".join(f"{key}={value}\n" for key, value in self._settings(node).items()))
        tool = [*java(), "kafka.tools.StorageTool", "format"]
        _run([*tool, "-t", cluster_id, "-c", str(file), *self._format_options])
        return str(file)

    def _settings(self, node: int) -> dict[str, object]:
        def listed(ports: Mapping[str, Mapping[int, int]]) -> str:
            return ",".join(f"{name}://127.0.0.1:{at[node]}" for name, at in ports.items())

        voters = ",".join(f"{n}@127.0.0.1:{port}" for n, port in self.ports["CONTROLLER"].items())
        replicas = min(3, len(self._ids))
        return {
            "node.id": node,
            "process.roles": "broker,controller",
            "controller.quorum.voters": voters,
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PLAINTEXT",
            "listeners": listed(self.ports),
            "advertised.listeners": listed(self.advertised_ports),
            "listener.security.protocol.map": ",".join(map(":".join, self._protocols.items())),
            "log.dirs": self.folder / f"data-{node}",
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": replicas,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": replicas,
            "transaction.state.log.min.isr": min(2, replicas),
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "log.cleaner.dedupe.buffer.size": 8 << 20,
            "num.io.threads": 4,
            "num.network.threads": 2,
            **self._more_settings,
        }


def _run(command: list[str]) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise click.ClickException(f"{command[0]} failed:\n{done.stdout}{done.stderr}")


@click.command(help=__doc__)
@click.option("--brokers", type=click.Choice([1, 3]), default=1, show_default=True)
@click.argument("command", nargs=-1)
def main(brokers: int, command: tuple[str, ...]) -> None:
    with KafkaCluster(brokers) as cluster:
        if command:
            variables = os.environ | {"HANDRAIL_TEST_BROKERS": cluster.address()}
            sys.exit(subprocess.run(command, env=variables).returncode)
        print(cluster.address(), flush=True)
        with suppress(KeyboardInterrupt):
            signal.pause()


if __name__ == "__main__":
    main()
