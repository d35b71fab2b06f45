"""The hosts and reviewers of a live run, who outlast a broker's crash as real ones must."""

import random
import threading
import time
from collections import deque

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
