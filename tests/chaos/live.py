"""Real workers, a broker and Redis, under steady traffic and one fault after another."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from ctypes import c_int32
from itertools import count

from tests.chaos import traffic
from tests.chaos.checker import check_topics
from tests.chaos.host import Host
from tests.stack import ROOT_IMPORTABLE, running_stack

# The least that Kafka allows by default.
SESSION_TIMEOUT_SECONDS = 6
QUIET_SECONDS = 3
PATIENCE_SECONDS = 180

FULL = {"kill": 14, "kill_and_wipe": 8, "pause": 5, "crash_broker": 1, "crash_redis": 1, "scale": 4}
SHORT = {"kill": 2, "kill_and_wipe": 1, "pause": 1, "crash_broker": 1, "crash_redis": 1, "scale": 2}


class Chaos:
    def __init__(self, stack, rng, crash_broker, without):
        self.counts = Counter()
        self._stack, self._rng = stack, rng
        self._crash_broker, self._without = crash_broker, without
        self._revisions = count(1)
        self._wanted = []
        for _ in range(2):
            self._add_worker()

    def _add_worker(self):
        worker = self._stack.add_worker(traffic.policy(next(self._revisions)))
        if self._without:
            worker.kill()
            worker.command[:4] = [sys.executable, "-m", "tests.chaos.safeguards", self._without]
            worker.start()
        self._wanted.append(worker)

    def supervise(self, seconds):
        """Wait, starting again any worker that stops by itself, as production's supervisor does."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            for worker in self._wanted:
                if not worker.running:
                    self.counts["workers that stopped themselves"] += 1
                    print(f"  {worker.name} stopped: {worker.log.splitlines()[-1:]}", flush=True)
                    worker.start()
            time.sleep(0.05)

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition() and time.monotonic() < deadline:
            self.supervise(0.1)

    def settle(self):
        self.wait_until(self._stack.shared_out)

    def caught_up(self):
        topics = self._stack.topics
        return not any(map(self._stack.uncommitted, (*topics.inputs, topics.log)))

    def kill(self, wipe=False):
        worker = self._rng.choice(self._wanted)
        worker.kill()
        if wipe:
            shutil.rmtree(self._stack.data_dir(worker), ignore_errors=True)
        worker.start()

    def kill_and_wipe(self):
        self.kill(wipe=True)

    def pause(self):
        worker = self._rng.choice(self._wanted)
        self._wanted.remove(worker)
        os.kill(worker.pid, signal.SIGSTOP)
        self.supervise(SESSION_TIMEOUT_SECONDS + self._rng.uniform(3, 6))
        os.kill(worker.pid, signal.SIGCONT)
        self._wanted.append(worker)
        self.supervise(2)

    def crash_broker(self):
        if self._crash_broker:
            subprocess.run(self._crash_broker, shell=True, check=True, stdout=subprocess.DEVNULL)
        else:
            self._stack.mock("broker_set_down", c_int32(1))
            self.supervise(8)
            self._stack.mock("broker_set_up", c_int32(1))
        self.supervise(5)

    def crash_redis(self):
        self._stack.redis.kill()
        self.supervise(3)
        self._stack.redis.start()

    def scale(self):
        if len(self._wanted) < 3:
            self._add_worker()
        else:
            self._wanted.pop(self._rng.randrange(3)).stop()


def run(brokers, plan, *, seed, stories_a_second, crash_broker=None, without=None):
    """The faults that the checker found, and counts of what happened."""
    rng = random.Random(seed)
    if brokers and not crash_broker:
        plan = plan | {"crash_broker": 0}
    faults = list(Counter(plan).elements())
    rng.shuffle(faults)
    arguments = [
        *("--judge", "python:tests.chaos.traffic:judge", "--judge-concurrency", "64"),
        *("--session-timeout", str(SESSION_TIMEOUT_SECONDS)),
    ]
    with running_stack(
        brokers=brokers, partitions=6, workers=0, worker_args=arguments, worker_env=ROOT_IMPORTABLE
    ) as stack:
        chaos, host = Chaos(stack, rng, crash_broker, without), Host(stack, seed, stories_a_second)
        chaos.settle()
        host.start()
        began = time.monotonic()
        for number, fault in enumerate(faults, 1):
            # Soon after a rebalance the workers are deep in a backlog, with the most to lose.
            chaos.supervise(rng.uniform(0.1, 2.5))
            seconds = time.monotonic() - began
            print(f"{seconds:>4.0f} s {number:>3}/{len(faults)} {fault}", flush=True)
            getattr(chaos, fault)()
            chaos.counts[fault] += 1
            # One fault in five comes while the last is still being recovered from.
            if rng.random() < 0.8:
                chaos.settle()
        host.telling = False
        chaos.settle()
        chaos.wait_until(lambda: host.quiet_for(QUIET_SECONDS) and chaos.caught_up())
        assert host.is_alive(), "the host failed, so the workers were not under traffic"
        host.listening = False
        host.join()
        checker = check_topics(stack.connection)
        return checker.faults, chaos.counts + checker.counts
