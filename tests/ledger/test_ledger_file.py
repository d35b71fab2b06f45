import os

import pytest

from handrail import Guard, Policy, Reviewer, audit
from handrail.client import Scope
from handrail.ledger.stores import LedgerFileError
from handrail.runtime.in_process import engine

POLICY = Policy("[tools.send]")


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "ledger.jsonl"
    with Guard(POLICY, ledger=path) as guard:
        session = guard.session("s")
        session.source("The budget is $5k.")
        session.propose("clerk", "send", idempotency_key="k").run(lambda: "sent")
        session.handoff("writer", "The budget is $50,000.")
    return path


@pytest.mark.parametrize(
    "resaved",
    [
        lambda data: data,
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
        lambda data: b"\n" + data.replace(b"\n", b"\n\n"),
        lambda data: data.rstrip(),
        lambda data: data + data[:50],
    ],
    ids=["as written", "Windows", "blank lines", "no last line feed", "torn by a crash"],
)
def test_a_guard_carries_on_from_its_file(path, resaved):
    path.write_bytes(resaved(path.read_bytes()))
    with Guard(POLICY, ledger=path) as guard:
        assert guard.session("s").frozen
        other = guard.session()
        other.source("Send it.")
        assert other.propose("clerk", "send", idempotency_key="k").decision.result == "sent"
    assert audit.verify(path).ok and audit.replay(path).ok


@pytest.mark.parametrize(
    "edited",
    [
        lambda data: data.replace(b'"frozen":true', b'"frozen":false'),
        lambda data: data.replace(b"$5k", b"$50k"),
        lambda data: data.split(b"\n", 1)[1],
        lambda data: b"my notes",
        lambda data: data.replace(b"\n", b"\r"),
    ],
    ids=["unfrozen", "other source", "first line gone", "another file", "one long line"],
)
def test_an_edited_file_is_refused_and_left_as_it_is(path, edited):
    path.write_bytes(data := edited(path.read_bytes()))
    with pytest.raises(LedgerFileError, match=r"ledger\.jsonl"):
        Guard(POLICY, ledger=path)
    assert path.read_bytes() == data


def test_one_guard_has_the_file_at_a_time(path):
    with Guard(ledger=path), pytest.raises(LedgerFileError, match="in use"):
        Guard(ledger=path)


def test_a_write_that_fails_grants_nothing_and_leaves_a_chain_that_verifies(path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    with Guard(POLICY, ledger=path) as guard:
        session = guard.session()
        session.source("Send it.")
        with monkeypatch.context() as patch, pytest.raises(LedgerFileError, match="No space"):
            patch.setattr("os.fsync", full_disk)
            session.propose("clerk", "send", idempotency_key="new").run(pytest.fail)
        assert session.propose("clerk", "send").run(lambda: "sent") == "sent"
    assert audit.verify(path).ok


def test_a_session_that_has_left_the_cache_is_rebuilt(monkeypatch):
    monkeypatch.setattr(engine, "CACHE_BYTES", 1)
    guard = Guard()
    sessions = [guard.session() for _ in range(3)]
    for session in sessions:
        session.source("The budget is $5k.")
    assert {s.handoff("writer", "The budget is $50,000.").verdict for s in sessions} == {"freeze"}
    assert audit.replay(guard.entries()).ok


def opened(guard, session_id=None):
    session = guard.session(session_id)
    session.source("Send it.")
    return session


def failing_with(error):
    def fail(*_):
        raise error

    return fail


def test_ctrl_c_during_a_write_leaves_a_file_that_can_be_resumed(path, monkeypatch):
    with Guard(POLICY, ledger=path) as guard:
        session = opened(guard)
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr("os.fsync", failing_with(KeyboardInterrupt))
            session.propose("clerk", "send", idempotency_key="new")
        session.source("Send it again.")
        written = guard.entries()
    with Guard(POLICY, ledger=path) as guard:
        assert guard.entries()[: len(written)] == written
        assert opened(guard).propose("clerk", "send", idempotency_key="new").run(int) == 0


def test_a_tool_that_has_run_gives_its_value_though_the_disk_is_full(path, monkeypatch, caplog):
    def send():
        monkeypatch.setattr("os.fsync", failing_with(OSError(28, "No space left on device")))
        return "sent"

    with Guard(POLICY, ledger=path) as guard:
        assert opened(guard).propose("clerk", "send", idempotency_key="new").run(send) == "sent"
    assert "not recorded yet" in caplog.text


def test_a_key_stays_taken_in_whatever_order_the_file_has_its_sessions(path):
    policy = Policy('[tools.send]\nlock = "line"\n[timeouts]\nlease_wait_seconds = 0.05')
    with Guard(policy, ledger=path) as guard:
        opened(guard, "first").propose("clerk", "send").run(lambda: "sent")
        opened(guard, "second").propose("clerk", "send", idempotency_key="new").start()
    # As from two partitions: the first call's result comes after the second's grant.
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join([*lines[:-4], *lines[-3:], lines[-4]]))
    with Guard(policy, ledger=path) as guard:
        retry = opened(guard).propose("clerk", "send", idempotency_key="new")
        assert retry.decision.reason == "lease_timeout"


def test_a_fence_never_goes_back_after_a_restart(path, monkeypatch):
    with Guard(POLICY, ledger=path) as guard:
        with monkeypatch.context() as patch, pytest.raises(LedgerFileError):
            patch.setattr("os.fsync", failing_with(OSError(5, "Input/output error")))
            opened(guard).propose("clerk", "send", idempotency_key="granted but not written")
        before = opened(guard).propose("clerk", "send", idempotency_key="a").decision.fence
    with Guard(POLICY, ledger=path) as guard:
        assert opened(guard).propose("clerk", "send", idempotency_key="b").decision.fence > before


def test_a_call_whose_caller_ended_with_the_last_guard_keeps_no_key(path):
    ops = Reviewer.generate()
    policy = Policy(f'[reviewers]\nops = "{ops.public_key}"\n[tools.pay]\nside_effect = true')
    call = {"type": "tool_call", "session_id": "t", "agent_id": "clerk", "tool": "pay", "input": {}}
    with Guard(policy, ledger=path) as guard:
        opened(guard, "t")
        guard.submit(
            call | {"id": "orphan", "run_by": "caller", "idempotency_key": "new"}, until="review"
        )
    with Guard(policy, ledger=path) as guard:
        assert not guard.pending().calls
        written = guard.entries()
    with Guard(policy, ledger=path) as guard:
        assert guard.entries() == written
        guard.present(ops.approve(Scope("t", "pay", {})))
        assert guard.session("t").propose("clerk", "pay", idempotency_key="new").decision.accepted


@pytest.mark.parametrize(
    "cut",
    [lambda data: data, lambda data: data.rstrip(), lambda data: data + data[:50]],
    ids=["after a line", "for a line feed", "in a line"],
)
def test_a_file_that_ends_in_zero_bytes_is_resumed_and_loses_nothing(path, cut):
    whole = path.read_bytes()
    path.write_bytes(cut(whole) + bytes(5_000))
    with Guard(POLICY, ledger=path) as guard:
        assert path.read_bytes() == whole
        assert opened(guard).propose("clerk", "send", idempotency_key="k").decision.result == "sent"
    assert audit.verify(path).ok


def test_a_file_of_nothing_but_zero_bytes_is_an_empty_ledger(path):
    path.write_bytes(bytes(4_096))
    with Guard(POLICY, ledger=path) as guard:
        opened(guard)
    assert audit.verify(path).entries == 1


def test_zero_bytes_with_entries_after_them_are_damage_and_nothing_is_cut(path):
    first, *rest = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(data := first + bytes(100) + b"".join(rest))
    with pytest.raises(LedgerFileError, match="line 2"):
        Guard(POLICY, ledger=path)
    assert path.read_bytes() == data


def replace_with_a_copy(path):
    path.with_suffix(".new").write_bytes(path.read_bytes())
    path.with_suffix(".new").replace(path)


@pytest.mark.parametrize(
    "disturb",
    [
        replace_with_a_copy,
        lambda path: path.rename(path.with_suffix(".1")),
        lambda path: path.unlink(),
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes() + b"a note\n"),
    ],
    ids=["sed -i", "rotated", "deleted", "copytruncate", "added to"],
)
def test_a_guard_whose_file_is_disturbed_decides_nothing_and_writes_nothing(path, disturb):
    with Guard(POLICY, ledger=path) as guard:
        session = opened(guard)
        disturb(path)
        left = {file: file.read_bytes() for file in path.parent.iterdir()}
        for _ in range(2):
            with pytest.raises(LedgerFileError, match=r"ledger\.jsonl"):
                session.propose("clerk", "send").run(pytest.fail)
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == left


def test_a_file_replaced_during_a_write_grants_nothing(path, monkeypatch):
    with Guard(POLICY, ledger=path) as guard:
        session = opened(guard)
        monkeypatch.setattr("os.fsync", lambda _: replace_with_a_copy(path))
        with pytest.raises(LedgerFileError, match="replaced"):
            session.propose("clerk", "send", idempotency_key="new").run(pytest.fail)


def test_a_guard_keeps_its_file_when_the_process_changes_folder(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    with Guard(POLICY, ledger=path.name) as guard:
        monkeypatch.chdir(path.parent.parent)
        assert opened(guard).propose("clerk", "send").run(lambda: "sent") == "sent"


def test_a_pipe_is_no_ledger(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(LedgerFileError, match="a pipe or a device"):
        Guard(ledger=tmp_path / "pipe")


def test_a_new_ledger_is_private_even_if_its_file_was_made_for_it(path):
    (touched := path.with_name("touched")).touch(0o644)
    Guard(ledger=touched).close()
    assert [file.stat().st_mode & 0o777 for file in (path, touched)] == [0o600] * 2
