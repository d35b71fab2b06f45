"""The audit commands on an archive, and on the topics that it has left."""

import json
import os
import runpy
import time
from datetime import timedelta

import fsspec
import msgspec
import pytest

from handrail import Guard, audit
from handrail.ledger.archives import ArchiveStore
from handrail.ledger.master_keys import MasterKeys
from handrail.ledger.sealing import new_key, seal_entry
from tests.audit.ledgers import PUBLIC_KEY, handrail, plain_story, refund_story, rewritten, sign
from tests.stack import ROOT, needs_kafka
from tests.web.serving import OPS, POLICY, served, until


def stored(location, *sessions):
    store = ArchiveStore(location)
    store.create()
    for entries in sessions:
        store.store(entries)
    return store.location


@pytest.fixture(params=["folder", "url"])
def archive(request, tmp_path):
    url = f"memory://{tmp_path.name}/archive"
    yield stored(url if request.param == "url" else tmp_path / "a", refund_story().entries)
    fsspec.filesystem("memory").store.clear()


def test_every_audit_command_reads_an_archive(archive):
    for command in (["verify"], ["replay"], ["show", "refund"], ["sessions"], ["export"]):
        done = handrail(*command, archive)
        assert done.exit_code == 0, done.output
    assert "refund" in handrail("sessions", archive, "--text", "Zoë").stdout
    assert handrail("show", "absent", archive).exit_code == 2


def test_a_folder_that_is_no_archive_is_named(tmp_path):
    done = handrail("verify", tmp_path)
    assert (done.exit_code, "is not an archive" in done.stderr) == (2, True)


def test_a_checkpoint_holds_an_archives_sessions_to_their_leaves_and_no_others(tmp_path):
    entries = refund_story().entries
    folder = sign([*entries, *plain_story().entries], tmp_path / "checkpoints")
    signed = {"checkpoints": folder, "public_key": PUBLIC_KEY}
    result = audit.verify(stored(tmp_path / "whole", entries), **signed)
    assert (result.ok, result.signed) == (True, len(entries))
    assert any("not in this archive (1)" in each for each in result.unchecked)
    for name, spoiled in (
        ("cut", entries[:-1]),
        ("rewritten", rewritten(entries, 0, {"text": "x"})),
    ):
        (fault,) = audit.verify(stored(tmp_path / name, spoiled), **signed).faults
        assert name in fault.problem


def test_a_stranger_verifies_an_archive_and_opens_a_sealed_entry(tmp_path):
    stranger = runpy.run_path(str(ROOT / "examples" / "verify_ledger.py"))
    entries = refund_story().entries
    folder = sign([*entries, *plain_story().entries], tmp_path / "checkpoints")
    assert stranger["verify"](stored(tmp_path / "a", entries), PUBLIC_KEY, folder) == len(entries)
    with pytest.raises(ValueError, match="lacks the signed entry"):
        stranger["verify"](stored(tmp_path / "cut", entries[:-1]), PUBLIC_KEY, folder)
    key, master = new_key(os.urandom), os.urandom(32)
    sealed = seal_entry(entries[0], key)
    for masters in (MasterKeys(), MasterKeys([master])):
        plain = stranger["opened"](sealed.hash, sealed.ciphertext, masters.wrap(key.secret), master)
        assert msgspec.msgpack.decode(plain) == [entries[0].salt, entries[0].content]


@needs_kafka
@pytest.mark.stream
def test_checkpoints_the_index_and_the_console_go_on_after_a_trim(start_stack, tmp_path):
    stack, folder, to = start_stack(POLICY), tmp_path / "checkpoints", tmp_path / "archive"
    connection, signed = stack.connection, {"checkpoints": folder, "public_key": PUBLIC_KEY}
    with Guard(brokers=connection) as guard:
        for name in ("closed", "open"):
            guard.session(name).source(f"The {name} one is for Zoë.")
        guard.session("closed").close()
        sign(connection, folder)
        assert len(list(audit.sessions(connection))) == len(guard.entries("closed")) == 2
        time.sleep(0.1)
        assert audit.archive(connection, to, timedelta(0)).sessions == 1
        guard.session("open").source("More.")
        sign(connection, folder)
        result = audit.verify(connection, **signed)
        assert (result.ok, result.sessions, result.archived, result.signed) == (True, 1, 1, 2)
        assert str(to) in handrail("verify", *stack.options).stdout
        assert audit.verify(to, **signed).signed == 2
        for where in (None, audit.Filter(text="Zoë")):
            assert [(s.session_id, s.entries) for s in audit.sessions(connection, where)] == [
                ("open", 2)
            ]
        for name, count in (("open", 2), ("closed", 3)):
            shown = json.loads(handrail("show", name, *stack.options, "--json").stdout)
            assert (shown["verified"], shown["nodeCount"]) == (True, count)
        with served(brokers=connection) as server:
            assert "Zoë" in str(server.story("closed").view(3))
            guard.erase(OPS.erase("closed"))
            until(lambda: "Zoë" not in server.story("closed").read().text)
            assert server.story("closed").read().json()["damage"] is None
        assert audit.verify(to, **signed).erased == 1
