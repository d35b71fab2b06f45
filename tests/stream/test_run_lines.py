"""`handrail run` reads a file as people save it."""

import json
import time

import pytest

from handrail.cli.running.event_file import LINE_BYTES, EventFile
from handrail.errors import HandrailError
from tests.stream.events import source

EVENTS = [source("s", "a", 'The café\u2028opens: "}]\\'), source("s", "b")]
CLEAN = "".join(json.dumps(event, ensure_ascii=False) + "\n" for event in EVENTS)


@pytest.fixture
def read(tmp_path):
    def read(data):
        (path := tmp_path / "events.jsonl").write_bytes(data)
        lines, found = EventFile(path), []
        while not lines.ended:
            found += filter(None, [lines.next()])
            time.sleep(0.001)
        return found

    return read


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", " \n\n\t"),
        CLEAN.rstrip(),
        json.dumps(EVENTS),
        "\ufeff\n" + json.dumps(EVENTS, indent=2).replace("\n", "\r\n"),
        "\n".join(json.dumps(event, indent=2) for event in EVENTS),
    ],
    ids=[
        *("byte order mark", "CRLF", "CR", "blank lines", "no last newline"),
        *("an array", "an indented array", "indented objects"),
    ],
)
def test_a_file_gives_the_same_events_however_it_was_saved(read, text):
    assert [line.event.text for line in read(text.encode())] == [e["text"] for e in EVENTS]


def test_utf_16_is_refused_by_name(read):
    with pytest.raises(HandrailError, match="is UTF-16; save it as UTF-8"):
        read(CLEAN.encode("utf-16"))


def test_a_line_in_another_encoding_is_reported_and_not_misread(read):
    first, second = read(CLEAN.encode("latin-1", errors="ignore"))
    assert "UTF-8" in first.dead_letter and second.event.id == "b"


def test_an_event_in_an_array_is_known_by_the_line_that_it_begins_on(read):
    lines = read(f"[\n{json.dumps(EVENTS[0])},\n\n{{oops}}\n]".encode())
    assert [line.number for line in lines] == [2, 4] and "not JSON" in lines[1].dead_letter


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json.dumps(EVENTS)[:-1], "line 1: the array is not closed"),
        (json.dumps(EVENTS, indent=1)[:-9], r"line \d+: the event that begins here is not closed"),
        (json.dumps([*EVENTS, 3]), "must be a JSON object"),
    ],
)
def test_a_broken_array_is_refused_whole(read, text, cause):
    with pytest.raises(HandrailError, match=cause):
        read(text.encode())


def test_a_line_too_long_for_kafka_costs_only_itself(read):
    lines = read(b"x" * (2 * LINE_BYTES) + b"\n" + CLEAN.encode())
    assert "over Kafka's limit" in lines[0].dead_letter
    assert [(line.number, line.event.id) for line in lines[1:]] == [(2, "a"), (3, "b")]
