"""Real workers, a broker and Redis, under steady traffic and one fault after another."""

import os
import random
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from itertools import count

from handrail.wire.reading import TopicReader
from handrail.wire.records import decode_decision
from handrail.worker.routes import now_ms
from tests.chaos import traffic
from tests.chaos.checker import check_topics
from tests.stack import ROOT_IMPORTABLE, running_stack

# The least that Kafka allows by default.
SESSION_TIMEOUT_SECONDS = 6
QUIET_SECONDS = 12
PATIENCE_SECONDS = 180

FULL = {"kill": 14, "kill_and_wipe": 8, "pause": 5, "crash_broker": 1, "crash_redis": 1, "scale": 4}
SHORT = {"kill": 2, "kill_and_wipe": 1, "pause": 1, "crash_broker": 1, "crash_redis": 1, "scale": 2}


class Host(threading.Thread):
    """Publishes stories, and answers decisions as hosts and reviewers would."""

    def __init__(self, stack, seed, stories_a_second):
        super().__init__(daemon=True)
        self.telling, self.listening = True, True
        self.last_news = time.monotonic()
        self.undecided = set()
        self._stack, self._pause_seconds = stack, 1 / stories_a_second
        self._traffic = traffic.Traffic(random.Random(seed), now_ms)

    def run(self):
        stack, finals, next_story = self._stack, set(), time.monotonic()
        with TopicReader(stack.connection, stack.topics.decisions) as decisions:
            while self.listening:
                records = []
                if self.telling and time.monotonic() > next_story:
                    records, next_story = self._traffic.story(), next_story + self._pause_seconds
                for record in decisions.poll(0.02):
                    decision, self.last_news = decode_decision(record.value), time.monotonic()
                    key = (decision.session_id, decision.event_id)
                    if decision.final:
                        finals.add(key)
                        self.undecided.discard(key)
                    elif key not in finals:
                        self.undecided.add(key)
                    records += self._traffic.react(decision)
                # With no key, a session's events scatter over the partitions.
                for kind, value in records:
                    stack.producer.produce(stack.topics.for_event(kind), value)
                stack.producer.poll(0)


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
        subprocess.run(self._crash_broker, shell=True, check=True, stdout=subprocess.DEVNULL)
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
    faults = [name for name in Counter(plan).elements() if crash_broker or name != "crash_broker"]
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
        for number, fault in enumerate(faults, 1):
            # Soon after a rebalance the workers are deep in a backlog, with the most to lose.
            chaos.supervise(rng.uniform(0.1, 2.5))
            print(f"{number:>3}/{len(faults)} {fault}", flush=True)
            getattr(chaos, fault)()
            chaos.counts[fault] += 1
            # One fault in five comes while the last is still being recovered from.
            if rng.random() < 0.8:
                chaos.settle()
        host.telling = False
        chaos.settle()
        host.last_news = time.monotonic()
        chaos.wait_until(
            lambda: not host.undecided and time.monotonic() - host.last_news > QUIET_SECONDS
        )
        host.listening = False
        host.join()
        checker = check_topics(stack.connection)
        return checker.faults, chaos.counts + checker.counts
