"""Commands and workers that a test runs as a user would."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager

from handrail.runtime.embedded.process_reaper import ChildProcess, ProcessReaper
from tests.stack import PATIENCE_SECONDS

HANDRAIL = [sys.executable, "-m", "handrail"]


def handrail(*arguments, **options):
    command = [*HANDRAIL, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, encoding="utf-8", timeout=2 * PATIENCE_SECONDS, **options
    )


@contextmanager
def lone_worker(*arguments):
    """A worker with only these options, started and not waited for."""
    with ProcessReaper() as reaper:
        command = [*HANDRAIL, "worker", "--data-dir", str(reaper.folder / "data"), *arguments]
        worker = ChildProcess(reaper, "worker", command, is_ready=lambda log: '"ready"' in log)
        worker.start()
        yield worker


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)
    return result


def log_lines(worker):
    return [json.loads(line) for line in worker.log.split("\n")[:-1]]
