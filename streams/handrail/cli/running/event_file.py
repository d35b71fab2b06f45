"""A file of events, read in a thread so that a quiet pipe holds nothing up.

JSON Lines is read as it comes, and a bad line costs only itself. A file that opens as an array, or
as an indented object, is read whole: a mistake in it hides where its later events begin.
"""

import json
import re
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from io import TextIOWrapper
from pathlib import Path
from queue import Empty, Queue
from typing import TextIO

from handrail.client.reviewer import WIDEST_LIMITS
from handrail.core.admission import Unreadable
from handrail.core.decisions import Decision
from handrail.core.events import Event, Invalid
from handrail.errors import HandrailError
from handrail.kafka.topics import MESSAGE_BYTES
from handrail.ledger.intake import read_event

# Room for the key and Kafka's own framing.
LINE_BYTES = MESSAGE_BYTES - 4096
DOCUMENT_CHARACTERS = 64 * 2**20
_UTF16_MARKS = ("\udcff\udcfe", "\udcfe\udcff")
_OPENS_A_DOCUMENT = re.compile(r"\s*+(?:\[\s*+(?:[{\]]|$)|{\s*+$)")
_STRING_OR_BRACKET = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?|[\[\]{}]', re.DOTALL)
_BETWEEN_EVENTS = re.compile(r"[\s,]*+")


@dataclass(eq=False)
class EventLine:
    number: int
    """The line on which the event begins."""
    value: bytes
    event: Event | Invalid | None
    decision: Decision | None = None
    dead_letter: str | None = None
    """Why the line gets no decision."""

    @property
    def done(self) -> bool:
        return self.dead_letter is not None or (self.decision is not None and self.decision.final)


class EventFile:
    def __init__(self, path: Path) -> None:
        self.name = "stdin" if str(path) == "-" else str(path)
        self.ended = False
        self._queue: Queue[EventLine | Exception | None] = Queue(maxsize=64)
        try:
            file = _open(path)
        except OSError as error:
            raise HandrailError(f"{self.name}: {error.strerror}") from None
        threading.Thread(target=self._read, args=[file], daemon=True).start()

    def next(self) -> EventLine | None:
        """The next event, if it has been read yet."""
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
            with file:
                for line in self._lines_of(file):
                    self._queue.put(line)
        except OSError as error:
            self._queue.put(HandrailError(f"{self.name}: {error.strerror}"))
        except Exception as error:
            self._queue.put(error)
        else:
            self._queue.put(None)

    def _lines_of(self, file: TextIO) -> Iterator[EventLine]:
        first = True
        for number, text in enumerate(iter(lambda: file.readline(LINE_BYTES + 1), ""), 1):
            if number == 1 and text.startswith(_UTF16_MARKS):
                raise HandrailError(f"{self.name} is UTF-16; save it as UTF-8")
            if first and _OPENS_A_DOCUMENT.match(text):
                document = "\n" * (number - 1) + text + file.read(DOCUMENT_CHARACTERS)
                yield from self._events_in(document)
                return
            if text.strip():
                first = False
                yield _event_line(number, text)
            while len(text) > LINE_BYTES and not text.endswith("\n"):
                text = file.readline(LINE_BYTES + 1)

    def _events_in(self, document: str) -> Iterator[EventLine]:
        if len(document) > DOCUMENT_CHARACTERS:
            raise HandrailError(
                f"{self.name} is over {DOCUMENT_CHARACTERS:,} characters; write a file this large "
                "as JSON Lines, one event a line"
            )
        try:
            # All of it is checked first, so that a broken file publishes nothing.
            for _ in _object_spans(document):
                pass
        except json.JSONDecodeError as error:
            raise HandrailError(f"{self.name} line {error.lineno}: {error.msg}") from None
        number, counted = 1, 0
        for start, end in _object_spans(document):
            number, counted = number + document.count("\n", counted, start), start
            yield _event_line(number, document[start:end])


def _event_line(number: int, text: str) -> EventLine:
    value = text.encode(errors="surrogateescape")
    try:
        if len(value) > LINE_BYTES:
            raise Unreadable(f"the line is over Kafka's limit of {LINE_BYTES:,} bytes")
        # The workers apply their policy's own limits.
        return EventLine(number, value.strip(), read_event(value.strip(), WIDEST_LIMITS))
    except Unreadable as error:
        return EventLine(number, b"", None, dead_letter=f"{error} [unreadable]")


def _object_spans(document: str) -> Iterator[tuple[int, int]]:
    """Where each event lies, alone or in an array. It is not parsed: its bytes go as they are."""
    place, in_array = 0, False
    while (place := _after_separators(document, place)) < len(document):
        if document[place] == "{":
            start, place = place, _end_of_object(document, place)
            yield start, place
        elif document[place] == ("]" if in_array else "["):
            place, in_array = place + 1, not in_array
        else:
            raise json.JSONDecodeError("an event must be a JSON object", document, place)
    if in_array:
        raise json.JSONDecodeError(
            "the array is not closed; is the file cut short?", document, place
        )


def _after_separators(document: str, place: int) -> int:
    separators = _BETWEEN_EVENTS.match(document, place)
    return separators.end() if separators else place


def _end_of_object(document: str, start: int) -> int:
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(document, start):
        depth += (token[0] in "[{") - (token[0] in "]}")
        if depth == 0:
            return token.end()
    raise json.JSONDecodeError("the event that begins here is not closed", document, start)


def _open(path: Path) -> TextIO:
    # Python cannot exit while a thread waits in sys.stdin itself, so this is a second reader.
    file = open(sys.stdin.fileno(), "rb", closefd=False) if str(path) == "-" else path.open("rb")  # noqa: SIM115
    return TextIOWrapper(file, encoding="utf-8-sig", errors="surrogateescape")
