"""The hosts and reviewers of a live run, who outlast a broker's crash as real ones must."""

import json
import random
import threading
import time
from collections import deque
from contextlib import suppress

from confluent_kafka import KafkaException

from handrail.clock import now_ms
from handrail.kafka.reading import ReadFailure, TopicReader
from handrail.ledger.codecs import decode_decision
from tests.chaos.traffic import Traffic


class Host(threading.Thread):
    def __init__(self, stack, seed, stories_a_second):
        super().__init__(daemon=True)
        self.telling, self.listening = True, True
        self._stack, self._pause_seconds = stack, 1 / stories_a_second
        self._traffic = Traffic(random.Random(seed), now_ms)
        self._unsent = deque()
        self._held, self._final = set(), set()
        self._last_news = time.monotonic()
        self._unheard, self._waits = {}, {}
        """When each event was first sent; and, once it has a decision, how long that took."""

    def has_heard_all_sent_before(self, moment):
        return all(sent >= moment for sent in self._unheard.copy().values())

    def longest_wait_seconds(self, start, end):
        """From sending to hearing the first decision, which may be a hold."""
        unheard = [(sent, time.monotonic() - sent) for sent in self._unheard.copy().values()]
        waits = [*self._waits.copy().values(), *unheard]
        return max(seconds for sent, seconds in waits if start <= sent < end)

    def quiet_for(self, seconds):
        busy = self._unsent or len(self._stack.producer) or self._held
        return not busy and time.monotonic() - self._last_news > seconds

    def run(self):
        self._next_story = time.monotonic()
        while self.listening:
            try:
                with TopicReader(self._stack.connection, self._stack.topics.decisions) as reader:
                    while self.listening:
                        self._tell()
                        for record in reader.poll(0.02):
                            self._hear(decode_decision(record.value))
            except ReadFailure:
                time.sleep(0.5)

    def _hear(self, decision):
        key, self._last_news = (decision.session_id, decision.event_id), time.monotonic()
        if (sent := self._unheard.pop(key, None)) is not None:
            self._waits[key] = (sent, self._last_news - sent)
        if decision.final:
            self._final.add(key)
            self._held.discard(key)
        elif key not in self._final:
            self._held.add(key)
        self._unsent += self._traffic.react(decision)

    def _tell(self):
        stack = self._stack
        while self.telling and time.monotonic() > self._next_story:
            self._unsent += self._traffic.story()
            self._next_story += self._pause_seconds
        while self._unsent:
            kind, value = record = self._unsent[0]

            self._note_sent(value)

            def send_again_if_lost(error, _, record=record):
                if error:
                    self._unsent.append(record)

            try:
                # With no key, a session's events scatter over the partitions.
                topic = stack.topics.for_event(kind)
                stack.producer.produce(topic, value, on_delivery=send_again_if_lost)
            except KafkaException:
                # A broker that has just restarted denies for a moment that it has any topics.
                break
            self._unsent.popleft()
        stack.producer.poll(0)

    def _note_sent(self, value):
        # What cannot be read gets a dead letter, and no decision.
        with suppress(ValueError, KeyError, RecursionError):
            event = json.loads(value)
            if (key := (event["session_id"], event["id"])) not in self._waits:
                self._unheard.setdefault(key, time.monotonic())
