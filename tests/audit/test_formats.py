"""The manual's vectors, and files that a release wrote. Add to them, and never change one."""

import json
import re
import subprocess
import sys
from base64 import b64decode
from hashlib import sha256
from pathlib import Path

import pytest
import rfc8785
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from handrail.answerers.leases.memory import MemoryLeases
from handrail.audit import export_json, history, signed_notes, verify
from handrail.core.canonical import canonical, load_exact
from handrail.core.entries import Entry, Header, canonical_header
from handrail.core.envelopes import Judged, OverBudget, ResultErased
from handrail.core.events import Source, event_digest
from handrail.core.limits import Limits
from handrail.core.session import SessionState
from handrail.core.tokens import public_key_of
from handrail.ledger.codecs import decode_entry
from tests.answerers.leases.asking import acquire, charge, lease
from tests.audit.ledgers import PUBLIC_KEY, REFUND, as_json, plain_story, refund_story, save
from tests.core.story import Story

ROOT = Path(__file__).parents[2]
GOLDEN = ROOT / "tests" / "golden" / "audit"
LEDGER = GOLDEN / "ledger-1.jsonl"
GOLDEN_LEDGERS = [
    file
    for file in sorted(GOLDEN.parent.rglob("*.jsonl"))
    if file.read_bytes().startswith(b'{"header":')
]
PAGE = (ROOT / "docs" / "ledger.md").read_text()
VECTORS = PAGE.partition("## Test vectors")[2]


def example(*arguments):
    script = ROOT / "examples" / "verify_ledger.py"
    done = subprocess.run([sys.executable, script, *arguments], capture_output=True, text=True)
    return done.returncode, done.stdout


def resumed(session_id):
    story = Story(session_id=session_id)
    story.entries = list(history(LEDGER, session_id).entries)
    story.session = SessionState(session_id, story.entries)
    story.policy, story.now = story.session.policy, story.session.time
    return story


def test_the_manuals_ledger_and_checkpoint_verify(tmp_path):
    ledger, header, leaves, note = re.findall(r"```\w+\n(.*?)```", VECTORS, re.DOTALL)
    for name, text in {"ledger": ledger, "leaves.jsonl": leaves, "checkpoint": note}.items():
        (tmp_path / name).write_text(text)
    key = Ed25519PrivateKey.from_private_bytes(bytes(range(32)))
    public_key = public_key_of(key)
    past = history(tmp_path / "ledger", "s1", public_key=public_key, checkpoints=tmp_path)
    assert (past.verification.signed, public_key in VECTORS) == (2, True)
    assert canonical_header(past.entries[0].header).decode() == header.strip()
    assert signed_notes.sign(signed_notes.read_checkpoint(note, None), key) == note
    assert example(tmp_path / "ledger", public_key, tmp_path) == (0, "Verified 2 entries.\n")


def test_the_manuals_digests_are_ours():
    rows = re.findall(r"^\| `(.*)` \| `(\w{64})` \|", VECTORS, re.MULTILINE)
    assert [sha256(text.encode()).hexdigest() for text, _ in rows] == [hash for _, hash in rows]
    assert event_digest(Source(session_id="s1", id="a", text="The budget is €5k.")) == rows[1][1]
    assert canonical(load_exact(re.search(r'`({"b".*)`', VECTORS)[1]), Limits()) == rows[2][0]


def test_the_manual_names_every_member():
    content = {piece._name for piece in vars(Entry).values() if hasattr(piece, "_name")}
    content |= {name for entry in refund_story().entries for name in entry.content}
    assert not [name for name in (*Header.__struct_fields__, *content) if f"`{name}`" not in PAGE]


@given(st.text(), st.integers(0, 2**53 - 1))
def test_a_header_is_hashed_in_rfc_8785_form(text, number):
    entry = plain_story().entries[2]
    entry = replace(entry, header=replace(entry.header, agent_id=text, timestamp=number))
    assert canonical_header(entry.header) == rfc8785.dumps(as_json([entry])[0]["header"])


def test_the_golden_ledger_verifies():
    folder, since = GOLDEN / "checkpoints-1", GOLDEN / "checkpoint-1-earlier"
    result = verify(LEDGER, public_key=PUBLIC_KEY, checkpoints=folder, since=since)
    assert (result.ok, result.sessions, result.signed, result.unchecked) == (True, 5, 34, ())
    assert example(LEDGER, PUBLIC_KEY, folder) == (0, "Verified 34 entries.\n")
    assert example(LEDGER, "00" * 32, folder) == (1, "")


@pytest.mark.parametrize("file", GOLDEN_LEDGERS, ids=lambda file: file.name)
def test_every_golden_ledger_verifies(file):
    result = verify(file)
    assert (result.faults, example(file)) == ((), (0, f"Verified {result.entries} entries.\n"))


def test_the_golden_avro_records_are_the_same_entries():
    lines = (GOLDEN / "ledger-1.avro.txt").read_text().split()
    entries = tuple(decode_entry(b64decode(line)) for line in lines)
    assert entries == history(LEDGER, "refund").entries


@pytest.mark.parametrize("name", ["export-1", "export-1-redacted", "export-1-chain"])
def test_the_golden_exports_verify(name):
    file = GOLDEN / f"{name}.json"
    result = verify(file, public_key=PUBLIC_KEY, since=GOLDEN / "checkpoint-1-earlier")
    assert (result.faults, result.signed) == ((), len(json.loads(file.read_text())["entries"]))
    assert example(file, PUBLIC_KEY) == (0, "Verified 15 entries.\n")


def test_the_golden_erasure_verifies_and_keeps_its_key():
    ledger = GOLDEN / "ledger-erased-1.jsonl"
    for file in (ledger, GOLDEN / "export-2.json"):
        assert (verify(file).faults, verify(file).erased, example(file)[0]) == ((), 1, 0)
    leases = MemoryLeases()
    for entry in history(ledger, "erased").entries:
        leases.restore(entry)
    assert leases.answer(acquire(lease(key="4111-1111done")), 0) == ResultErased()
    more = lease(key=None, charges=(charge("100", per="4111-1111", window_ms=3_600_000),))
    assert leases.answer(acquire(more), 0) == OverBudget("refunds", "7")


def test_the_golden_sessions_carry_on_under_a_later_engine(tmp_path):
    stories = list(map(resumed, ["waiting", "frozen", "running", "judging", "refund"]))
    waiting, frozen, running, judging, closed = stories
    waiting.approve("refund", REFUND)
    waiting.source(id="late", parents=[])
    assert (waiting["pay"].reason, waiting["early"].verdict) == ("approved", "allow")
    assert frozen.call("orders.get", parents=["a"]).reason == "session_frozen"
    frozen.reset()
    assert frozen.call("orders.get", parents=["a"]).verdict == "allow"
    assert running.send("tool_start", call_id="pay").reason == "already_started"
    running.result(running["pay"], "Paid.")
    assert running.call("refund", {"amount": 5}, idempotency_key="k").result == "Paid."
    assert judging.answer(judging["b"], Judged()).verdict == "allow"
    assert closed.source().reason == "session_closed"
    assert all(len({entry.header.engine for entry in s.entries}) == 2 for s in stories)
    mixed = save(tmp_path / "ledger", [entry for story in stories for entry in story.entries])
    (tmp_path / "export").write_bytes(export_json(history(mixed, "running")))
    for file in (mixed, tmp_path / "export"):
        assert (verify(file).faults, example(file)[0]) == ((), 0)
