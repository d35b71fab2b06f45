"""An erased session in a ledger file, and what the audit commands make of it."""

import json
from io import BytesIO

import pytest
from pypdf import PdfReader

from handrail import Guard, Policy
from handrail.audit import export_json, export_pdf, history, verify
from handrail.audit.signing import Signer
from handrail.core.tokens import public_key_of
from handrail.ledger.codecs import entry_line
from handrail.ledger.stores import FileLedger, LedgerFileError, MemoryLedger
from tests.audit.ledgers import (
    PUBLIC_KEY,
    SIGNER,
    handrail,
    interleaved,
    plain_story,
    refund_story,
    rewritten,
    save,
    save_json,
    sign,
)
from tests.audit.test_formats import example
from tests.core.story import KEYS, Story

SECRETS = ("Zoë", "A-1042")


def erase(story):
    before = len(story.entries)
    story.send("erase", id="gone", token=story.token("erase"))
    return story.entries[before:]


@pytest.fixture
def story():
    return refund_story()


@pytest.fixture
def path(tmp_path, story):
    """A ledger of two sessions, signed before one of them was erased."""
    path = save(tmp_path / "ledger.jsonl", interleaved(story, plain_story()))
    sign(path, tmp_path / "checkpoints")
    ledger = FileLedger(path)
    ledger.append(erase(story))
    ledger.close()
    return path


def has_a_secret(data):
    return any(secret.encode() in data for secret in SECRETS)


def test_the_file_loses_the_content_and_still_verifies_against_its_checkpoint(path):
    folder = path.with_name("checkpoints")
    result = verify(path, public_key=PUBLIC_KEY, checkpoints=folder)
    assert (result.faults, result.erased, result.sessions) == ((), 1, 2)
    assert not has_a_secret(path.read_bytes()) and path.stat().st_mode & 0o777 == 0o600
    assert history(path, "plain").entries == tuple(plain_story().entries)
    assert {file.name for file in path.parent.iterdir()} == {"ledger.jsonl", "checkpoints"}
    assert example(path, PUBLIC_KEY, folder)[0] == 0
    assert "erased 1 session" in handrail("verify", path).stdout


@pytest.mark.parametrize("in_a_file", [False, True])
def test_a_ledger_goes_on_after_an_erasure(tmp_path, story, in_a_file):
    ledger, other = FileLedger(tmp_path / "l") if in_a_file else MemoryLedger(), plain_story()
    ledger.append(story.entries)
    ledger.append(other.entries[:1])
    ledger.append(erase(story))
    ledger.append(other.entries[1:])
    everything = list(ledger.between(0, len(ledger)))
    assert verify(everything).ok and ledger.of_session(other.session.id) == other.entries
    assert not has_a_secret(b"".join(map(entry_line, everything)))
    if in_a_file:
        with pytest.raises(LedgerFileError, match="in use"):
            FileLedger(tmp_path / "l")
    ledger.close()


def test_an_erasure_that_cannot_be_written_changes_nothing(tmp_path, story, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    path = save(tmp_path / "ledger.jsonl", story.entries)
    ledger, before, erasure = FileLedger(path), path.read_bytes(), erase(story)
    with monkeypatch.context() as patch, pytest.raises(LedgerFileError, match="No space"):
        patch.setattr("os.fsync", full_disk)
        ledger.append(erasure)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])
    ledger.append(erasure)
    ledger.close()
    assert verify(path).erased == 1


def test_opening_a_file_finishes_its_erasure_and_drops_a_crashs_draft(tmp_path, story):
    erase(story)
    path = save(tmp_path / "ledger.jsonl", story.entries)
    save(tmp_path / ".ledger.jsonl.erasing", story.entries[:2])
    assert not has_a_secret(export_json(history(path, "refund")))
    FileLedger(path).close()
    assert not has_a_secret(path.read_bytes()) and list(tmp_path.iterdir()) == [path]
    assert verify(path).ok


def test_a_guards_key_gives_no_result_and_no_second_run_even_after_a_restart(tmp_path):
    policy = Policy(f'[reviewers]\nops = "{public_key_of(KEYS["ops"])}"\n[tools.pay]')

    def pay(guard, session_id):
        session = guard.session(session_id)
        session.source("Pay Zoë.")
        return session.propose("clerk", "pay", idempotency_key="A-1042")

    with Guard(policy, ledger=tmp_path / "l") as guard:
        pay(guard, "s").run(lambda: "paid Zoë")
        signer = Story(session_id="s")
        signer.now = guard.entries()[-1].header.time
        order = {"type": "erase", "session_id": "s", "id": "e", "token": signer.token("erase")}
        assert guard.submit(order).verdict == "allow"
        assert not has_a_secret((tmp_path / "l").read_bytes())
        assert pay(guard, "t").decision.reason == "result_erased"
    with Guard(policy, ledger=tmp_path / "l") as guard:
        assert pay(guard, "u").decision.reason == "result_erased"


def stripped(entries, count):
    return [entry.without_content() for entry in entries[:count]] + list(entries[count:])


def test_content_that_is_gone_with_no_erasure_on_record_fails(tmp_path, story):
    path = save(tmp_path / "ledger.jsonl", stripped(story.entries, 2))
    (fault,) = verify(path).faults
    assert (fault.seq, "no erasure is on record" in fault.problem) == (0, True)
    assert example(path)[0] == 1
    with pytest.raises(LedgerFileError, match="line 1"):
        FileLedger(path)


@pytest.mark.parametrize(
    "claims",
    [{"by": "stranger"}, {"session_id": "other"}, {"deployment": "other"}, {"action": "freeze"}],
    ids=lambda claims: next(iter(claims)),
)
def test_an_erasure_with_another_token_excuses_nothing(tmp_path, story, claims):
    token = story.token(**{"action": "erase"} | claims)
    count = len(story.entries)
    erase(story)
    forged = stripped(rewritten(story.entries, count, content={"token": token}), count)
    path = save(tmp_path / "ledger.jsonl", forged)
    assert "the erasure is not valid" in verify(path).faults[0].problem
    assert example(path)[0] == 1
    with pytest.raises(LedgerFileError):
        FileLedger(path)


def test_an_erasure_excuses_neither_itself_nor_what_follows_it(story):
    erase(story)
    assert not verify(stripped(story.entries, len(story.entries))).ok
    story.source("Later.")
    assert not verify([*story.entries[:-1], story.entries[-1].without_content()]).ok


def test_an_erasure_under_a_new_policy_is_pointed_out(story):
    story.policy = Policy(story.policy.text + "\n")
    erase(story)
    assert "erased under another policy" in verify(story.entries).unchecked[-1]


@pytest.mark.parametrize("options", [{}, {"redact": True}, {"event_id": "pay"}])
def test_an_export_says_who_erased_the_session_and_verifies(path, story, options):
    data = export_json(history(path, "refund"), **options)
    export = json.loads(data)
    assert (export["format"], export["erased"]) == (2, {"by": "ops", "at": story.now})
    file = save_json(path.with_name("export.json"), [export])
    assert (verify(file).faults, example(file)[0]) == ((), 0)
    export["erased"]["by"] = "somebody"
    assert not verify(save_json(file, [export])).ok


def test_the_commands_and_the_report_say_who_erased_the_session(path):
    pdf = PdfReader(BytesIO(export_pdf(history(path, "refund"))))
    assert "By ops at 20" in pdf.pages[0].extract_text()
    assert "refund  (erased by ops at 20" in handrail("sessions", path).stdout
    shown = handrail("show", "refund", path)
    assert (shown.exit_code, "Erased by ops at 20" in shown.stdout) == (0, True)


def test_a_running_signer_goes_on_over_an_erasure(tmp_path, story):
    path, folder = save(tmp_path / "ledger.jsonl", story.entries), tmp_path / "checkpoints"
    ledger = FileLedger(path)
    with Signer(path, SIGNER, folder) as signer:
        signer.sign(growing=True)
        ledger.append(erase(story))
        assert (signer.sign(growing=True), signer.faults.listed) == (1, [])
    ledger.close()
    assert verify(path, public_key=PUBLIC_KEY, checkpoints=folder).signed == len(story.entries)
