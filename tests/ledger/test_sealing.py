import os

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from handrail.errors import HandrailError
from handrail.ledger import codecs
from handrail.ledger.avro import Undecodable
from handrail.ledger.key_ring import KeyRing, key_name
from handrail.ledger.master_keys import MasterKeys, new_master_key
from handrail.ledger.sealing import (
    new_key,
    seal_entry,
    seal_envelope,
    unseal_entry,
    unseal_envelope,
)
from tests.audit.ledgers import random_story
from tests.core.story import Story

KEY = new_key(os.urandom)


@given(st.randoms(use_true_random=True).map(random_story))
def test_whatever_is_sealed_opens_again_and_gives_the_same_bytes_each_time(story):
    for envelope, _ in story.log:
        stored = codecs.encode_envelope(seal_envelope(envelope, KEY))
        assert envelope.salt.encode() not in stored
        assert unseal_envelope(codecs.decode_envelope(stored), KEY) == envelope
    for entry in story.entries:
        stored = codecs.encode_entry(seal_entry(entry, KEY))
        reordered = replace(entry, content=dict(reversed(entry.content.items())))
        assert codecs.encode_entry(seal_entry(reordered, KEY)) == stored
        assert entry.salt.encode() not in stored and entry.event_digest.encode() not in stored
        assert unseal_entry(codecs.decode_stored_entry(stored), KEY) == entry


@pytest.fixture
def entries():
    story = Story()
    story.source()
    story.source()
    return story.entries


def test_with_no_key_an_entry_keeps_its_header_and_hash(entries):
    opened = unseal_entry(seal_entry(entries[0], KEY), None)
    assert opened == replace(entries[0], salt="", content={})


def test_another_key_or_another_entrys_ciphertext_is_refused(entries):
    first, second = (seal_entry(entry, KEY) for entry in entries)
    for stored, key in (
        (first, new_key(os.urandom)),
        (replace(first, ciphertext=second.ciphertext), KEY),
    ):
        with pytest.raises(Undecodable, match="its key does not open it"):
            unseal_entry(stored, key)


def test_a_ring_keeps_each_sessions_keys_until_a_record_destroys_them():
    ring, other = KeyRing(MasterKeys()), new_key(os.urandom)
    for session_id, key in (("s", KEY), ("s", other), ("s\0é", other)):
        ring.apply(0, key_name(session_id, key.id), ring.masters.wrap(key.secret))
    assert set(ring.of_session("s").values()) == {KEY, other}
    ring.apply(0, key_name("s", other.id), None)
    assert (ring.get("s", KEY.id), ring.get("s", other.id)) == (KEY, None)
    assert ring.get("s\0é", other.id) == other


def master_keys(tmp_path, text):
    (tmp_path / "master").write_bytes(text.encode())
    return MasterKeys.load(tmp_path / "master")


def test_the_first_master_key_wraps_and_any_unwraps(tmp_path):
    old, new = new_master_key(), new_master_key()
    wrapped = master_keys(tmp_path, old).wrap(KEY.secret)
    assert KEY.secret not in wrapped
    both = master_keys(tmp_path, f"\ufeff{new.upper()}\r\n\r\n {old} \r\n")
    assert (both.unwrap(wrapped), both.is_current(wrapped)) == (KEY.secret, False)
    assert both.unwrap(MasterKeys().wrap(KEY.secret)) == KEY.secret
    for lacking in (MasterKeys(), master_keys(tmp_path, new)):
        with pytest.raises(HandrailError, match="HANDRAIL_MASTER_KEY_FILE"):
            lacking.unwrap(wrapped)


@pytest.mark.parametrize("text", ["", "hunter2", "ab" * 31])
def test_a_file_that_is_not_master_keys_is_refused_without_being_quoted(tmp_path, text):
    with pytest.raises(HandrailError, match="64 hex digits") as refusal:
        master_keys(tmp_path, text)
    assert not text or text not in str(refusal.value)
