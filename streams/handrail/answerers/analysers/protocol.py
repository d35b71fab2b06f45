"""What passes between a worker and an analyser: frames on two pipes, one report for each job.

Jobs are pickled, since they hold decimals and integers of any size. Reports are not: they come from
a process that reads strangers' text.
"""

import pickle
from collections.abc import Sequence

from msgspec import Struct, msgpack

from handrail.core.analysis import Analysis, CheckGrounds, CheckHandoff
from handrail.core.documents import Document

LENGTH_BYTES = 4


class AnalyserLimits(Struct, frozen=True):
    cpu_seconds: float
    """For one event."""
    memory_bytes: int


class Job(Struct, frozen=True):
    session_id: str
    check: CheckHandoff | CheckGrounds
    known: int
    """How many of the session's documents the analyser has. With 0, it starts a new index."""
    documents: Sequence[Document]
    """Those that follow them."""
    forget: Sequence[str]
    """Sessions whose indexes are no longer wanted."""


class JobReport(Struct, frozen=True, array_like=True):
    analysis: Analysis | None
    """None in the report that says that the process is ready, or that it leaves a job undone."""
    last: bool = False
    """The process is ending, and its successor is to have the jobs that remain."""


decode_job = pickle.loads
decode_report = msgpack.Decoder(JobReport).decode


def encode_job(job: Job) -> bytes:
    return _framed(pickle.dumps(job, pickle.HIGHEST_PROTOCOL))


def encode_report(report: JobReport) -> bytes:
    return _framed(msgpack.encode(report))


def _framed(data: bytes) -> bytes:
    return len(data).to_bytes(LENGTH_BYTES) + data
