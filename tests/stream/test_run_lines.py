"""`handrail run` reads a file as people save it."""

import json
import time

import pytest

from handrail.cli.running.lines import LINE_BYTES, Lines
from handrail.core.limits import Limits
from handrail.errors import HandrailError
from tests.stream.events import source

EVENTS = [source("s", "a", "The café\u2028opens."), source("s", "b")]
CLEAN = "".join(json.dumps(event, ensure_ascii=False) + "\n" for event in EVENTS)


@pytest.fixture
def read(tmp_path):
    def read(data):
        (path := tmp_path / "events.jsonl").write_bytes(data)
        lines, found = Lines(path, Limits()), []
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
    ],
    ids=["byte order mark", "CRLF", "CR", "blank lines", "no last newline"],
)
def test_a_file_gives_the_same_events_however_it_was_saved(read, text):
    assert [line.event.text for line in read(text.encode())] == [e["text"] for e in EVENTS]


def test_utf_16_is_refused_by_name(read):
    with pytest.raises(HandrailError, match="is UTF-16; save it as UTF-8"):
        read(CLEAN.encode("utf-16"))


def test_a_line_in_another_encoding_is_reported_and_not_misread(read):
    first, second = read(CLEAN.encode("latin-1", errors="ignore"))
    assert "UTF-8" in first.dead_letter and second.event.id == "b"


@pytest.mark.parametrize("text", [json.dumps(EVENTS), json.dumps(EVENTS[0], indent=2)])
def test_json_that_is_not_json_lines_is_told_what_to_be(read, text):
    assert "each event on one line" in read(text.encode())[0].dead_letter


def test_a_line_too_long_for_kafka_costs_only_itself(read):
    lines = read(b"x" * (2 * LINE_BYTES) + b"\n" + CLEAN.encode())
    assert "over Kafka's limit" in lines[0].dead_letter
    assert [(line.number, line.event.id) for line in lines[1:]] == [(2, "a"), (3, "b")]
