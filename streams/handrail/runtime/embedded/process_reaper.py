"""ChildProcess processes and a scratch folder that cannot outlive this process, however it ends.

A `finally` block does not run after kill -9. So a small reaper process reads a pipe whose other
end only this process holds; when the pipe closes, it kills the children and deletes the folder.
The children join the reaper's process group, which also keeps the terminal's Ctrl-C from them.
"""

import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

from handrail.errors import HandrailError

_STOP_TIMEOUT_SECONDS = 60
_LOG_LINES_SHOWN = 12

# The fork leaves the group, so that it survives its own signal, and the reaper's end of `done`
# closes when the signal has landed.
_REAPER = """
import os, shutil, signal, sys, time
signal.signal(signal.SIGHUP, signal.SIG_IGN)
sys.stdin.buffer.read()
group = os.getpgrp()
done, held = os.pipe()
if os.fork():
    signal.pause()
os.close(held)
os.setsid()
os.killpg(group, signal.SIGKILL)
os.read(done, 1)
for attempt in range(50):
    shutil.rmtree(sys.argv[1], ignore_errors=True)
    if not os.path.exists(sys.argv[1]):
        break
    time.sleep(0.1)
"""


class ProcessReaper:
    folder: Path

    def __enter__(self) -> Self:
        self.folder = Path(tempfile.mkdtemp(prefix="handrail-"))
        self._children: list[subprocess.Popen[bytes]] = []
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _REAPER, self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        return self

    def __exit__(self, *_: object) -> None:
        # Its standard output closes once the folder has gone.
        self._process.communicate()
        for child in self._children:
            child.wait()

    def spawn(
        self, command: Sequence[str], log: Path, environment: Mapping[str, str] | None
    ) -> subprocess.Popen[bytes]:
        with log.open("ab") as output:
            child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment,
                process_group=self._process.pid,
            )
        self._children.append(child)
        return child


class ChildProcess:
    """One program under a reaper, which may be stopped and started again."""

    def __init__(
        self,
        reaper: ProcessReaper,
        name: str,
        command: Sequence[str],
        *,
        is_ready: Callable[[str], bool],
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self.name = name
        self.command = list(command)
        self._reaper = reaper
        self._is_ready = is_ready
        self._environment = environment
        self._log = reaper.folder / f"{name}.log"
        self._log.touch()
        self._log_start = 0
        self._wanted = False

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def running(self) -> bool:
        return self.status is None

    @property
    def status(self) -> int | None:
        """Its exit status, once it has ended."""
        return self._process.poll()

    @property
    def log(self) -> str:
        """What it has written since it was last started."""
        return self._log.read_bytes()[self._log_start :].decode(errors="replace")

    def start(self) -> None:
        self._log_start = self._log.stat().st_size
        self._process = self._reaper.spawn(self.command, self._log, self._environment)
        self._wanted = True

    def wait_ready(self, timeout_seconds: float = 180) -> None:
        deadline = time.monotonic() + timeout_seconds
        while not self._is_ready(self.log):
            self.check()
            if time.monotonic() > deadline:
                raise self._failure(f"was not ready after {timeout_seconds:g} s")
            time.sleep(0.02)

    def check(self) -> None:
        """Raise if it has ended without being told to."""
        if self._wanted and not self.running:
            raise self._failure(f"ended with status {self.status}")

    def stop(self) -> int:
        """Send SIGTERM, and return the exit status."""
        return self._end(signal.SIGTERM)

    def kill(self) -> None:
        self._end(signal.SIGKILL)

    def _end(self, how: signal.Signals) -> int:
        self._wanted = False
        self._process.send_signal(how)
        return self._process.wait(_STOP_TIMEOUT_SECONDS)

    def _failure(self, what: str) -> HandrailError:
        last_lines = "\n".join(self.log.splitlines()[-_LOG_LINES_SHOWN:])
        return HandrailError(f"the embedded {self.name} {what}:\n{last_lines}")
