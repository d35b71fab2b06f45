"""One analyser process. It answers jobs in order, and ends when its worker closes the pipe."""

import gc
import os
import resource
import signal
import sys
from contextlib import suppress

import psutil

from handrail.analysis.analyser import VERSION, SessionIndex
from handrail.answerers.analysers.protocol import (
    LENGTH_BYTES,
    AnalyserLimits,
    Job,
    JobReport,
    decode_job,
    encode_report,
)
from handrail.core.analysis import Analysis

_MEASURE_EVERY_BYTES = 1 << 20
# Indexes are many objects, and to walk them all would delay small sessions. What the collector
# misses is freed when the process has grown and is replaced.
_COLLECTOR_THRESHOLDS = (20_000, 10, 100)


def serve(limits: AnalyserLimits) -> None:
    # A terminal or a supervisor may signal the whole group, and that must not block an event.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    # macOS refuses this limit, and a lower one may be in force already.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_DATA, (limits.memory_bytes, limits.memory_bytes))
    jobs, reports = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    gc.freeze()
    gc.set_threshold(*_COLLECTOR_THRESHOLDS)
    indexes, report = _Indexes(limits), JobReport(None)
    while True:
        reports.write(encode_report(report))
        reports.flush()
        if report.last or not (length := jobs.read(LENGTH_BYTES)):
            os._exit(0)
        # The kernel ends the process at this limit, even inside a regular expression.
        signal.setitimer(signal.ITIMER_PROF, limits.cpu_seconds)
        size_bytes = int.from_bytes(length)
        if len(frame := jobs.read(size_bytes)) < size_bytes:
            os._exit(0)
        report = indexes.answer(frame)
        del frame


class _Indexes:
    def __init__(self, limits: AnalyserLimits) -> None:
        self._memory_bytes = limits.memory_bytes
        self._indexes: dict[str, SessionIndex] = {}
        self._first_session: str | None = None
        self._has_served_others = False
        self._unmeasured_bytes = 0

    def answer(self, frame: bytes) -> JobReport:
        try:
            analysis = self._analyse(decode_job(frame))
        except MemoryError:
            self._indexes.clear()
        else:
            # After a fault, an index may be half built.
            return JobReport(analysis, analysis.failure is not None or self._has_grown(len(frame)))
        if self._has_served_others:
            return JobReport(None, last=True)
        failure = f"it took over {self._memory_bytes >> 20} MB to read (--analyser-megabytes)"
        return JobReport(Analysis(VERSION, failure=failure), last=True)

    def _analyse(self, job: Job) -> Analysis:
        self._first_session = self._first_session or job.session_id
        self._has_served_others |= job.session_id != self._first_session
        for session_id in job.forget:
            self._indexes.pop(session_id, None)
        if not job.known:
            self._indexes[job.session_id] = SessionIndex()
        index = self._indexes[job.session_id]
        index.extend(job.documents)
        return index.answer(job.check)

    def _has_grown(self, job_bytes: int) -> bool:
        """Whether earlier sessions hold half of the memory. Only an exit is sure to return it."""
        self._unmeasured_bytes += job_bytes
        if self._unmeasured_bytes < _MEASURE_EVERY_BYTES or not self._has_served_others:
            return False
        self._unmeasured_bytes = 0
        return psutil.Process().memory_info().rss > self._memory_bytes // 2
