import pytest

from handrail import Guard, Policy, audit
from handrail.local import engine
from handrail.local.ledgers import LedgerFileError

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
    monkeypatch.setattr(engine, "CACHED_SESSIONS", 1)
    guard = Guard()
    sessions = [guard.session() for _ in range(3)]
    for session in sessions:
        session.source("The budget is $5k.")
    assert {s.handoff("writer", "The budget is $50,000.").verdict for s in sessions} == {"freeze"}
    assert audit.replay(guard.entries()).ok
