"""What a release has written, today's code reads. A golden file is never edited: add another."""

import base64
import json
import random
from io import BytesIO
from pathlib import Path

import fastavro
import msgspec
import pytest
from fastavro.utils import generate_many

from handrail import audit
from handrail.core.entries import content_digests, header_hash
from handrail.core.envelopes import Granted
from handrail.core.limits import Limits
from handrail.core.policy import Policy
from handrail.core.recording import event_of
from handrail.kafka.reading import Record
from handrail.ledger import codecs
from handrail.ledger.avro import FOLDER, schema
from handrail.ledger.engine_markers import marked_engine
from handrail.ledger.intake import read_event
from handrail.ledger.key_ring import KeyRing
from handrail.ledger.master_keys import MasterKeys
from handrail.ledger.reader import LedgerReader
from handrail.ledger.retained import Retained, TrimNote
from handrail.ledger.sealing import unseal_entry, unseal_envelope
from tests.core.story import START, Story

GOLDEN = Path(__file__).parent.parent / "golden"
READERS = {
    "event": lambda data: read_event(data, Limits()),
    "envelope": codecs.decode_envelope,
    "entry": codecs.decode_entry,
    "question": codecs.decode_question,
    "decision": codecs.decode_decision,
    "dead_letter": codecs.decode_dead_letter,
}


def rows(pattern):
    paths = sorted(GOLDEN.glob(pattern))
    return [json.loads(line) for path in paths for line in path.read_bytes().splitlines()]


def stored(kind):
    found = [row for row in rows("records-*.jsonl") if row["kind"] == kind]
    assert found
    return [(READERS[kind](base64.b64decode(row["bytes"])), row["value"]) for row in found]


def resolves(writer, reader):
    random.seed(1)
    for record in generate_many(writer, 30):
        buffer = BytesIO()
        fastavro.schemaless_writer(buffer, writer, record)
        buffer.seek(0)
        try:
            fastavro.schemaless_reader(buffer, writer, reader)
        except fastavro.read.SchemaResolutionError:
            return False
    return True


def todays(released):
    return schema(released["name"].removeprefix("handrail."))


each_schema = pytest.mark.parametrize("released", rows("schemas-*.jsonl"), ids=lambda s: s["name"])


@pytest.mark.parametrize("kind", READERS)
def test_released_records_are_read_whole(kind):
    for record, value in stored(kind):
        # Envelopes did not name their engine while there was only the first.
        unstated = {"engine": 1} if kind == "envelope" else {}
        assert record == msgspec.convert(unstated | value, type(record))


def test_released_entries_keep_their_hashes():
    for entry, _ in stored("entry"):
        assert header_hash(entry.header) == entry.hash
        assert content_digests(entry.salt, entry.header.seq, entry.content) == entry.header.digests


@each_schema
def test_todays_schema_reads_what_a_released_one_wrote(released):
    assert resolves(released, todays(released).parsed)


@each_schema
def test_a_released_schema_reads_what_todays_writes(released):
    # Only Handrail reads the log, and an earlier worker must stop at what a later one stamps.
    assert resolves(todays(released).parsed, released) or released["name"] == "handrail.Envelope"


def test_a_new_required_field_would_be_caught():
    released = rows("schemas-1.jsonl")[0]
    changed = released | {"fields": [*released["fields"], {"name": "new", "type": "string"}]}
    assert not resolves(released, changed)


def test_every_schema_is_pinned_as_it_stands():
    pinned = rows("schemas-*.jsonl")
    for path in FOLDER.glob("*.avsc"):
        assert json.loads(schema(path.name.split(".")[1]).canonical_form) in pinned, path.name


SEALED = json.loads((GOLDEN / "sealed-1.json").read_text())


@pytest.mark.parametrize("stored_key", SEALED["stored_keys"], ids=["bare", "wrapped"])
def test_released_sealed_records_open_with_their_released_key(stored_key):
    ring = KeyRing(MasterKeys([bytes.fromhex(SEALED["master_key"])]))
    ring.apply(0, base64.b64decode(SEALED["key_name"]), base64.b64decode(stored_key))
    (key,) = ring.of_session("s1").values()
    entries = [codecs.decode_stored_entry(base64.b64decode(each)) for each in SEALED["entries"]]
    envelopes = [codecs.decode_envelope(base64.b64decode(each)) for each in SEALED["envelopes"]]
    with LedgerReader(GOLDEN / "ledger-engine-2.jsonl") as reader:
        plain = list(reader.read())
    assert [unseal_entry(each, key) for each in entries] == plain
    assert [unseal_envelope(each, key).body for each in envelopes] == list(map(event_of, plain))


def test_released_markers_and_notes_keep_their_meaning():
    assert marked_engine(base64.b64decode(SEALED["marker"])) == 2
    retained = Retained(
        Record(0, 0, *map(base64.b64decode, each), 0) for each in SEALED["retained"]
    )
    assert retained.trim_of(0) == TrimNote(ledger=5, log=7, marked_by=2)
    assert (retained.archived("s1").seq, retained.archived("s1").kept) == (5, (2, 3))


def test_a_released_archive_verifies_and_replays():
    for result in (audit.verify(GOLDEN / "archive-1"), audit.replay(GOLDEN / "archive-1")):
        assert (result.ok, result.sessions) == (True, 1)


def test_a_released_token_grants_its_call_once():
    story = Story("[tools.refund]\nside_effect = true\n")
    story.source()
    token = (GOLDEN / "token-1.jwt").read_text().strip()
    assert story.send("approval", token=token).verdict == "allow"
    call = story.call("refund", {"amount": 84.20, "order": "A-1"}, id="c", server="shop")
    assert call.reason == "approved"
    assert story.send("approval", token=token).reason == "token_spent"


def test_a_released_policy_keeps_its_meaning():
    story = Story()
    story.policy = Policy.load(GOLDEN / "policy-1.toml")
    story.source("Order A-1 came to $84.20, order A-2 to $420 and order A-3 to $4,200.")

    def refund(order_id, amount):
        return story.call("refund", {"order_id": order_id, "amount": amount})

    assert story.call("orders.get").verdict == "allow"
    assert story.call("orders.delete").reason == "tool_denied"
    assert refund("A-1", 842).reason == "ungrounded_argument"
    assert refund("A-2", 420).expires_at == START + 600_000
    assert refund("A-3", 4200).reason == "tool_denied"
    assert story.answer(refund("A-1", 84.2), Granted(1, START + 60_000)).verdict == "allow"
    assert story.handoff("The order is found.").reason == "awaiting_judge"
    assert story.handoff("We guarantee it.").verdict == "freeze"
