"""The real archiver on the simulator's broker. Workers act between any two of its writes."""

from handrail.audit.archiving import Archiver
from handrail.ledger.key_ring import KeyRing
from handrail.ledger.master_keys import MasterKeys
from tests.chaos.simulated_worker import TOPICS


class Crash(Exception):
    pass


class MemoryStore:
    location = "memory"

    def __init__(self, simulation):
        self._simulation, self.sessions = simulation, {}

    def create(self):
        pass

    def entries(self, session_id):
        return list(self.sessions.get(session_id, ()))

    def store(self, entries):
        self._simulation.let_others_act()
        self.sessions[entries[0].header.session_id] = list(entries)


class SimulatedBrokers:
    topics = TOPICS

    def __init__(self, simulation, writes_before_crash):
        self._simulation, self._kafka = simulation, simulation.kafka
        self._writes_left = writes_before_crash
        self.partitions = self._kafka.partitions
        self.read = self._kafka.read

    def now_ms(self):
        return self._kafka.now_ms

    def _step(self):
        self._writes_left -= 1
        if self._writes_left < 0:
            raise Crash
        self._simulation.let_others_act()

    def write(self, topic, partition, key, value):
        self._step()
        self._kafka.append(topic, partition, key, value)

    def flush(self):
        pass

    def wait_for_workers(self):
        for _ in range(self._simulation.rng.choice([0, 30, 30])):
            self._simulation.let_others_act()
        self._ring = KeyRing(MasterKeys())
        for partition in range(self.partitions):
            for record in self.read(TOPICS.keys, partition):
                self._ring.apply(partition, record.key, record.value)
        return {n: self._kafka.committed[TOPICS.log, n] for n in range(self.partitions)}

    def key(self, session_id, key_id):
        return self._ring.get(session_id, key_id)

    def trim(self, topic, partition, offset):
        self._step()
        self._kafka.starts[topic, partition] = max(offset, self._kafka.starts[topic, partition])


def archive(simulation, store, *, may_crash):
    rng, kafka = simulation.rng, simulation.kafka
    writes = rng.choice([rng.randrange(30), 10**9]) if may_crash else 10**9
    archiver = Archiver(
        SimulatedBrokers(simulation, writes),
        store,
        kafka.now_ms - rng.choice([0, 0, 20]),
        close_idle=rng.random() < 0.5,
        open_store=lambda location: store,
    )
    try:
        archiver.run()
    except Crash:
        simulation.counts["archiver crashes"] += 1
