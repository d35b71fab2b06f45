"""What the commands write is private, replaces nothing that matters, and leaves nothing behind."""

import json
import os
import signal
import subprocess
import sys

import pytest

from handrail import Guard, Reviewer, audit
from handrail.audit.signing import Signer
from handrail.cli import ledger_options
from handrail.errors import HandrailError
from tests.audit.ledgers import SIGNER, handrail, save


def export(ledger, output):
    return handrail("export", ledger, "--session", "refund", "-o", output)


def mode(path):
    return path.stat().st_mode & 0o777


@pytest.mark.parametrize("name", ["export.json", "report.pdf"])
def test_an_export_is_private_even_in_place_of_one_that_was_not(ledger, name):
    output = ledger.with_name(name)
    assert (export(ledger, output).exit_code, mode(output)) == (0, 0o600)
    output.chmod(0o644)
    assert (export(ledger, output).exit_code, mode(output)) == (0, 0o600)
    assert {file.name for file in ledger.parent.iterdir()} == {ledger.name, name}


def sorted_members(data):
    return "\n".join(json.dumps(json.loads(line), sort_keys=True) for line in data.splitlines())


@pytest.mark.parametrize(
    "saved",
    [
        lambda data: data,
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data[20:],
        lambda data: sorted_members(data).encode(),
    ],
    ids=["as written", "Windows", "damaged", "sorted"],
)
@pytest.mark.parametrize("linked", [False, True])
def test_an_export_never_takes_another_ledgers_place(ledger, saved, linked):
    other = output = ledger.with_name("other.json")
    other.write_bytes(data := saved(ledger.read_bytes()))
    if linked:
        (output := ledger.with_name("link")).symlink_to(other)
    done = export(ledger, output)
    assert (done.exit_code, "holds a ledger" in done.stderr, other.read_bytes()) == (2, True, data)


def test_an_export_never_takes_the_place_of_a_key_a_checkpoint_or_a_guards_file(ledger, folder):
    key, empty = ledger.with_name("ops.key"), ledger.with_name("new.jsonl")
    Reviewer.generate().save(key)
    with Guard(ledger=empty):
        for output in (key, empty, folder / "checkpoint", folder / "leaves.jsonl"):
            before = output.read_bytes()
            assert (export(ledger, output).exit_code, output.read_bytes()) == (2, before)


def test_a_ledger_that_is_piped_in_is_not_overwritten_by_its_export(ledger):
    before = ledger.read_bytes()
    done = handrail("export", "-", "--session", "refund", "-o", ledger, input=before)
    assert (done.exit_code, ledger.read_bytes()) == (2, before)


def test_keygen_never_takes_a_ledgers_place(ledger):
    before = ledger.read_bytes()
    assert (handrail("keygen", ledger).exit_code, ledger.read_bytes()) == (2, before)


@pytest.mark.parametrize("name", ["checkpoint", "checkpoint.new", "leaves.jsonl"])
def test_a_signer_never_takes_a_ledgers_place(tmp_path, entries, name):
    folder, key = tmp_path / "checkpoints", tmp_path / "signer.key"
    Reviewer.generate().save(key)
    (tmp_path / "empty").touch()
    handrail("checkpoint", tmp_path / "empty", "--key", key, "--checkpoints", folder)
    before = save(folder / name, entries).read_bytes()
    handrail("checkpoint", folder / name, "--key", key, "--checkpoints", folder)
    assert (folder / name).read_bytes() == before


def test_a_signers_leaves_are_private(folder):
    assert mode(folder / "leaves.jsonl") == 0o600


def test_a_signer_stops_when_its_leaves_are_replaced(tmp_path, ledger):
    leaves = tmp_path / "checkpoints" / "leaves.jsonl"
    with Signer(ledger, SIGNER, leaves.parent) as signer:
        signer.sign(growing=True)
        (tmp_path / "copy").write_bytes(leaves.read_bytes())
        (tmp_path / "copy").replace(leaves)
        with pytest.raises(HandrailError, match="replaced"):
            signer.sign(growing=True)


def test_a_signer_checks_a_file_that_takes_the_ledgers_place(tmp_path, ledger, entries):
    with Signer(ledger, SIGNER, tmp_path / "checkpoints") as signer:
        signer.sign(growing=True)
        save(tmp_path / "copy", entries[:-1]).replace(ledger)
        assert signer.sign(growing=True) == 0
        assert "tail has been cut" in signer.faults.listed[0].problem


@pytest.mark.parametrize("command", [["verify"], ["replay"], ["sessions"], ["export"]])
def test_each_command_reads_a_pipe_up_to_the_limit(tmp_path, refund, command, monkeypatch):
    data = save(tmp_path / "ledger.jsonl", refund).read_bytes()
    monkeypatch.setattr(ledger_options, "PIPE_BYTES", len(data))
    assert handrail(*command, "-", input=data).exit_code == 0
    done = handrail(*command, "-", input=data + b"\n")
    assert (done.exit_code, "save it to a file" in done.stderr) == (2, True)


def test_a_pipe_of_zeros_is_refused_at_its_start():
    done = handrail("verify", "-", input=bytes(2 << 20))
    assert (done.exit_code, "neither a ledger nor an export" in done.stderr) == (2, True)


def test_python_callers_are_told_that_a_pipe_cannot_be_verified(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(HandrailError, match="a pipe or a device"):
        audit.verify(tmp_path / "pipe")


def test_a_command_that_is_ended_leaves_no_copy_of_its_pipe(tmp_path, ledger):
    (scratch := tmp_path / "scratch").mkdir()
    command = [sys.executable, "-m", "handrail", "verify", "-"]
    environment = os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, env=environment) as verifying:
        # More than a pipe holds, so the command is copying by the time that this returns.
        verifying.stdin.write(ledger.read_bytes() * 60)
        verifying.terminate()
    assert (verifying.returncode, list(scratch.iterdir())) == (-signal.SIGTERM, [])
