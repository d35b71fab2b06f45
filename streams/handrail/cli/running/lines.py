"""A JSON Lines file of events, read in a thread so that a quiet pipe holds nothing up."""

import re
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from io import TextIOWrapper
from pathlib import Path
from queue import Empty, Queue
from typing import TextIO

from handrail.core.admission import Unreadable
from handrail.core.decisions import Decision
from handrail.core.events import Event, Invalid
from handrail.core.limits import Limits
from handrail.errors import HandrailError
from handrail.kafka.topics import MESSAGE_BYTES
from handrail.ledger.intake import read_event

# Room for the key and Kafka's own framing.
LINE_BYTES = MESSAGE_BYTES - 4096
_UTF16_MARKS = ("\udcff\udcfe", "\udcfe\udcff")
_NOT_JSON_LINES = re.compile(r"\s*+(?:\[|{\s*+$)")
_ONE_A_LINE = "; write each event on one line, and no array around them"


@dataclass(eq=False)
class Line:
    number: int
    value: bytes
    event: Event | Invalid | None
    decision: Decision | None = None
    dead_letter: str | None = None
    """Why the line gets no decision."""

    @property
    def done(self) -> bool:
        return self.dead_letter is not None or (self.decision is not None and self.decision.final)


class Lines:
    def __init__(self, path: Path, limits: Limits) -> None:
        self.name = "stdin" if str(path) == "-" else str(path)
        self.ended = False
        self._limits = limits
        self._queue: Queue[Line | Exception | None] = Queue(maxsize=64)
        try:
            file = _open(path)
        except OSError as error:
            raise HandrailError(f"{self.name}: {error.strerror}") from None
        threading.Thread(target=self._read, args=[file], daemon=True).start()

    def next(self) -> Line | None:
        """The next line, if it has been read yet."""
        try:
            item = self._queue.get_nowait()
        except Empty:
            return None
        if isinstance(item, Exception):
            raise item
        self.ended = item is None
        return item

    def _read(self, file: TextIO) -> None:
        try:
            for line in self._parse(file):
                self._queue.put(line)
        except OSError as error:
            self._queue.put(HandrailError(f"{self.name}: {error.strerror}"))
        except Exception as error:
            self._queue.put(error)
        else:
            file.close()
            self._queue.put(None)

    def _parse(self, file: TextIO) -> Iterator[Line]:
        for number, text in enumerate(iter(lambda: file.readline(LINE_BYTES + 1), ""), 1):
            if number == 1 and text.startswith(_UTF16_MARKS):
                raise HandrailError(f"{self.name} is UTF-16; save it as UTF-8")
            value = text.encode(errors="surrogateescape")
            try:
                if len(value) > LINE_BYTES:
                    while text and not text.endswith("\n"):
                        text = file.readline(LINE_BYTES)
                    raise Unreadable(f"the line is over Kafka's limit of {LINE_BYTES:,} bytes")
                if text.strip():
                    yield Line(number, value.strip(), read_event(value.strip(), self._limits))
            except Unreadable as error:
                hint = _ONE_A_LINE if _NOT_JSON_LINES.match(text) else ""
                yield Line(number, b"", None, dead_letter=f"{error}{hint} [unreadable]")


def _open(path: Path) -> TextIO:
    # Python cannot exit while a thread waits in sys.stdin itself, so this is a second reader.
    file = open(sys.stdin.fileno(), "rb", closefd=False) if str(path) == "-" else path.open("rb")  # noqa: SIM115
    return TextIOWrapper(file, encoding="utf-8-sig", errors="surrogateescape")
