"""Where each record goes, and in what form."""

import os
from collections.abc import Callable, Mapping
from functools import lru_cache

from msgspec.structs import replace

from handrail.clock import now_ms
from handrail.core.decisions import decision_of
from handrail.core.entries import ENGINE, Entry
from handrail.core.envelopes import Answer, Envelope, Origin
from handrail.core.events import Event, Invalid
from handrail.core.questions import Ask, Question
from handrail.kafka.topics import Topics, partition_for
from handrail.ledger import codecs
from handrail.ledger.dead_letters import DeadLetter
from handrail.ledger.sealing import seal_envelope
from handrail.runtime.worker import metrics
from handrail.runtime.worker.outbox import Outbox, OutgoingRecord
from handrail.runtime.worker.session_keys import WorkerKeys

_SALT_BYTES = 16
_partition_for = lru_cache(maxsize=4096)(partition_for)


def new_salt() -> str:
    return os.urandom(_SALT_BYTES).hex()


class Routes:
    def __init__(
        self,
        topics: Topics,
        partitions: Mapping[str, int],
        policy_digest: str,
        form: codecs.Format,
        keys: WorkerKeys,
        *,
        clock: Callable[[], int] = now_ms,
        salt: Callable[[], str] = new_salt,
    ) -> None:
        self.topics = topics
        self.clock = clock
        self._log, self._decisions = topics.log, topics.decisions
        self._partitions = partitions
        self._policy_digest = policy_digest
        self._form = form
        self._keys = keys
        self._salt = salt

    def to_log(
        self,
        outbox: Outbox,
        body: Event | Invalid | Answer,
        origin: Origin | None = None,
        traceparent: str | None = None,
    ) -> None:
        """Stamp the body with all that is not deterministic, and seal it."""
        envelope = Envelope(
            received_at=self.clock(),
            salt=self._salt(),
            policy=self._policy_digest,
            body=body,
            origin=origin,
            traceparent=traceparent,
            engine=ENGINE,
        )
        partition = _partition_for(body.session_id, self._partitions[self._log])
        sealed = seal_envelope(envelope, self._keys.for_sealing(outbox, partition, body.session_id))
        record = OutgoingRecord(body.session_id.encode(), codecs.encode_envelope(sealed))
        outbox.put(self._log, partition, record)

    def decision(self, outbox: Outbox, entry: Entry) -> None:
        header = entry.header
        record = OutgoingRecord(
            header.session_id.encode(),
            codecs.encode_decision(decision_of(entry), self._form),
            [("traceparent", header.traceparent.encode())] if header.traceparent else (),
        )
        self._by_session(outbox, self._decisions, header.session_id, record)
        outbox.afterwards(metrics.decisions(header.verdict, header.reason).inc)

    def question(self, outbox: Outbox, question: Question) -> None:
        if question.ask is Ask.COMPLETE:
            # This topic is not erased, so whoever takes the question reads the result's entry.
            question = replace(question, result=None)
        record = OutgoingRecord(question.session_id.encode(), codecs.encode_question(question))
        self._by_session(outbox, self.topics.questions, question.session_id, record)

    def dead_letter(self, outbox: Outbox, letter: DeadLetter) -> None:
        topic, value = self.topics.dead_letters, codecs.encode_dead_letter(letter, self._form)
        if letter.session_id is None:
            outbox.put(
                topic, letter.partition % self._partitions[topic], OutgoingRecord(None, value)
            )
        else:
            record = OutgoingRecord(letter.session_id.encode(), value)
            self._by_session(outbox, topic, letter.session_id, record)
        outbox.afterwards(metrics.DEAD_LETTERS.labels(letter.cause).inc)

    def _by_session(
        self, outbox: Outbox, topic: str, session_id: str, record: OutgoingRecord
    ) -> None:
        outbox.put(topic, _partition_for(session_id, self._partitions[topic]), record)
