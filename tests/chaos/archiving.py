"""Archiving during a live run. The checker needs every record, so they are saved before a trim."""

import subprocess
from collections import defaultdict
from contextlib import suppress

from handrail import HandrailError, audit
from handrail.kafka.reading import TopicReader
from handrail.ledger.archives import ArchiveStore
from tests.chaos.checker import Checker
from tests.stream.processes import HANDRAIL

# Longer than any event waits, since a host that is late for an archived session hears nothing.
AGE = "60s"


class ArchiveFaults:
    def __init__(self, stack, folder, rng):
        self._stack, self._folder, self._rng = stack, folder, rng
        self._records = defaultdict(dict)
        self._starts = {}

    def archive(self):
        return self._run(None)

    def kill_archiver(self):
        return self._run(self._rng.uniform(2, 8))

    def check(self):
        """The last run finishes what the others left, and then all must verify and replay."""
        outcome = self._run(None, "5s")
        connection, topics = self._stack.connection, self._stack.topics
        self._save(topics.all)
        records = {
            name: [each for _, each in sorted(self._records[name].items())] for name in topics.all
        }
        checker = Checker(topics, records, grace_ms=120_000)
        checker.check_trims(self._starts, ArchiveStore(self._folder).entries)
        checker.faults += [] if outcome == "done" else [f"archive: {outcome}"]
        for source in (connection, self._folder):
            for command in (audit.verify, audit.replay):
                checker.faults += [f"{command.__name__}: {each}" for each in command(source).faults]
        return checker

    def _save(self, topics):
        for topic in topics:
            with TopicReader(self._stack.connection, topic) as reader:
                self._starts |= {(topic, number): at for number, at in reader.starts.items()}
                self._records[topic] |= {
                    (each.partition, each.offset): each for each in reader.read()
                }

    def _run(self, seconds_to_live, age=AGE):
        stack = self._stack
        try:
            self._save([stack.topics.log, stack.topics.ledger])
        except HandrailError as error:
            return f"not begun: {error}"
        command = [*HANDRAIL, "archive", *stack.options, "--to", self._folder, "--older-than", age]
        with suppress(subprocess.TimeoutExpired):
            done = subprocess.run(command, capture_output=True, text=True, timeout=seconds_to_live)
            return done.stderr.strip()[-300:] if done.returncode else "done"
        return "killed"
