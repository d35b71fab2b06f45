"""A bounded pool of analyser processes, on the worker's event loop.

- A session stays with one analyser, which keeps its index, so each document is sent once.
- The first analyser takes no large session. Small ones therefore never wait behind a large one.
- The other processes start when they are first needed.
- One that dies, or passes a limit, fails the job that it was on. The rest go to its successor.
"""

import asyncio
import logging
import signal
import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from cachetools import LRUCache

from handrail.analysis.analyser import VERSION
from handrail.answerers.analysers.protocol import (
    LENGTH_BYTES,
    AnalyserLimits,
    Job,
    JobReport,
    decode_report,
    encode_job,
)
from handrail.core.analysis import Analysis, AnalysisRequest, CheckHandoff
from handrail.errors import HandrailError

log = logging.getLogger("handrail.worker")

LARGE_SESSION_CHARACTERS = 100_000
_INDEXED_CHARACTERS = 4_000_000
_CHARACTERS_A_SESSION = 2_000
_JOBS_IN_THE_PIPE = 128
_BYTES_IN_THE_PIPE = 256 << 10
_BUSY_JOBS = 256
# A process that is stopped or swapped out uses no CPU time, so the wall clock has a limit too.
_PATIENCE = 4
_START_SECONDS = 60
_FAILED_STARTS = 5


@dataclass(eq=False, slots=True)
class Analysing:
    """One request, from its submission to its answer."""

    request: AnalysisRequest
    on_answer: Callable[[AnalysisRequest, Analysis], None]
    large: bool
    cancelled: bool = False

    def cancel(self) -> None:
        self.cancelled = True


@dataclass(frozen=True, slots=True)
class _Indexed:
    documents: int = 0
    characters: int = _CHARACTERS_A_SESSION

    def with_all_of(self, request: AnalysisRequest) -> "_Indexed":
        added = sum([len(each.text) for each in request.documents[self.documents :]])
        return _Indexed(len(request.documents), self.characters + added)


class _SentIndexes(LRUCache[str, _Indexed]):
    """What one process has been sent. It drops an index only when told to, so this is exact."""

    def __init__(self) -> None:
        super().__init__(_INDEXED_CHARACTERS, lambda it: min(it.characters, _INDEXED_CHARACTERS))
        self.evicted: list[str] = []

    def popitem(self) -> tuple[str, _Indexed]:
        item = super().popitem()
        self.evicted.append(item[0])
        return item


class AnalyserPool:
    def __init__(self, size: int, limits: AnalyserLimits) -> None:
        self._analysers = [_Analyser(limits, always_on=not number) for number in range(size)]

    async def run(self) -> None:
        """Serve until cancelled. Raises HandrailError if no process can be started."""
        tasks = [asyncio.create_task(analyser.run()) for analyser in self._analysers]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def submit(
        self, request: AnalysisRequest, on_answer: Callable[[AnalysisRequest, Analysis], None]
    ) -> Analysing:
        session_id, check = request.session_id, request.check
        home = next((each for each in self._analysers if session_id in each.indexes), None)
        indexed = home.indexes[session_id] if home else _Indexed()
        characters = indexed.with_all_of(request).characters
        characters += len(check.handoff.text) if isinstance(check, CheckHandoff) else 0
        analysing = Analysing(request, on_answer, characters > LARGE_SESSION_CHARACTERS)
        chosen = self._choose(home, analysing.large)
        if home and home is not chosen:
            home.forget(session_id)
        chosen.add(analysing)
        return analysing

    def _choose(self, home: "_Analyser | None", large: bool) -> "_Analyser":
        first, *others = self._analysers
        if large:
            fit = others or [first]
        else:
            fit = [first, *(each for each in others if not each.large_jobs)]
        if home in fit:
            return home
        if not large and first.jobs < _BUSY_JOBS:
            return first
        return min(fit, key=lambda each: (each.large_jobs, each.jobs))


class _Analyser:
    def __init__(self, limits: AnalyserLimits, *, always_on: bool) -> None:
        self._always_on = always_on
        self.indexes = _SentIndexes()
        self.large_jobs = 0
        self._limits = limits
        self._unsent: deque[Analysing] = deque()
        self._sent: deque[Analysing] = deque()
        self._wanted = asyncio.Event()
        self._pipe: asyncio.StreamWriter | None = None
        self._sending = False
        self._silent_seconds = 0
        self._gave_up = False

    @property
    def jobs(self) -> int:
        return len(self._unsent) + len(self._sent)

    def add(self, analysing: Analysing) -> None:
        self.large_jobs += analysing.large
        self._unsent.append(analysing)
        self._wanted.set()
        self._send_soon()

    def forget(self, session_id: str) -> None:
        del self.indexes[session_id]
        self.indexes.evicted.append(session_id)

    async def run(self) -> None:
        failed_starts = 0
        while failed_starts < _FAILED_STARTS:
            if not (self._unsent or self._always_on):
                self._wanted.clear()
                await self._wanted.wait()
            failed_starts = 0 if await self._run_one_process() else failed_starts + 1
        raise HandrailError("an analyser process cannot be started; see the lines above")

    async def _run_one_process(self) -> bool:
        """Whether it became ready."""
        limits = self._limits
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "handrail.answerers.analysers"),
            *(str(limits.cpu_seconds), str(limits.memory_bytes)),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
        )
        assert process.stdin is not None and process.stdout is not None
        self._silent_seconds, self._gave_up = 0, False
        watchdog = asyncio.create_task(self._watch(process))
        try:
            report = await self._read(process.stdout)
            if report is None:
                return False
            self._pipe = process.stdin
            while report and not report.last:
                self._send_soon()
                report = await self._read(process.stdout)
                if report and report.analysis:
                    self._answer(report.analysis)
            self._pipe = None
            # The pipe closes a moment before the status can be read, and killing would hide it.
            status = await process.wait()
            if report is None and self._sent:
                log.warning("an analyser failed", extra={"facts": {"status": status}})
                self._answer(Analysis(VERSION, failure=self._failure(status)))
            return True
        finally:
            watchdog.cancel()
            self._pipe, self.indexes = None, _SentIndexes()
            self._unsent.extendleft(reversed(self._sent))
            self._sent.clear()
            process.stdin.close()
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()

    async def _read(self, reports: asyncio.StreamReader) -> JobReport | None:
        try:
            length = await reports.readexactly(LENGTH_BYTES)
            frame = await reports.readexactly(int.from_bytes(length))
        except asyncio.IncompleteReadError:
            return None
        self._silent_seconds = 0
        return decode_report(frame)

    async def _watch(self, process: asyncio.subprocess.Process) -> None:
        """Seconds are counted, so a worker that was itself paused does not blame its analyser."""
        while self._silent_seconds <= (
            _PATIENCE * self._limits.cpu_seconds if self._pipe else _START_SECONDS
        ):
            await asyncio.sleep(1)
            self._silent_seconds += bool(self._sent) or self._pipe is None
        self._gave_up = True
        with suppress(ProcessLookupError):
            process.kill()

    def _failure(self, status: int) -> str:
        if self._gave_up or status == -signal.SIGPROF:
            return f"it took over {self._limits.cpu_seconds:g} s to read (--analyser-seconds)"
        return "its analyser died; send it again under a new ID"

    def _answer(self, analysis: Analysis) -> None:
        analysing = self._sent.popleft()
        self.large_jobs -= analysing.large
        if not analysing.cancelled:
            analysing.on_answer(analysing.request, analysis)

    def _send_soon(self) -> None:
        """After this turn of the loop, so that jobs share a write."""
        if self._unsent and not self._sending:
            self._sending = True
            asyncio.get_running_loop().call_soon(self._send)

    def _send(self) -> None:
        self._sending = False
        if self._pipe is None or self._pipe.is_closing():
            return
        frames, size_bytes = [], self._pipe.transport.get_write_buffer_size()
        while self._unsent and len(self._sent) < _JOBS_IN_THE_PIPE:
            if self._sent and size_bytes > _BYTES_IN_THE_PIPE:
                break
            analysing = self._unsent.popleft()
            if analysing.cancelled:
                self.large_jobs -= analysing.large
                continue
            frames.append(encode_job(self._job_for(analysing.request)))
            size_bytes += len(frames[-1])
            self._sent.append(analysing)
        if frames:
            self._pipe.write(b"".join(frames))

    def _job_for(self, request: AnalysisRequest) -> Job:
        indexed = self.indexes.get(request.session_id)
        # After a rebalance, a session may be decided again from an earlier place.
        if indexed is None or indexed.documents > len(request.documents):
            indexed = _Indexed()
        self.indexes[request.session_id] = indexed.with_all_of(request)
        forget = [each for each in self.indexes.evicted if each not in self.indexes]
        self.indexes.evicted.clear()
        documents = request.documents[indexed.documents :]
        return Job(request.session_id, request.check, indexed.documents, documents, forget)
