import shutil
import subprocess
import sys

import pytest

from handrail.audit import signed_notes, verify
from handrail.audit.signing import Signer
from handrail.client.reviewer import Reviewer
from handrail.errors import HandrailError
from handrail.ledger.codecs import entry_line
from tests.audit.ledgers import PUBLIC_KEY, SIGNER, handrail, plain_story, rewritten, save, sign
from tests.core.story import KEYS


@pytest.fixture
def key(tmp_path):
    Reviewer(SIGNER).save(tmp_path / "signer.key")
    return tmp_path / "signer.key"


def checked(source, folder, **options):
    return verify(source, public_key=PUBLIC_KEY, checkpoints=folder, **options)


def test_the_command_signs_what_verify_then_accepts(tmp_path, ledger, key):
    folder = tmp_path / "new" / "folder"
    signed = handrail("checkpoint", ledger, "--key", key, "--checkpoints", folder)
    assert (signed.exit_code, signed.stdout) == (0, (folder / "checkpoint").read_text())
    done = handrail("verify", ledger, "--public-key", PUBLIC_KEY, "--checkpoints", folder)
    assert (done.exit_code, "Your key signed 20 entries" in done.stdout) == (0, True)
    again = handrail("checkpoint", ledger, "--key", key, "--checkpoints", folder)
    assert (again.stdout, "Nothing is new" in again.stderr) == (signed.stdout, True)


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda refund: refund[:-1], "its tail has been cut"),
        (lambda refund: [], "the session has been deleted"),
        (lambda refund: rewritten(refund, 2, {"output": "$1,842.00"}), "rewritten after"),
    ],
    ids=["cut", "deleted", "rewritten"],
)
def test_only_a_checkpoint_shows_it_and_the_signer_will_not_go_on(
    tmp_path, entries, refund, folder, key, spoil, problem
):
    others = [entry for entry in entries if entry not in refund]
    ledger = save(tmp_path / "spoiled.jsonl", [*others, *spoil(refund)])
    (fault,) = checked(ledger, folder).faults
    assert (verify(ledger).ok, fault.session_id, problem in fault.problem) == (True, "refund", True)
    note = (folder / "checkpoint").read_text()
    done = handrail("checkpoint", ledger, "--key", key, "--checkpoints", folder)
    assert (done.exit_code, done.stdout, (folder / "checkpoint").read_text()) == (1, "", note)


def test_a_forgers_own_checkpoint_does_not_pass(tmp_path, refund):
    forged = rewritten(refund, 2, {"output": "$1,842.00"})
    result = checked(forged, sign(forged, tmp_path, KEYS["ops"]))
    assert (result.signed, "not signed by this key" in result.faults[0].problem) == (0, True)


def test_entries_after_the_checkpoint_are_reported_as_unsigned(tmp_path, refund):
    result = checked(refund, sign(refund[:10], tmp_path))
    assert (result.ok, result.signed) == (True, 10)
    assert "newer than the checkpoint (4)" in result.unchecked[0]


def test_a_checkpoint_of_other_sessions_vouches_for_nothing(entries, tmp_path, refund):
    assert not checked(entries, sign(refund, tmp_path), session_id="plain").ok


def test_a_kept_checkpoint_shows_a_tree_that_was_rolled_back_or_forked(tmp_path, refund):
    folder = sign(refund[:5], tmp_path / "a")
    rolled_back = shutil.copytree(folder, tmp_path / "b")
    kept = shutil.copy(sign(refund[:10], folder) / "checkpoint", tmp_path / "kept")
    assert checked(refund, sign(refund, folder), since=kept).unchecked == ()
    assert "does not extend" in checked(refund, rolled_back, since=kept).faults[0].problem
    forked = sign(refund, sign(refund[:9], rolled_back))
    assert "does not extend" in checked(refund, forked, since=kept).faults[0].problem


def test_a_checkpoint_that_went_through_an_editor_is_still_good(tmp_path, folder, entries):
    pasted = (folder / "checkpoint").read_text().replace("\n", " \r\n")
    (tmp_path / "kept").write_text(f"\n{pasted}\n", "utf-8-sig")
    assert checked(entries, folder, since=tmp_path / "kept").ok


def test_a_witness_may_add_its_signature(folder, entries):
    note = (folder / "checkpoint").read_text()
    witnessed = signed_notes.sign(signed_notes.read_checkpoint(note, None), KEYS["ops"]).rpartition(
        "\n\n"
    )[2]
    (folder / "checkpoint").write_text(note + witnessed)
    assert checked(entries, folder).signed == len(entries)


def test_a_signer_that_died_between_its_two_writes_goes_on(folder, entries):
    with (folder / "leaves.jsonl").open("a") as leaves:
        leaves.write('{"format":1,"ha')
    assert checked(entries, folder).ok
    grown = [*entries, *plain_story("later").entries]
    assert checked(grown, sign(grown, folder)).signed == len(grown)


def test_a_folder_has_one_signer_one_key_and_one_origin(folder, entries):
    with Signer(entries, SIGNER, folder), pytest.raises(HandrailError, match="another signer"):
        sign(entries, folder)
    with pytest.raises(HandrailError, match="not signed by this key"):
        sign(entries, folder, KEYS["ops"])
    with pytest.raises(HandrailError, match="holds the checkpoints of"):
        Signer(entries, SIGNER, folder, "other").__enter__()
    (folder / "checkpoint").unlink()
    with pytest.raises(HandrailError, match="restore it"):
        sign(entries, folder)


def test_every_keeps_signing_until_it_is_stopped(tmp_path, refund, key):
    ledger, folder = save(tmp_path / "ledger.jsonl", refund[:5]), tmp_path / "checkpoints"
    arguments = ["checkpoint", ledger, "--key", key, "--checkpoints", folder, "--every", "0.1"]
    with subprocess.Popen(
        [sys.executable, "-m", "handrail", *arguments], stdout=subprocess.PIPE, text=True
    ) as signer:
        try:
            first = [signer.stdout.readline() for _ in range(5)]
            with ledger.open("ab") as file:
                file.write(entry_line(refund[5]))
            second = [signer.stdout.readline() for _ in range(5)]
        finally:
            signer.terminate()
    assert (first[1], second[1], signer.returncode) == ("1\n", "2\n", 0)
    assert checked(ledger, folder).signed == 6
