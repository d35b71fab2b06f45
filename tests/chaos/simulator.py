"""A schedule of faults a seed: `python -m tests.chaos.simulator FIRST_SEED COUNT [UPGRADE]`."""

import random
import sys
from collections import Counter
from functools import cache
from types import SimpleNamespace
from unittest.mock import patch

from msgspec.structs import replace

from handrail.analysis import Analyser
from handrail.answerers.dispatch import dispatch
from handrail.answerers.leases.memory import Busy, MemoryLeases
from handrail.core.analysis import Analysis
from handrail.core.entries import ENGINE
from handrail.core.envelopes import Expired, Judged, JudgeFailed, Unavailable
from handrail.core.findings import Finding, Severity
from handrail.errors import HandrailError
from handrail.ledger.codecs import decode_decision
from handrail.runtime.worker import guard, waiting_sessions
from handrail.runtime.worker.ledger_copy import NewerEngine
from tests.chaos import traffic
from tests.chaos.checker import Checker
from tests.chaos.simulated_archiver import MemoryStore, archive
from tests.chaos.simulated_worker import TOPICS, Disk, Kafka, Trimmed, Worker, run_as_engine

JUDGEMENTS = [Judged()] * 6 + [
    Judged((Finding("judge_objection", Severity.HIGH, "objection"),)),
    JudgeFailed("the judge broke"),
]
policy = cache(traffic.policy)


def another_detector(analysis):
    """Another release's: it words its findings differently, and has a rule of its own."""
    reworded = [replace(each, message=f"Take note: {each.message}") for each in analysis.findings]
    note = Finding("figure_unchecked", Severity.LOW, "a rule that only this release has")
    return replace(analysis, version="another", findings=(*reworded, note))


class Simulation:
    def __init__(self, seed, upgrade_at=None):
        """With `upgrade_at`, an earlier engine runs until that step, and may linger after it."""
        self.rng = rng = random.Random(seed)
        self.kafka = Kafka(rng.choice([1, 1, 2]))
        self.traffic = traffic.Traffic(rng, lambda: self.kafka.now_ms)
        self.redis = MemoryLeases()
        self.counts = Counter()
        self.steps = 0
        self.unsent = [record for _ in range(rng.randint(1, 2)) for record in self.traffic.story()]
        self.decisions_seen = Counter()
        self.members, self.zombies = [], []
        self.store = MemoryStore(self)
        self._upgrade_at = upgrade_at
        self._engine = ENGINE if upgrade_at is None else ENGINE - 1

    def run(self):
        rng = self.rng
        with (
            patch.object(guard, "SUSPENDED_STEPS", rng.choice([1, 100])),
            patch("handrail.audit.archiving.os", SimpleNamespace(urandom=rng.randbytes)),
            patch.object(waiting_sessions, "IN_MEMORY_BYTES", rng.choice([0, 2**20, 2**20])),
        ):
            try:
                self._play()
            finally:
                run_as_engine(ENGINE)
        checker = Checker(TOPICS, self.kafka.records(), grace_ms=60_000)
        checker.check_trims(self.kafka.starts, self.store.entries)
        self.counts += checker.counts
        return checker.faults

    def _play(self):
        rng, faults_left = self.rng, self.rng.randint(1, 5)
        archives_left = rng.choice([0, 0, 1, 3])
        self.members = [self._start(Disk()) for _ in range(2)]
        self._rebalance()
        while self.steps < 20_000:
            if self.steps == self._upgrade_at:
                self._upgrade()
            self.steps += 1
            if faults_left and rng.random() < 0.05:
                faults_left -= 1
                fault = rng.choice(
                    [self._crash, self._crash, self._pause, self._pause, self._stall]
                )
                self.counts[fault.__name__.strip("_")] += 1
                fault()
            if archives_left and self._engine == ENGINE and rng.random() < 0.02:
                archives_left -= 1
                self._archive(may_crash=True)
            if not (self._host_acts() | self._a_worker_acts()) and not self._wait():
                if self._engine != ENGINE:
                    self._upgrade()
                elif archives_left >= 0 and self.counts["archives"]:
                    # The last run finishes what a crash left, and hosts then come back.
                    archives_left = -1
                    self._archive(may_crash=False)
                    self._crash()
                    self.unsent += self.traffic.late_events()
                else:
                    return
        raise AssertionError("the schedule never came to rest")

    def _start(self, disk):
        # A restart may bring a newer policy, or an older one back, and either detector.
        worker = Worker(self.kafka, disk, policy(self.rng.randint(1, 3)), self.rng, self._engine)
        worker.analyser = Analyser()
        worker.detector = self.rng.choice([another_detector, lambda analysis: analysis])
        return worker

    def _as(self, worker, act, *arguments):
        """Whether the worker is still running afterwards. If not, a new one takes its place."""
        run_as_engine(worker.engine)
        try:
            act(*arguments)
        except (NewerEngine, Trimmed) as error:
            self.counts[f"stopped by {type(error).__name__}"] += 1
            (self.members if worker in self.members else self.zombies).remove(worker)
            self.members.append(self._start(Disk()))
            return False
        return True

    def _rebalance(self):
        for worker in list(self.members):
            if self._as(worker, worker.revoke) and self.rng.random() < 0.7:
                worker.commit()
        self.kafka.generation += 1
        self.rng.shuffle(self.members)
        for number, worker in enumerate(self.members):
            partitions = range(number, self.kafka.partitions, len(self.members))
            if not self._as(worker, worker.assign, partitions):
                return self._rebalance()
        return None

    def _upgrade(self):
        """Each old worker is killed, or paused as it stands, or left running beside the new."""
        self._engine, self._upgrade_at = ENGINE, None
        old, self.members = self.members, [self._start(Disk())]
        for worker in old:
            self.rng.choice([[], self.zombies, self.zombies, self.members]).append(worker)
        while len(self.members) < 2:
            self.members.append(self._start(Disk()))
        self._rebalance()

    def _crash(self):
        group = self.rng.choice([self.members, self.zombies or self.members])
        worker = group.pop(self.rng.randrange(min(len(group), self.kafka.partitions)))
        writes = worker.disk.writes if worker.engine == self._engine else []
        kept = self.rng.choice([0, len(writes), len(writes), self.rng.randint(0, len(writes))])
        self.members.append(self._start(Disk(writes[:kept])))
        self._rebalance()

    def _pause(self):
        """A worker loses its partitions without knowing it, or a zombie finds out."""
        if self.zombies:
            self.members.append(self.zombies.pop())
        else:
            self.zombies.append(self.members.pop(0))
        self._rebalance()

    def _archive(self, *, may_crash):
        self.counts["archives"] += 1
        archive(self, self.store, may_crash=may_crash)

    def let_others_act(self):
        for _ in range(self.rng.choice([0, 1, 5])):
            self._host_acts()
            self._a_worker_acts()
        if self.rng.random() < 0.02:
            self._crash()
        # As a worker does every second.
        self.rng.choice(self.members).commit()

    def _stall(self):
        self.kafka.now_ms += self.rng.randint(1_000, 10_000)

    def _host_acts(self):
        kafka = self.kafka
        for partition in range(kafka.partitions):
            decisions = kafka.logs[TOPICS.decisions, partition]
            for record in decisions[self.decisions_seen[partition] :]:
                self.unsent += self.traffic.react(decode_decision(record.value))
            self.decisions_seen[partition] = len(decisions)
        if not self.unsent:
            return False
        if self.rng.random() < 0.3:
            kind, value = self.unsent.pop(0)
            kafka.append(TOPICS.for_event(kind), self.rng.randrange(kafka.partitions), None, value)
        return True

    def _a_worker_acts(self):
        # A zombie is mostly asleep, so that it wakes far behind.
        awake = self.members + (self.zombies if self.rng.random() < 0.15 else [])
        actions = [action for worker in awake for action in self._actions_of(worker)]
        if not actions:
            return False
        self._act(*self.rng.choice(actions))
        return True

    def _act(self, worker, act, *arguments):
        if not self._as(worker, act, *arguments):
            self._rebalance()
        elif self.rng.random() < 0.25:
            worker.commit()

    def _actions_of(self, worker):
        for place in worker.unread():
            yield worker, worker.read, place
        for name in worker.unflushed():
            yield worker, self._flush, worker, name
        for key in worker.analyses:
            yield worker, self._analyse, worker, key
        for pending in worker.pending.open:
            if getattr(pending.cancel, "until", 0) <= self.kafka.now_ms:
                yield worker, dispatch, pending.question, _Answerers(self, worker.pending, pending)

    def _flush(self, worker, name):
        worker.flush(name)
        while name in worker.flushes and self.rng.random() < 0.6:
            worker.flush(name)

    def _analyse(self, worker, key):
        if self.rng.random() < 0.05:
            worker.analyse(key, lambda request: Analysis("any", failure="its analyser died"))
        else:
            worker.analyse(key, lambda request: worker.detector(worker.analyser(request)))

    def _wait(self):
        """Nothing can happen now: wake the zombie, or turn the clock to the next timer."""
        if self.zombies:
            if action := next(self._actions_of(self.zombies[0]), None):
                self._act(*action)
            else:
                self._pause()
            return True
        timers = [each.cancel.until for worker in self.members for each in worker.pending.open]
        self.kafka.now_ms = min(timers, default=self.kafka.now_ms)
        return bool(timers)


class _Answerers:
    def __init__(self, simulation, questions, pending):
        self._rng, self._redis = simulation.rng, simulation.redis
        self._now_ms = simulation.kafka.now_ms
        self._questions, self._pending = questions, pending

    def wait_for_deadline(self, question):
        if question.deadline <= self._now_ms:
            self._questions.answer(self._pending, Expired())
        elif self._rng.random() < 0.1:
            self._questions.ask_again(self._pending)
        else:
            self._pending.cancel = _Timer(question.deadline)

    def ask_judge(self, question):
        self._answer(self._rng.choice(JUDGEMENTS))

    def ask_leases(self, question):
        if question.deadline and self._rng.random() < 0.05:
            self._answer(Unavailable("Redis is down"))
        elif isinstance(reply := self._redis.answer(question, self._now_ms), Busy):
            self._pending.cancel = _Timer(self._now_ms + 3_000)
        else:
            self._answer(reply)

    def _answer(self, reply):
        # An answer that is lost leaves its hold to the clock.
        self._questions.answer(self._pending, None if self._rng.random() < 0.05 else reply)


class _Timer:
    """Stands where a real worker has a sleeping task."""

    def __init__(self, until):
        self.until = until

    def __call__(self):
        self.until = None


def first_failure(seeds, counts=None, upgrade_at=lambda seed: None):
    """A description of the first schedule that breaks a guarantee, or None."""
    for seed in seeds:
        step = upgrade_at(seed)
        again = f"python -m tests.chaos.simulator {seed} 1 {'' if step is None else step}".strip()
        try:
            simulation = Simulation(seed, step)
            faults = simulation.run()
        except HandrailError as error:
            faults = [f"a worker stopped: {error}"]
        except Exception as error:
            error.add_note(f"seed {seed}: {again}")
            raise
        if faults:
            return f"seed {seed} ({again}): {'; '.join(faults)}"
        if counts is not None:
            counts += simulation.counts
    return None


if __name__ == "__main__":
    first, number, *step = map(int, sys.argv[1:])
    totals = Counter()
    failure = first_failure(
        range(first, first + number), totals, lambda seed: next(iter(step), None)
    )
    del totals["latest hold, ms"], totals["latest hold, s served"]
    print(*(f"{total:>9,}  {name}" for name, total in sorted(totals.items())), sep="\n")
    sys.exit(failure)
