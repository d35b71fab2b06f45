"""What the client stores: snapshots, key files, and tools' results."""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handrail import Guard, HandrailError, Refused, Reviewer
from handrail.client import SnapshotError, values

GOLDEN = Path(__file__).parents[1] / "golden"
SNAPSHOT = (GOLDEN / "snapshot-1.json").read_text()
KEY = (GOLDEN / "reviewer-key-1.pem").read_text()
PUBLIC_KEY = "03a107bff3ce10be1d70dd18e74bc09967e4d6309ba50d5f1ddc8664125531b8"

JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@pytest.fixture
def ledger(tmp_path):
    return Path(shutil.copy(GOLDEN / "snapshot-1-ledger.jsonl", tmp_path))


def test_a_snapshot_of_format_1_resumes_and_is_written_the_same_today(ledger):
    with Guard(ledger=ledger) as guard:
        session = guard.resume(SNAPSHOT.replace("\n", "\r\n").encode("utf-8-sig"))
        assert session.snapshot() == SNAPSHOT.strip()
        assert session.text == "The budget is $5,000."
        assert session.handoff("writer", "The budget is $50,000.").verdict == "freeze"


def test_a_snapshot_exposes_a_ledger_that_was_cut_short_or_is_another(ledger):
    ledger.write_text(ledger.read_text().splitlines()[0])
    with Guard(ledger=ledger) as guard, pytest.raises(SnapshotError, match="cut short"):
        guard.resume(SNAPSHOT)
    with pytest.raises(SnapshotError, match="the same `ledger`"):
        Guard().resume(SNAPSHOT)
    with pytest.raises(SnapshotError, match="has format 2"):
        Guard().resume(json.dumps({"handrail_snapshot": 2}))
    with pytest.raises(SnapshotError, match="not a snapshot"):
        Guard().resume("golden")


@pytest.mark.parametrize("text", [KEY, "\ufeff" + KEY.replace("\n", "\r\n"), f"ops\n{KEY}".strip()])
def test_a_key_file_of_format_1_loads_however_it_was_saved(text, tmp_path):
    (tmp_path / "given").write_bytes(text.encode())
    reviewer = Reviewer.load(tmp_path / "given")
    assert reviewer.public_key == PUBLIC_KEY
    reviewer.save(tmp_path / "saved")
    assert (tmp_path / "saved").read_text() == KEY


def test_a_public_key_is_not_taken_for_a_private_one(tmp_path):
    (tmp_path / "key").write_text(PUBLIC_KEY)
    with pytest.raises(HandrailError, match="not a private key"):
        Reviewer.load(tmp_path / "key")


@given(JSON | JSON.map(json.dumps) | JSON.map(lambda value: f"{json.dumps(value)} "))
def test_a_reused_result_equals_the_first(value):
    again = values.value_of(values.output_of(value), lambda: None)
    assert (again, type(again)) == (value, type(value))


def test_calls_stored_by_engine_1_are_run_only_by_those_who_could_run_them_then(
    tmp_path, monkeypatch
):
    with Guard(ledger=shutil.copy(GOLDEN / "client" / "open-calls-1.jsonl", tmp_path)) as guard:
        _, private, named = guard.entries()
        for module in ("handrail.client.calls", "handrail.runtime.in_process.engine"):
            monkeypatch.setattr(f"{module}.now_ms", lambda: named.header.time)
        session = guard.session("s")
        with pytest.raises(Refused, match="only the code that asked"):
            session.pick_up(private.header.event_id).run(pytest.fail)
        assert session.pick_up("named").run(lambda n: n) == 2
