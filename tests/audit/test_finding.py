"""Filters, and the exports that take them."""

import csv
import json
from datetime import UTC, date, datetime
from io import StringIO

import pytest

from handrail import audit
from handrail.audit import Filter
from handrail.errors import HandrailError
from tests.audit.ledgers import POLICY, handrail, interleaved, plain_story, refund_story, save
from tests.core.story import Story


def found(source, **conditions):
    return [each.session_id for each in audit.sessions(source, Filter(**conditions))]


def table(*arguments):
    done = handrail("export", "--format", "csv", *arguments)
    assert done.exit_code == 0, done.output
    return list(csv.DictReader(StringIO(done.stdout_bytes.decode("utf-8-sig"), newline="")))


def erased_story(session_id="gone"):
    story = refund_story(session_id)
    story.send("erase", id="erasure", token=story.token("erase"))
    assert story.entries[-1].is_erasure
    return story


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ({}, ["judged", "plain", "refund"]),
        ({"tool": "orders.get"}, ["plain", "refund"]),
        ({"tool": "orders"}, []),
        ({"verdict": "freeze"}, ["refund"]),
        ({"tool": "refund", "verdict": "block"}, ["refund"]),
        ({"tool": "orders.get", "verdict": "block"}, []),
        ({"reviewer": "ops", "type": "approval"}, ["refund"]),
        ({"agent": "nobody"}, []),
        ({"text": "for  ZOE\u0308", "tool": "refund"}, ["refund"]),
        ({"text": "plai"}, ["plain"]),
        ({"text": "approve_when = "}, []),
    ],
)
def test_one_entry_must_meet_the_filters_and_the_text_may_be_in_any(ledger, conditions, expected):
    assert found(ledger, **conditions) == expected
    flags = [part for name, value in conditions.items() for part in (f"--{name}", value)]
    lines = handrail("sessions", ledger, "--json", *flags).stdout.splitlines()
    assert [json.loads(line)["session_id"] for line in lines] == expected


def test_after_includes_its_moment_and_before_does_not(entries):
    first, last = (
        datetime.fromtimestamp(pick(entry.header.time for entry in entries) / 1000, UTC)
        for pick in (min, max)
    )
    assert found(entries, after=last) == ["refund"]
    assert found(entries, before=first) == []


def test_each_way_to_write_a_time_gives_the_same_moment():
    ways = ["2026-07-01", " 2026-07-01T02:00+02:00", "2026-07-01 00:00:00 UTC", date(2026, 7, 1)]
    assert {Filter(after=way).after_ms for way in ways} == {1_782_864_000_000}
    assert abs(Filter(after="2w").after_ms - Filter(after="14d").after_ms) < 60_000


@pytest.mark.parametrize(
    "conditions",
    [
        {"after": "01/07/2026"},
        {"after": "2026-07-02", "before": "2026-07-01"},
        {"verdict": "denied"},
        {"type": "approve"},
        {"text": " "},
        {"agent": ""},
        {"tool": "\udc80"},
    ],
)
def test_a_filter_that_could_only_mislead_is_refused(conditions):
    with pytest.raises(HandrailError):
        Filter(**conditions)


def test_text_is_found_behind_the_escapes_of_a_tools_json():
    story = plain_story()
    story.result(story["c"], json.dumps({"name": 'Zoë "😀" Ó'}))
    assert found(story.entries, text='zoë "😀" ó') == ["plain"]


def test_an_erased_session_is_not_found_by_what_it_held_even_while_that_lingers(tmp_path):
    ledger = save(tmp_path / "ledger.jsonl", erased_story().entries)
    assert found(ledger, text="Zoë") == found(ledger, tool="refund") == []
    assert found(ledger, type="erase", reviewer="ops") == found(ledger, text="gone") == ["gone"]
    assert "Zoë" not in str(table(ledger))
    assert table(ledger, "--text", "Zoë") == []
    assert [row["reviewers"] for row in table(ledger, "--type", "approval")] == ["ops"]


def test_the_approvals_come_as_rows(ledger):
    (row,) = table(ledger, "--type", "approval")
    wanted = {
        "session_id": "refund",
        "reviewers": "ops",
        "order": "approve",
        "order_tool": "refund",
    }
    assert wanted.items() <= row.items()
    assert "Zoë" in str(table(ledger))
    assert "Zoë" not in str(table(ledger, "--redact"))


@pytest.mark.parametrize(
    "text", ["=1+1", "+1", "-1", "@A1", "\t=1", " =1", "a;=1", "a\n=1", 'a;"=1', "\uff1d1", "\r=1"]
)
def test_no_cell_is_a_formula_whatever_the_spreadsheet_splits_at(tmp_path, text):
    story = Story(POLICY, "=cmd")
    story.source(text, id="-a")
    ledger = save(tmp_path / "ledger.jsonl", story.entries)
    assert table(ledger)[0]["text"].replace("'", "") == text
    written = handrail("export", ledger, "--format", "csv").stdout_bytes.decode("utf-8-sig")
    for delimiter in ",;\t":
        for row in csv.reader(StringIO(written, newline=""), delimiter=delimiter):
            assert not any(cell.lstrip().startswith(tuple("=+-@\uff1d")) for cell in row)


def test_a_long_text_is_cut_to_fit_a_cell_and_says_so(tmp_path):
    story = Story(POLICY, "long")
    story.source("😀" * 20_000)
    (row,) = table(save(tmp_path / "ledger.jsonl", story.entries))
    assert row["text"] == "😀" * 16_000 + " [cut]"


def test_the_sessions_that_match_are_exported_to_a_folder(tmp_path):
    stories = refund_story("../a"), refund_story("../A"), plain_story()
    ledger = save(tmp_path / "ledger.jsonl", interleaved(*stories))
    (folder := tmp_path / "out").mkdir()
    assert "several sessions" in handrail("export", ledger, "--tool", "refund").stderr
    assert handrail("export", ledger, "--tool", "refund", "-o", folder).exit_code == 0
    assert sorted(name for path in folder.iterdir() for name in found(path)) == ["../A", "../a"]
    assert all(audit.verify(path).ok for path in folder.iterdir())
    assert json.loads(handrail("export", ledger, "--text", "plain").stdout)["sessionId"] == "plain"
    assert handrail("export", ledger, "--tool", "absent").exit_code == 2
    assert handrail("export", ledger, "-o", folder / "all.csv").exit_code == 0
    assert (folder / "all.csv").stat().st_mode & 0o777 == 0o600
