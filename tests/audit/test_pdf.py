import json
import re
import sys
from io import BytesIO

import pytest
from msgspec.structs import replace
from pypdf import PdfReader

from handrail.audit import export_pdf, history, verify
from handrail.audit.pdf import fonts
from handrail.audit.pdf.page_writer import BOTTOM, PageWriter
from handrail.core.envelopes import Granted, OverBudget
from tests.audit.ledgers import PUBLIC_KEY, handrail, plain_story
from tests.core.story import Story

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def report(entries, *event, **options):
    past = history(entries, entries[0].header.session_id)
    return PdfReader(BytesIO(export_pdf(past, *event, **options)))


def text_of(pdf):
    pages = (page.extract_text() for page in pdf.pages)
    return " ".join(
        " ".join(page.rpartition("Handrail audit report:")[0] for page in pages).split()
    )


def test_a_report_has_what_an_officer_files_and_the_record_to_check_it_by(tmp_path, ledger, folder):
    signed = ["--checkpoints", folder, "--public-key", PUBLIC_KEY]
    done = handrail("export", ledger, "--session", "refund", "-o", tmp_path / "a.PDF", *signed)
    pdf = PdfReader(tmp_path / "a.PDF")
    assert (done.exit_code, done.stderr.splitlines()[0]) == (0, f"Wrote {tmp_path / 'a.PDF'}.")
    assert [item.title.split()[0] for item in pdf.outline] == [
        *("Summary", "Lineage", "Approvals", "Decisions", "Policy", "Verification")
    ]
    for words in (
        "a signed checkpoint covers them",
        "11: 8 allow, 1 block, 1 freeze, 1 reuse",
        "Please refund order A-1042 for Zoë.",
        'Claim $1,842.00 from "drift"',
        'Evidence $184.20 from "order", characters 30 to 36: The total of order A-1042 is $184.20.',
        "Used by pay: tool call refund",
    ):
        assert words in text_of(pdf)
    assert f"Page 1 of {len(pdf.pages)}" in pdf.pages[0].extract_text()
    (tmp_path / "export.json").write_bytes(*pdf.attachments["export.json"])
    assert verify(tmp_path / "export.json", public_key=PUBLIC_KEY).signed == 14


@pytest.mark.parametrize("space_mm", [38, 42, 46, 50])
def test_a_heading_is_never_left_at_the_foot_of_a_page_without_its_first_item(space_mm):
    writer = PageWriter()
    writer.y = BOTTOM - space_mm
    writer.heading("Decisions")
    page = writer.pdf.page
    writer.begin_item()
    assert writer.pdf.page == page


@pytest.mark.parametrize(
    ("event", "redact", "absent"), [(None, True, r"184\.2|Zo"), ("order", False, "1,842|Refunded")]
)
def test_neither_the_pages_nor_the_attachment_show_what_was_left_out(refund, event, redact, absent):
    pdf = report(refund, event, redact=redact)
    assert "orders.get" in text_of(pdf)
    assert not re.search(absent, text_of(pdf) + pdf.attachments["export.json"][0].decode())


def test_a_failure_is_on_the_first_page(refund):
    spoiled = replace(refund[3], content=refund[3].content | {"findings": "?"})
    pdf = report([*refund[:3], spoiled, *refund[4:]])
    assert "NOT VERIFIED" in pdf.pages[0].extract_text()
    assert 'entry 3: the content "findings"' in text_of(pdf)


def test_long_texts_and_two_hundred_entries_are_all_there():
    story, words = plain_story(), [f"word{number}" for number in range(3_000)]
    story.source(" ".join(words) + " " + "q" * 1_000)
    for number in range(200):
        story.call("orders.get", id=f"call-{number}", parents=["a"])
    text = text_of(report(story.entries))
    assert re.findall(r"word\d+", text) == words
    assert sum(map(len, re.findall(r"\bq+\b", text))) == 1_000
    assert re.findall(r"ALLOW call-(\d+)", text) == [str(number) for number in range(200)]


@pytest.mark.parametrize("installed", [fonts.FOLDERS, ()], ids=["fonts", "no fonts"])
def test_every_character_is_drawn_or_escaped(monkeypatch, caplog, installed):
    monkeypatch.setattr(fonts, "FOLDERS", installed)
    story, letters = Story(session_id="会话"), "é€Жω预한אبकก😀\U000f0001"
    story.source(f"{' '.join(letters)} \u202e\x1b {{nb}} **b** <i> (\\)", id="Ж" * 128)
    pdf = report(story.entries)
    text = text_of(pdf)
    for letter in letters:
        assert letter in text or letter.encode("unicode_escape").decode() in text
    assert "\\U000f0001 \\u202e\\x1b {nb} **b** <i> (\\)" in text
    assert "for which no font was installed" in text
    assert "missing" not in caplog.text
    assert json.loads(*pdf.attachments["export.json"])["chain"][0]["output"].startswith("é € Ж")


def test_without_the_extra_it_says_what_to_install(monkeypatch, ledger):
    for name in [name for name in sys.modules if name.startswith("handrail.audit.pdf")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "fpdf", None)
    done = handrail("export", ledger, "--session", "refund", "--format", "pdf")
    assert (done.exit_code, '".[pdf]"' in done.stderr) == (2, True)


def test_a_report_tells_an_unknown_outcome_from_an_error_and_shows_budgets():
    budget = '[budgets.daily]\ntools = ["pay"]\nsum = "amount"\nlimit = 100\nwindow_seconds = 60'
    story = Story(f'[tools.pay]\nside_effect = true\naccess = "allow"\n{budget}')
    story.source()
    story.source("Pay me.", trusted=False)
    paid = story.answer(story.call("pay", {"amount": 60.5}), Granted(1, story.now + 1_000))
    story.result(paid, "timed out", is_error=True, outcome_unknown=True)
    refused = story.answer(story.call("pay", {"amount": 60}), OverBudget("daily", "60.5"))
    text = text_of(report(story.entries))
    for words in ("source, untrusted", "tool result, outcome unknown", f"Rule {refused.rule}"):
        assert words in text
    assert re.findall(r"Charged [^,]*", text) == ["Charged 60.5 to daily"]
    assert "an error" not in text
