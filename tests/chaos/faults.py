"""What a live run does to its brokers, its workers, their analysers and Redis.

Each public method injects one fault, mends it, and may return a few words on what it hit.
"""

import os
import re
import shutil
import signal
import sys
import threading
import time
from contextlib import suppress
from functools import partialmethod
from itertools import count

import psutil
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from tests.chaos import traffic

# The least that Kafka allows by default.
SESSION_TIMEOUT_SECONDS = 6
PATIENCE_SECONDS = 180


def wait_until(condition, seconds=PATIENCE_SECONDS):
    deadline = time.monotonic() + seconds
    while not (result := condition()) and time.monotonic() < deadline:
        time.sleep(0.2)
    return result


class BrokerFaults:
    """One broker of three at a time. It stays out until decisions flow without it."""

    def __init__(self, cluster, connection, host, rng):
        self._nodes, self._host, self._rng = cluster.nodes, host, rng
        self._admin = AdminClient(connection.librdkafka_options() | {"log_level": 0})

    def _kill(self, role):
        node = self._with_role(role)
        self._nodes[node].kill()
        self._keep_out(node)
        self._nodes[node].start()
        self._wait_for_replicas(node)
        return f"broker {node}"

    def _freeze(self, role):
        node = self._with_role(role)
        os.kill(self._nodes[node].pid, signal.SIGSTOP)
        self._keep_out(node)
        os.kill(self._nodes[node].pid, signal.SIGCONT)
        self._wait_for_replicas(node)
        return f"broker {node}"

    kill_broker = partialmethod(_kill, "any")
    kill_controller = partialmethod(_kill, "controller")
    kill_coordinator = partialmethod(_kill, "coordinator")
    freeze_broker = partialmethod(_freeze, "any")
    freeze_controller = partialmethod(_freeze, "controller")
    freeze_coordinator = partialmethod(_freeze, "coordinator")

    def rolling_restart(self):
        for node, process in self._nodes.items():
            process.stop()
            process.start()
            self._wait_for_replicas(node)

    def _with_role(self, role):
        if role == "coordinator":
            return wait_until(self._metadata).topics["__consumer_offsets"].partitions[0].leader
        if role == "controller":
            # In KRaft, the metadata names a broker at random as the controller.
            elected = r"Becoming the active controller at epoch (\d+)"
            return max(
                (int(epoch), node)
                for node, process in self._nodes.items()
                for epoch in re.findall(elected, process.log)
            )[1]
        return self._rng.choice(list(self._nodes))

    def _keep_out(self, node):
        time.sleep(2)
        since = time.monotonic()
        wait_until(lambda: (now := self._metadata()) and node not in now.brokers, 60)
        wait_until(lambda: self._host.has_heard_all_sent_before(since), 60)

    def _wait_for_replicas(self, node):
        def in_sync():
            topics = (now := self._metadata()) and now.topics.values()
            partitions = [each for topic in topics or () for each in topic.partitions.values()]
            return partitions and all(len(each.isrs) == len(self._nodes) for each in partitions)

        self._nodes[node].wait_ready()
        # A broker that has just woken still believes that it is in sync, so one look is too few.
        assert wait_until(lambda: all(in_sync() for _ in range(3))), f"broker {node} stays behind"

    def _metadata(self):
        time.sleep(0.2)
        with suppress(KafkaException):
            return self._admin.list_topics(timeout=2)


class WorkerFaults:
    """Also the workers' supervisor. The first worker reaches Kafka through `relays`, if any."""

    def __init__(self, stack, rng, without, relays, relayed_address):
        self._stack, self._rng, self._without, self._relays = stack, rng, without, relays
        self._revisions = count(1)
        self._lock = threading.Lock()
        self.wanted = []
        self._add(["--brokers", relayed_address] if relays else [])
        self._add()

    def _add(self, arguments=()):
        worker = self._stack.add_worker(traffic.policy(next(self._revisions)))
        if self._without or arguments:
            worker.kill()
            worker.command += arguments
            if self._without:
                worker.command[:4] = [sys.executable, "-m", "tests.chaos.safeguards", self._without]
            worker.start()
        self.wanted.append(worker)

    def restart_the_stopped(self):
        """As production's supervisor does. Returns the last words of each."""
        with self._lock:
            stopped = [worker for worker in self.wanted if not worker.running]
            words = [f"{w.name}, status {w.status}: {w.log.splitlines()[-1:]}" for w in stopped]
            for worker in stopped:
                worker.start()
        return words

    def _then_recover(self):
        # One fault in five comes while the last is still being recovered from.
        if self._rng.random() < 0.8:
            wait_until(self._stack.shared_out)

    def kill_worker(self, wipe=False):
        with self._lock:
            worker = self._rng.choice(self.wanted)
            worker.kill()
            if wipe:
                shutil.rmtree(self._stack.data_dir(worker), ignore_errors=True)
            worker.start()
        self._then_recover()
        return worker.name

    kill_worker_and_wipe = partialmethod(kill_worker, wipe=True)

    def freeze_worker(self):
        worker = self._rng.choice(self.wanted)
        os.kill(worker.pid, signal.SIGSTOP)
        time.sleep(SESSION_TIMEOUT_SECONDS + self._rng.uniform(3, 6))
        os.kill(worker.pid, signal.SIGCONT)
        time.sleep(2)
        self._then_recover()
        return worker.name

    def partition(self):
        node = self._rng.choice(list(self._relays))
        self._relays[node].open.clear()
        time.sleep(self._rng.uniform(4, 18))
        self._relays[node].open.set()
        self._then_recover()
        return f"{self.wanted[0].name} from broker {node}"

    def scale(self):
        if len(self.wanted) < 3:
            self._add()
        else:
            with self._lock:
                worker = self.wanted.pop(self._rng.randint(1, 2))
            worker.stop()
        self._then_recover()
        return f"to {len(self.wanted)}"


class AnswererFaults:
    def __init__(self, workers, redis, rng):
        self._workers, self._redis, self._rng = workers, redis, rng

    def kill_analyser(self):
        assert wait_until(self._kill_an_analyser), "no worker has an analyser"

    def _kill_an_analyser(self):
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(self._rng.choice(self._workers.wanted).pid).children():
                if "handrail.answerers.analysers" in " ".join(child.cmdline()):
                    child.kill()
                    return True
        return False

    def demote_redis(self):
        self._redis.fail_over()

    def kill_redis(self):
        self._redis.fail_over(kill=True)
