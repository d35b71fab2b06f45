"""A file that has been edited gets a verdict from every command, and never a traceback."""

import json
from io import BytesIO

import pytest
from pypdf import PdfReader

from handrail.audit import export_json, history, verify
from tests.audit.ledgers import as_json, handrail, save_json

COMMANDS = [["verify"], ["replay"], ["export"], ["show", "refund", "--json"]]


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
@pytest.mark.parametrize(
    ("part", "name", "value"),
    [
        ("header", "time", 10**30),
        ("header", "seq", 99),
        ("header", "reason", []),
        ("content", "input", '{"a": "\\ud800"}'),
    ],
)
def test_a_damaged_ledger_fails(tmp_path, refund, command, part, name, value):
    lines = as_json(refund)
    lines[1][part][name] = value
    assert handrail(*command, save_json(tmp_path / "ledger.jsonl", lines)).exit_code == 1


def test_an_export_with_half_of_a_surrogate_pair_fails(tmp_path, refund):
    export = json.loads(export_json(history(refund, "refund")))
    export["entries"][0]["content"]["text"] = "\ud800"
    assert not verify(save_json(tmp_path / "export.json", [export])).ok


@pytest.mark.parametrize("option", [["--redact"], ["--event", "ask"]])
def test_a_partial_report_on_an_edited_export_quotes_no_content(tmp_path, refund, option):
    export = json.loads(export_json(history(refund, "refund")))
    export["chain"][2]["output"] = "Nothing was found."
    edited = save_json(tmp_path / "export.json", [export])
    done = handrail("export", edited, "--format", "pdf", *option)
    text = " ".join(page.extract_text() for page in PdfReader(BytesIO(done.stdout_bytes)).pages)
    assert done.exit_code == 1 and "NOT VERIFIED" in text
    assert "184.20" not in text
