"""Real workers, Kafka and Redis, under steady traffic and one fault after another.

A run has two stages. In the first, workers are left alone, so the longest wait for a decision is
what one dead or silent broker costs. In the second, workers fail as well. Within a stage, faults of
brokers, of workers and of answerers come side by side, and so overlap in every way.
"""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from tempfile import TemporaryDirectory
from typing import NamedTuple

from scripts.kafka_cluster import KafkaCluster
from tests.chaos.archiving import ArchiveFaults
from tests.chaos.faults import (
    SESSION_TIMEOUT_SECONDS,
    AnswererFaults,
    BrokerFaults,
    WorkerFaults,
    wait_until,
)
from tests.chaos.host import Host
from tests.operations.redis_failover import BehindOneAddress
from tests.relay import Relay
from tests.stack import ROOT_IMPORTABLE, running_stack

GOAL_SECONDS = 30
QUIET_SECONDS = 3


class Stage(NamedTuple):
    """How many of each fault. The names are those of methods in faults.py and archiving.py."""

    brokers: dict[str, int]
    workers: dict[str, int]
    answerers: dict[str, int]
    archiver: dict[str, int]


_EACH_ROLE = [
    f"{how}_{role}"
    for how in ("kill", "freeze")
    for role in ("broker", "controller", "coordinator")
]
FULL = (
    Stage(
        dict.fromkeys(_EACH_ROLE, 3) | {"rolling_restart": 1},
        {},
        {"kill_analyser": 30, "demote_redis": 10, "kill_redis": 10},
        {},
    ),
    Stage(
        dict.fromkeys(_EACH_ROLE, 3) | {"rolling_restart": 2},
        {
            "kill_worker": 12,
            "kill_worker_and_wipe": 8,
            "freeze_worker": 6,
            "partition": 8,
            "scale": 6,
        },
        {"kill_analyser": 42, "demote_redis": 15, "kill_redis": 15},
        {"archive": 5, "kill_archiver": 5},
    ),
)
SHORT = (
    Stage(
        {"freeze_coordinator": 1, "kill_controller": 1},
        {},
        {"kill_analyser": 2, "demote_redis": 1},
        {},
    ),
    Stage(
        {"rolling_restart": 1, "freeze_controller": 1},
        dict.fromkeys(
            ("kill_worker", "kill_worker_and_wipe", "freeze_worker", "partition", "scale"), 1
        ),
        {"kill_analyser": 3, "kill_redis": 1},
        {"archive": 1, "kill_archiver": 1},
    ),
)


class LiveRun:
    """With `brokers`, or on the embedded broker, Kafka itself is given no faults."""

    def __init__(self, seed):
        self.violations, self.counts, self.injected = [], Counter(), Counter()
        self.longest_wait_seconds = {}
        self._seed = seed
        self._printing = threading.Lock()

    def run(self, stages, *, stories_a_second, brokers=None, embedded=False, without=None):
        with ExitStack() as resources:
            cluster, relays = None, {}
            if not brokers and not embedded:
                cluster, relays = _start_kafka(resources)
                brokers = cluster.address()
            redis = resources.enter_context(BehindOneAddress())
            stack = resources.enter_context(_stack(brokers, redis.url))
            relayed = cluster and cluster.address("RELAYED")
            self._workers = WorkerFaults(stack, self._rng("workers"), without, relays, relayed)
            self._host = host = Host(stack, self._seed, stories_a_second)
            self._answerers = AnswererFaults(self._workers, redis, self._rng("answerers"))
            self._brokers = cluster and BrokerFaults(
                cluster, stack.connection, host, self._rng("brokers")
            )
            folder = resources.enter_context(TemporaryDirectory())
            self._archiver = ArchiveFaults(stack, folder, self._rng("archiver"))
            stack.wait_ready()
            host.start()
            self._began = time.monotonic()
            try:
                for stage in stages:
                    self._run_stage(stage if cluster else _sparing_kafka(stage))
                host.telling = False
                self._supervise_until(lambda: host.quiet_for(QUIET_SECONDS) and _caught_up(stack))
                assert host.is_alive(), "the host failed, so the workers were not under traffic"
            finally:
                host.listening = False
                host.join()
            checker = self._archiver.check()
            self.violations += checker.faults
            self.counts = checker.counts

    def _rng(self, purpose):
        return random.Random(f"{self._seed} {purpose}")

    def _run_stage(self, stage):
        if not stage.brokers and not stage.workers:
            return
        began = time.monotonic()
        with ThreadPoolExecutor() as threads:
            lanes = [
                threads.submit(self._inject, self._brokers, stage.brokers, 2),
                # Soon after a rebalance the workers are deep in a backlog, with the most to lose.
                threads.submit(self._inject, self._workers, stage.workers, 2.5),
                threads.submit(self._inject, self._answerers, stage.answerers, 12),
                threads.submit(self._inject, self._archiver, stage.archiver, 20),
            ]
            while not all(lane.done() for lane in lanes):
                self._supervise_until(lambda: all(lane.done() for lane in lanes))
        for lane in lanes:
            lane.result()
        ended = time.monotonic()
        self._supervise_until(lambda: self._host.has_heard_all_sent_before(ended))
        longest = self._host.longest_wait_seconds(began, ended)
        name = "with workers failing too" if stage.workers else "with one broker dead or silent"
        self.longest_wait_seconds[name] = longest
        if not stage.workers and longest > GOAL_SECONDS:
            self.violations.append(f"slow decision: {longest:.1f} s {name}")

    def _inject(self, faults, plan, longest_pause_seconds):
        rng, names = self._rng(str(plan)), list(Counter(plan).elements())
        rng.shuffle(names)
        for name in names:
            time.sleep(rng.uniform(0.1, longest_pause_seconds))
            began = time.monotonic()
            detail = getattr(faults, name)() or ""
            with self._printing:
                self.injected[name] += 1
                span = f"{began - self._began:>5.0f} to {time.monotonic() - self._began:>4.0f} s"
                print(f"{span} {self.injected.total():>4}  {name} {detail}", flush=True)

    def _supervise_until(self, condition):
        def supervised():
            for words in self._workers.restart_the_stopped():
                self.violations.append(f"exit that was not injected: {words}")
                print(self.violations[-1], flush=True)
            return condition()

        wait_until(supervised)


def _start_kafka(resources):
    cluster = KafkaCluster(
        3,
        listeners={"RELAYED": "PLAINTEXT"},
        relayed=["RELAYED"],
        # A broker that is back leads again soon, so that the next fault hits some leaders.
        settings={"leader.imbalance.check.interval.seconds": 3},
    )
    resources.enter_context(cluster)
    relays = {
        node: resources.enter_context(Relay(port, f"127.0.0.1:{cluster.ports['RELAYED'][node]}"))
        for node, port in cluster.advertised_ports["RELAYED"].items()
    }
    return cluster, relays


def _stack(brokers, redis_url):
    arguments = [
        *("--judge", "python:tests.chaos.traffic:judge", "--judge-concurrency", "64"),
        *("--session-timeout", str(SESSION_TIMEOUT_SECONDS), "--redis", redis_url),
    ]
    return running_stack(
        brokers=brokers, partitions=6, workers=0, worker_args=arguments, worker_env=ROOT_IMPORTABLE
    )


def _sparing_kafka(stage):
    return stage._replace(brokers={}, workers=+Counter(stage.workers | {"partition": 0}))


def _caught_up(stack):
    topics = stack.topics
    return not any(map(stack.uncommitted, (*topics.inputs, topics.log)))
