"""The sessions whose step waits for an analyser, with the envelopes that have come for them since.

The answer arrives on the log behind those envelopes, so the guard must read on to find it, however
many there are. Past a limit they wait on disk. None of this needs to last: the log's offset is not
committed past a waiting envelope, so after a crash they are all read again.
"""

import os
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from handrail.core.analysis import Analysis, AnalysisRequest
from handrail.core.envelopes import Envelope
from handrail.core.fold import Asking, Step
from handrail.core.policy import Policy
from handrail.ledger.codecs import decode_envelope, encode_envelope
from handrail.runtime.session_cache import CachedSession
from handrail.runtime.worker.outbox import Progress

IN_MEMORY_BYTES = 32 << 20
_ENVELOPE_OVERHEAD_BYTES = 1_000


@dataclass(slots=True)
class QueuedEnvelope:
    offset: int
    policy: Policy
    size_bytes: int
    envelope: Envelope | None
    position: int = 0
    """Where it lies in the file, if `envelope` is None."""


@dataclass(slots=True)
class SuspendedStep:
    cached: CachedSession
    work: Asking[Step]
    request: AnalysisRequest
    cancel: Callable[[], object]


@dataclass(eq=False, slots=True)
class WaitingSession:
    id: str
    partition: int
    progress: Progress
    queue: deque[QueuedEnvelope] = field(default_factory=deque)
    """The first is the one being decided."""
    answers: dict[int, Analysis] = field(default_factory=dict)
    """The first answer on the log to each question."""
    step: SuspendedStep | None = None
    """None while the session waits its turn to ask, and so holds no state in memory."""


class EnvelopeStore:
    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._file: IO[bytes] | None = None
        self._file_bytes = 0
        self._on_disk = 0
        self._in_memory_bytes = 0

    def put(
        self, offset: int, envelope: Envelope, size_bytes: int, policy: Policy
    ) -> QueuedEnvelope:
        size_bytes += _ENVELOPE_OVERHEAD_BYTES
        if self._in_memory_bytes + size_bytes <= IN_MEMORY_BYTES:
            self._in_memory_bytes += size_bytes
            return QueuedEnvelope(offset, policy, size_bytes, envelope)
        value = encode_envelope(envelope)
        self._file = self._file or TemporaryFile(dir=self._folder)  # noqa: SIM115
        self._file.seek(self._file_bytes)
        self._file.write(value)
        self._file.flush()
        self._file_bytes += len(value)
        self._on_disk += 1
        return QueuedEnvelope(offset, policy, len(value), None, self._file_bytes - len(value))

    def get(self, queued: QueuedEnvelope) -> Envelope:
        if queued.envelope is not None:
            return queued.envelope
        assert self._file is not None
        return decode_envelope(os.pread(self._file.fileno(), queued.size_bytes, queued.position))

    def remove(self, queued: QueuedEnvelope) -> None:
        if queued.envelope is not None:
            self._in_memory_bytes -= queued.size_bytes
            return
        self._on_disk -= 1
        if self._file and not self._on_disk:
            self._file.close()
            self._file, self._file_bytes = None, 0
