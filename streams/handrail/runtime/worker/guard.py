"""The guard: the fold over each session's log, with its entries, decisions and questions.

Most envelopes are decided as they are read. One whose step asks about language waits, and so do its
session's later envelopes, while the guard reads on for other sessions. An analyser's answer is put
on the log, and the step goes on with the first answer that the log holds. So any worker, with any
version of the detector, writes the same entries.
"""

from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from handrail.core.analysis import AnalysisRequest
from handrail.core.entries import ENGINE, Entry
from handrail.core.envelopes import Analysed, Answer, Envelope, Sealed
from handrail.core.fold import Asking, Step, advance, begin_step
from handrail.core.policy import Policy
from handrail.core.questions import questions_of
from handrail.core.session import SessionState
from handrail.errors import HandrailError
from handrail.ledger.codecs import StoredEntry, encode_entry
from handrail.ledger.dead_letters import refused
from handrail.ledger.engine_markers import MARKER_KEY, encode_marker
from handrail.ledger.retained import ledger_key
from handrail.ledger.sealing import ANALYSIS, seal_entry, unseal_envelope
from handrail.runtime.session_cache import CachedSession
from handrail.runtime.worker import metrics
from handrail.runtime.worker.ledger_copy import LedgerCopy, NewerEngine, erasure_row
from handrail.runtime.worker.outbox import Outbox, OutgoingRecord, Progress, Send, Written
from handrail.runtime.worker.redelivery import decide_again
from handrail.runtime.worker.routes import Routes
from handrail.runtime.worker.session_keys import WorkerKeys
from handrail.runtime.worker.sessions import AlreadyPublished, SessionStates
from handrail.runtime.worker.waiting_sessions import EnvelopeStore, SuspendedStep, WaitingSession

CONGESTED_SESSIONS = 500
"""With this many waiting, the sequencer pauses."""
SUSPENDED_STEPS = 2_000
_SMALL_SESSION_BYTES = 100_000

AskAnalyser = Callable[[AnalysisRequest], Callable[[], object]]
"""Has the answer put on the log, later. It returns the call that withdraws the request."""
CatchUp = Callable[[int, int], Awaitable[None]]
"""Brings a partition of the table up to an offset of the ledger topic."""


class LogGuard:
    def __init__(
        self,
        routes: Routes,
        send: Send,
        table: LedgerCopy,
        keys: WorkerKeys,
        *,
        cache_bytes: int,
        ask_analyser: AskAnalyser,
        catch_up: CatchUp,
        folder: Path | None = None,
    ) -> None:
        self.outbox = Outbox(send, self._on_entries_written)
        self.listeners: list[Callable[[Entry], None]] = []
        self.wake: Callable[[], None] = lambda: None
        """Has the outbox written soon."""
        self.waiting: dict[str, WaitingSession] = {}
        self._routes = routes
        self._table = table
        self._states = SessionStates(table, keys.ring, cache_bytes)
        self._keys = keys
        self._ask_analyser = ask_analyser
        self._catch_up = catch_up
        self._envelopes = EnvelopeStore(folder)
        self._next_offsets: dict[int, int] = {}
        self._progress: dict[int, Progress] = {}
        self._marking: set[int] = set()
        self._suspended = 0
        self._suspended_bytes = 0
        self._deferred: dict[WaitingSession, int] = {}
        """Those that wait their turn to ask, in order, with their sizes."""

    @property
    def congested(self) -> bool:
        return len(self.waiting) >= CONGESTED_SESSIONS

    def begin(self, partition: int, progress: Progress) -> None:
        """Go on from a committed offset. Anywhere but where it stopped, its cache is wrong."""
        if self._next_offsets.get(partition) != progress.start:
            self._states.forget_partition(partition)
        self._next_offsets[partition] = progress.start
        self._progress[partition] = progress

    def abandon(self) -> None:
        """Leave all that waits to the partitions' next owner."""
        for waiting in self.waiting.values():
            self._states.forget(waiting.id)
            if waiting.step:
                waiting.step.cancel()
            for queued in waiting.queue:
                self._envelopes.remove(queued)
        self.waiting.clear()
        self._deferred.clear()
        self._suspended = self._suspended_bytes = 0

    def session(self, partition: int, session_id: str) -> SessionState:
        """A session as far as the guard has decided."""
        waiting = self.waiting.get(session_id)
        if waiting and waiting.step:
            return waiting.step.cached.session
        offset = waiting.queue[0].offset if waiting else self._next_offsets[partition]
        try:
            return self._states.before(partition, session_id, offset).session
        except AlreadyPublished:
            return SessionState(session_id)

    def entry(self, partition: int, session_id: str, seq: int) -> Entry | None:
        return self._states.entry(partition, session_id, seq)

    def on_keys_loaded(self, partition: int) -> None:
        self._keys.loaded.add(partition)
        for session_id in self._keys.left_over(partition, self._progress[partition].start):
            self._keys.destroy(self.outbox, partition, session_id)

    def lacks_key(self, partition: int, envelope: Envelope) -> bool:
        """If so, read the keys topic to its end before `take`. The key may still be gone then."""
        body = envelope.body
        if not isinstance(body, Sealed) or self._keys.ring.get(body.session_id, body.key_id):
            return False
        if body.event_type == ANALYSIS:
            return body.session_id in self.waiting
        erasure = self._table.erasure_of(partition, body.session_id)
        return erasure is None or (
            erasure.offset >= self._next_offsets[partition]
            and self._keys.ring.get(body.session_id, erasure.key_id) is not None
        )

    def can_take(self, partition: int, envelope: Envelope) -> bool:
        """If not, flush the outbox and ask again: the partition must first be marked."""
        if envelope.engine > ENGINE:
            raise NewerEngine(f"{self._routes.topics.log} partition {partition}", envelope.engine)
        if partition in self._marking:
            return False
        if envelope.engine == ENGINE or self._table.marked_by(partition) == ENGINE:
            return True
        self._marking.add(partition)
        marker = OutgoingRecord(MARKER_KEY, encode_marker(ENGINE))
        self.outbox.put_first(self._routes.topics.ledger, partition, marker)
        self.outbox.afterwards(partial(self._on_marked, partition))
        return False

    def take(
        self, partition: int, offset: int, envelope: Envelope, policy: Policy, size_bytes: int = 0
    ) -> None:
        self._expect(partition, offset)
        body = envelope.body
        waiting = self.waiting.get(body.session_id)
        if isinstance(body, Sealed) and body.event_type == ANALYSIS:
            # Another engine may have asked another question under the same number.
            if waiting and envelope.engine == ENGINE:
                self._take_analysis(waiting, envelope, body)
        elif waiting:
            waiting.queue.append(self._envelopes.put(offset, envelope, size_bytes, policy))
        else:
            try:
                cached = self._states.before(partition, body.session_id, offset)
            except AlreadyPublished:
                if self._table.erasure_of(partition, body.session_id):
                    self._destroy_keys(partition, envelope)
                return
            work = self._work(cached, envelope, offset, policy)
            advanced = advance(work, None)
            if isinstance(advanced, Step):
                self._publish(cached, envelope, advanced)
                return
            progress = self._progress[partition]
            waiting = self.waiting[body.session_id] = WaitingSession(
                body.session_id, partition, progress
            )
            waiting.queue.append(self._envelopes.put(offset, envelope, size_bytes, policy))
            progress.open(offset)
            self._suspend(waiting, cached, work, advanced)

    def _expect(self, partition: int, offset: int) -> None:
        if offset != self._next_offsets[partition]:
            raise HandrailError(
                f"{self._routes.topics.log} partition {partition} went from offset "
                f"{self._next_offsets[partition] - 1} to {offset}: the log must never be "
                "compacted, deleted from or written in a transaction"
            )
        self._next_offsets[partition] = offset + 1

    def _work(
        self, cached: CachedSession, envelope: Envelope, offset: int, policy: Policy
    ) -> Asking[Step]:
        session, body = cached.session, envelope.body
        if isinstance(body, Sealed) and session.erasure is None:
            key = self._states.key(session.id, body.key_id)
            cached.key = cached.key or key
            envelope = unseal_envelope(envelope, key)
        if cached.table_is_ahead:
            return decide_again(self._states, cached, envelope, offset, policy)
        return begin_step(session, envelope, offset, policy)

    def _take_analysis(self, waiting: WaitingSession, envelope: Envelope, sealed: Sealed) -> None:
        match unseal_envelope(envelope, self._states.key(waiting.id, sealed.key_id)).body:
            case Answer(question=seq, reply=Analysed(analysis)):
                waiting.answers.setdefault(seq, analysis)
                self._resume(waiting)

    def _suspend(
        self,
        waiting: WaitingSession,
        cached: CachedSession,
        work: Asking[Step],
        request: AnalysisRequest,
    ) -> None:
        """A suspended step holds its session in memory, so only so many may ask at once."""
        if self._has_room(cached.size_bytes):
            self._suspended += 1
            self._suspended_bytes += cached.size_bytes
            waiting.step = SuspendedStep(cached, work, request, self._ask_analyser(request))
        else:
            # The step may have changed the session, and will be begun again.
            self._states.forget(waiting.id)
            self._deferred[waiting] = cached.size_bytes

    def _has_room(self, size_bytes: int) -> bool:
        if self._suspended >= SUSPENDED_STEPS:
            return False
        room = self._states.capacity_bytes // 2 - self._suspended_bytes
        return not self._suspended or size_bytes <= max(room, _SMALL_SESSION_BYTES)

    def _resume(self, waiting: WaitingSession) -> None:
        step = waiting.step
        if step is None or step.request.seq not in waiting.answers:
            return
        step.cancel()
        waiting.step = None
        self._suspended -= 1
        self._suspended_bytes -= step.cached.size_bytes
        self._run(waiting, step)
        while self._deferred:
            deferred, size_bytes = next(iter(self._deferred.items()))
            if not self._has_room(size_bytes):
                break
            del self._deferred[deferred]
            self._run(deferred, None)

    def _run(self, waiting: WaitingSession, step: SuspendedStep | None) -> None:
        """Decide the session's queue, up to a question that the log has yet to answer."""
        queue, progress, first = waiting.queue, waiting.progress, waiting.queue[0].offset
        while queue:
            queued = queue[0]
            envelope = self._envelopes.get(queued)
            advanced: AnalysisRequest | Step
            if step:
                cached, work, advanced, step = step.cached, step.work, step.request, None
            else:
                cached = self._states.before(waiting.partition, waiting.id, queued.offset)
                work = self._work(cached, envelope, queued.offset, queued.policy)
                advanced = advance(work, None)
            while isinstance(advanced, AnalysisRequest) and advanced.seq in waiting.answers:
                advanced = advance(work, waiting.answers[advanced.seq])
            if isinstance(advanced, AnalysisRequest):
                progress.open(queued.offset)
                self._suspend(waiting, cached, work, advanced)
                break
            self._publish(cached, envelope, advanced)
            for entry in advanced.entries:
                waiting.answers.pop(entry.header.seq, None)
            self._envelopes.remove(queue.popleft())
        else:
            del self.waiting[waiting.id]
        self.outbox.afterwards(partial(progress.close, first))

    def _publish(self, cached: CachedSession, envelope: Envelope, step: Step) -> None:
        routes, outbox, partition = self._routes, self.outbox, cached.partition
        for entry in step.entries:
            header = entry.header
            # An earlier engine's entry came from the topic, where a repeat would now be void.
            if header.engine == ENGINE:
                self._store(cached, entry)
            cached.sealed_with(entry, None)
            routes.decision(outbox, entry)
            for question in questions_of(entry):
                routes.question(outbox, question)
            for listener in self.listeners:
                listener(entry)
        cached.count(step.entries)
        self._states.keep(cached)
        if step.repeated:
            routes.decision(outbox, step.repeated)
        if step.refused:
            routes.dead_letter(outbox, refused(self._opened(envelope), step.refused))
        if cached.session.erasure is not None:
            self._states.forget(cached.session.id)
            outbox.afterwards(partial(self._destroy_keys, partition, envelope))
        outbox.afterwards(partial(self._observe_latency, envelope.received_at))

    def _store(self, cached: CachedSession, entry: Entry) -> None:
        header, key, erasure = entry.header, cached.key, cached.session.erasure
        stored: Entry | StoredEntry = entry
        rows = []
        if entry.is_erasure:
            stored = StoredEntry(
                header, entry.hash, entry.salt, entry.content, key.id if key else b""
            )
            rows.append(erasure_row(stored))
        # What follows an erasure holds no content, and must be readable with no key.
        elif key and not entry.is_archival and not (erasure and erasure.header.seq < header.seq):
            stored = seal_entry(entry, key)
        row = ledger_key(header.session_id, header.seq), encode_entry(stored)
        self._table.write(cached.partition, (row, *rows))
        self.outbox.put_first(self._routes.topics.ledger, cached.partition, OutgoingRecord(*row))

    def _opened(self, envelope: Envelope) -> Envelope:
        body = envelope.body
        key = isinstance(body, Sealed) and self._keys.ring.get(body.session_id, body.key_id)
        return unseal_envelope(envelope, key) if key else envelope

    def _destroy_keys(self, partition: int, envelope: Envelope) -> None:
        body = envelope.body
        own = [body.key_id] if isinstance(body, Sealed) else []
        self._keys.destroy(self.outbox, partition, body.session_id, *own)
        self.wake()

    def _observe_latency(self, received_at: int) -> None:
        metrics.DECISION_SECONDS.observe(max(0, self._routes.clock() - received_at) / 1000)

    async def _on_entries_written(self, written: Written) -> None:
        """Before any decision is sent. Whatever else was written meanwhile is read, as it may be
        a newer engine's marker, which makes these entries void."""
        partition, end = written.partition, written.first_offset + written.records
        held = self._table.entries_held(partition)
        if written.first_offset == held and partition not in self._marking:
            self._table.set_entries_held(partition, end)
        elif end > held:
            await self._catch_up(partition, end)

    def _on_marked(self, partition: int) -> None:
        # The earlier engine may have added entries since these sessions were rebuilt.
        self._states.forget_partition(partition)
        self._marking.discard(partition)
