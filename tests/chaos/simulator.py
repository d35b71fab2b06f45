"""One seed, one schedule of faults: `python -m tests.chaos.simulator FIRST_SEED COUNT`."""

import random
import sys
from collections import Counter
from functools import cache

from handrail.answerers.leases.memory import Busy, MemoryLeases
from handrail.core.envelopes import Expired, Judged, JudgeFailed, Unavailable
from handrail.core.findings import Finding, Severity
from handrail.ledger.codecs import decode_decision
from tests.chaos import traffic
from tests.chaos.checker import Checker
from tests.chaos.simulated_worker import TOPICS, Disk, Kafka, Worker

JUDGEMENTS = [Judged()] * 6 + [
    Judged((Finding("judge_objection", Severity.HIGH, "objection"),)),
    JudgeFailed("the judge broke"),
]
policy = cache(traffic.policy)


class Simulation:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.kafka = Kafka(rng.choice([1, 1, 2]))
        self.traffic = traffic.Traffic(rng, lambda: self.kafka.now_ms)
        self.redis = MemoryLeases()
        self.counts = Counter()
        self.unsent = [record for _ in range(rng.randint(1, 2)) for record in self.traffic.story()]
        self.decisions_seen = Counter()
        self.members = [self._start(Disk()) for _ in range(2)]
        self.zombies = []
        self._rebalance()

    def run(self):
        rng, faults_left = self.rng, self.rng.randint(1, 5)
        for _ in range(20_000):
            if faults_left and rng.random() < 0.05:
                faults_left -= 1
                fault = rng.choice(
                    [self._crash, self._crash, self._pause, self._pause, self._stall]
                )
                self.counts[fault.__name__.strip("_")] += 1
                fault()
            if not (self._host_acts() | self._a_worker_acts()) and not self._wait():
                break
        else:
            raise AssertionError("the schedule never came to rest")
        checker = Checker(TOPICS, self.kafka.records(), grace_ms=60_000)
        self.counts += checker.counts
        return checker.faults

    def _start(self, disk):
        # A restart may bring a newer policy, or an older one back.
        return Worker(self.kafka, disk, policy(self.rng.randint(1, 3)), self.rng)

    def _rebalance(self):
        for worker in self.members:
            worker.revoke()
            if self.rng.random() < 0.7:
                worker.commit()
        self.kafka.generation += 1
        self.rng.shuffle(self.members)
        for number, worker in enumerate(self.members):
            worker.assign(range(number, self.kafka.partitions, len(self.members)))

    def _crash(self):
        group = self.rng.choice([self.members, self.zombies or self.members])
        writes = group.pop(self.rng.randrange(min(len(group), self.kafka.partitions))).disk.writes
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
        worker, act, *arguments = self.rng.choice(actions)
        act(*arguments)
        if self.rng.random() < 0.25:
            worker.commit()
        return True

    def _actions_of(self, worker):
        for place in worker.unread():
            yield worker, worker.read, place
        for name in worker.unflushed():
            yield worker, self._flush, worker, name
        for name, desk in worker.desks.items():
            for pending in desk.pending:
                if getattr(pending.cancel, "until", 0) <= self.kafka.now_ms:
                    yield worker, self._answer, name, desk, pending

    def _flush(self, worker, name):
        worker.flush(name)
        while name in worker.flushes and self.rng.random() < 0.6:
            worker.flush(name)

    def _answer(self, name, desk, pending):
        rng, question, now_ms = self.rng, pending.question, self.kafka.now_ms
        if name == "clock":
            if question.deadline <= now_ms:
                desk.answer(pending, Expired())
            elif rng.random() < 0.1:
                desk.ask_again(pending)
            else:
                pending.cancel = _Timer(question.deadline)
            return
        if name == "judge":
            reply = rng.choice(JUDGEMENTS)
        elif question.deadline and rng.random() < 0.05:
            reply = Unavailable("Redis is down")
        else:
            reply = self.redis.answer(question, now_ms)
        if isinstance(reply, Busy):
            pending.cancel = _Timer(now_ms + 3_000)
        else:
            # An answer that is lost leaves its hold to the clock.
            desk.answer(pending, None if rng.random() < 0.05 else reply)

    def _wait(self):
        """Nothing can happen now: wake the zombie, or turn the clock to the next timer."""
        if self.zombies:
            for action in list(self._actions_of(self.zombies[0]))[:1]:
                action[1](*action[2:])
                return True
            self._pause()
            return True
        desks = [desk for worker in self.members for desk in worker.desks.values()]
        timers = [pending.cancel.until for desk in desks for pending in desk.pending]
        self.kafka.now_ms = min(timers, default=self.kafka.now_ms)
        return bool(timers)


class _Timer:
    """Stands where a real worker has a sleeping task."""

    def __init__(self, until):
        self.until = until

    def __call__(self):
        self.until = None


def first_failure(seeds, counts=None):
    """A description of the first schedule that breaks a guarantee, or None."""
    for seed in seeds:
        try:
            simulation = Simulation(seed)
            faults = simulation.run()
        except Exception as error:
            error.add_note(f"seed {seed}: python -m tests.chaos.simulator {seed} 1")
            raise
        if faults:
            return f"seed {seed} (python -m tests.chaos.simulator {seed} 1): {'; '.join(faults)}"
        if counts is not None:
            counts += simulation.counts
    return None


if __name__ == "__main__":
    first, number = map(int, sys.argv[1:])
    totals = Counter()
    failure = first_failure(range(first, first + number), totals)
    del totals["latest hold, ms"], totals["latest hold, s served"]
    print(*(f"{total:>9,}  {name}" for name, total in sorted(totals.items())), sep="\n")
    sys.exit(failure)
