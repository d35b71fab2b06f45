"""Whatever is done to what is stored, verification fails: ours, and the example's."""

import json
from copy import deepcopy

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from examples import verify_ledger as example
from handrail.audit import export_json, history, verify
from handrail.ledger.avro import Undecodable
from handrail.ledger.codecs import decode_entry, encode_entry
from tests.audit.ledgers import PUBLIC_KEY, as_json, random_story, save_json, sign

STORIES = st.randoms(use_true_random=True).map(lambda chance: random_story(chance, steps=12))
VALUES = st.one_of(
    st.none(), st.booleans(), st.integers(), st.text(), st.lists(st.text(), max_size=2)
)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("tampering")


@pytest.fixture(scope="module")
def signed(scratch, entries):
    return sign(entries, scratch / "checkpoints")


def verdicts(path, key=None, folder=None):
    try:
        theirs = example.verify(path, key, folder) > 0
    except example.FAULTS:
        theirs = False
    return verify(path, public_key=key, checkpoints=folder).ok, theirs


def places(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from places(value[key], (*path, key))


def holder(document, path):
    for key in path[:-1]:
        document = document[key]
    return document


def nudged(value):
    """The smallest change that keeps the value's type."""
    match value:
        case bool():
            return not value
        case int() | float():
            return value + 1
        case str():
            return value[:-1] + ("1" if value.endswith("0") else "0")
        case list():
            return [*value, value[-1] if value else "x"]
        case dict():
            return value | {"extra": "x"}
    return "x"


def each_spoiled(document):
    """The document with each value in turn nudged, and then removed. It is changed in place."""
    for path in list(places(document)):
        parent, key = holder(document, path), path[-1]
        before = parent.copy()
        parent[key] = nudged(parent[key])
        yield path
        del parent[key]
        yield path
        parent.clear()
        parent.update(before) if isinstance(parent, dict) else parent.extend(before)


@given(STORIES)
@settings(max_examples=25)
def test_an_untouched_ledger_verifies(scratch, story):
    assert verdicts(save_json(scratch / "ledger", as_json(story.entries))) == (True, True)


@given(STORIES, st.data())
@settings(max_examples=250)
def test_any_one_value_changed_to_anything_is_caught(scratch, story, data):
    lines = as_json(story.entries)
    path = data.draw(st.sampled_from([path for path in places(lines) if len(path) > 1]))
    old = holder(lines, path)[path[-1]]
    new = data.draw(st.just(nudged(old)) | VALUES)
    assume(json.dumps(new) != json.dumps(old))
    holder(lines, path)[path[-1]] = new
    assert verdicts(save_json(scratch / "ledger", lines)) == (False, False)


def test_every_value_of_every_entry_is_covered(scratch, refund):
    lines = as_json(refund)
    for number, line in enumerate(lines):
        for path in each_spoiled(line):
            ledger = save_json(scratch / "ledger", lines[: number + 1])
            assert verdicts(ledger) == (False, False), (number, path)


@given(st.data())
@settings(max_examples=200)
def test_a_dropped_changed_or_moved_entry_is_caught(scratch, signed, entries, data):
    lines = as_json(entries)
    positions = st.integers(0, len(lines) - 1)
    at, to = data.draw(positions), data.draw(positions)
    session_id = lines[at]["header"]["session_id"]
    before = [line for line in lines if line["header"]["session_id"] == session_id]
    match data.draw(st.sampled_from(["drop", "repeat", "move"])):
        case "drop":
            del lines[at]
        case "repeat":
            twin = deepcopy(lines[at])
            path = data.draw(st.sampled_from(list(places(twin))))
            holder(twin, path)[path[-1]] = nudged(holder(twin, path)[path[-1]])
            lines.insert(to, twin)
        case "move":
            lines.insert(to, lines.pop(at))
            assume([line for line in lines if line["header"]["session_id"] == session_id] != before)
    ledger = save_json(scratch / "ledger", lines)
    assert verdicts(ledger, PUBLIC_KEY, signed) == (False, False)
    # Only a cut tail takes the checkpoint to show.
    tail_cut = len(lines) < len(entries) and before[-1] not in lines
    assert verdicts(ledger) == (tail_cut, tail_cut)


@given(st.data())
@settings(max_examples=300)
def test_any_one_bit_changed_in_an_avro_record_is_caught(refund, data):
    at = data.draw(st.integers(0, len(refund) - 1))
    record = bytearray(encode_entry(refund[at]))
    record[data.draw(st.integers(0, len(record) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    try:
        entry = decode_entry(bytes(record))
    except Undecodable:
        return
    # Avro can spell true in more ways than one.
    assume(entry != refund[at])
    assert not verify([*refund[:at], entry]).ok


@pytest.mark.parametrize(("event", "redact"), [(None, False), ("b", False), (None, True)])
def test_every_value_of_an_export_is_covered(scratch, signed, entries, event, redact):
    past = history(entries, "plain", checkpoints=signed)
    export, file = json.loads(export_json(past, event, redact=redact)), scratch / "export.json"
    file.write_text(json.dumps(export))
    assert verdicts(file, PUBLIC_KEY) == (True, True)
    for path in each_spoiled(export):
        file.write_text(json.dumps(export, indent=1))
        assert not verify(file, public_key=PUBLIC_KEY).ok, path


@pytest.mark.parametrize("name", ["checkpoint", "leaves.jsonl"])
def test_every_character_of_the_checkpoint_folder_is_covered(folder, entries, name):
    text = (folder / name).read_text()
    for at, character in enumerate(text):
        (folder / name).write_text(text[:at] + chr(ord(character) ^ 1) + text[at + 1 :])
        result = verify(entries, "plain", public_key=PUBLIC_KEY, checkpoints=folder)
        # The last line feed is not signed, and what replaces it here is white space too.
        assert not result.ok or (name, at) == ("checkpoint", len(text) - 1), at
