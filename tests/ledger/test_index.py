"""The index makes reading quicker, and changes no result."""

import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from handrail import audit
from handrail.audit import Filter
from handrail.kafka import reading
from handrail.kafka.connection import Connection
from handrail.kafka.reading import TopicReader
from handrail.kafka.topics import partition_for
from handrail.kafka.writing import TopicWriter
from handrail.ledger.codecs import encode_entry
from handrail.ledger.engine_markers import MARKER_KEY, encode_marker
from handrail.ledger.follower import LedgerFollower
from handrail.ledger.index import database
from handrail.ledger.index.catalogue import open_catalogue
from handrail.ledger.index.offsets import Selection
from handrail.ledger.key_ring import key_name
from handrail.ledger.master_keys import MasterKeys, new_master_key
from handrail.ledger.projections import PendingWork
from handrail.ledger.reader import LedgerDamage, LedgerReader
from handrail.ledger.retained import ledger_key
from handrail.ledger.sealing import new_key, seal_entry
from handrail.ledger.session_keys import rewrap
from handrail.runtime.embedded.broker import Broker
from tests.audit.ledgers import interleaved, plain_story, random_story, refund_story, rewritten
from tests.audit.test_finding import erased_story
from tests.stack import BROKERS, fresh_topics

pytestmark = pytest.mark.stream


class Topics:
    """A ledger that is written as a worker would write it."""

    def __init__(self, connection):
        self.connection, self.keys = connection, {}

    def send(self, topic, session_id, key, value):
        with TopicWriter(self.connection) as writer:
            writer.write(topic, partition_for(session_id, 2), key, value)

    def write(self, entries):
        topics = self.connection.topics
        with TopicWriter(self.connection) as writer:
            for entry in entries:
                name = entry.header.session_id
                partition = partition_for(name, 2)
                if name not in self.keys:
                    self.keys[name] = key = new_key(random.randbytes)
                    stored = MasterKeys().wrap(key.secret)
                    writer.write(topics.keys, partition, key_name(name, key.id), stored)
                value = encode_entry(
                    entry if entry.is_erasure else seal_entry(entry, self.keys[name])
                )
                writer.write(topics.ledger, partition, ledger_key(name, entry.header.seq), value)

    def read(self, session_id, **options):
        with LedgerReader(self.connection, session_id, **options) as reader:
            return list(reader.read())

    def found(self, **conditions):
        return list(audit.sessions(self.connection, Filter(**conditions)))


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HANDRAIL_INDEX", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def topics():
    if BROKERS:
        with fresh_topics(BROKERS, 2) as connection:
            yield Topics(connection)
        return
    with Broker() as broker:
        connection = Connection(broker.address)
        broker.create_topics(connection.topics.all, 2)
        yield Topics(connection)


def sql(cache, query):
    (path,) = cache.glob("*.sqlite")
    with closing(sqlite3.connect(path)) as index, index:
        return index.execute(query).fetchall()


def test_a_session_is_read_without_the_records_that_lie_between_its_own(topics, monkeypatch):
    story = refund_story()
    others = interleaved(*(plain_story(f"other-{number}") for number in range(1_500)))
    topics.write([*story.entries[:4], *others, *story.entries[4:8]])
    assert topics.read("refund") == story.entries[:8]
    topics.write(story.entries[6:])
    seen, read_to = [], TopicReader._read_to
    monkeypatch.setattr(reading, "_SEEK_RECORDS", 10)
    monkeypatch.setattr(
        TopicReader, "_read_to", lambda *given: (seen.append(r) or r for r in read_to(*given))
    )
    assert topics.read("refund") == story.entries
    # A fetch brings up to 500 records past the one that is wanted.
    assert len(seen) < 1_200


def test_filters_and_open_work_are_the_same_with_the_index_as_without(topics):
    chance = random.Random(1)
    stories = [random_story(chance, f"s{n}", chance.choice([3, 6, 12, 40])) for n in range(40)]
    entries = interleaved(*stories, refund_story(), erased_story())
    middle = audit.verifying.moment(sorted(e.header.time for e in entries)[len(entries) // 2])
    topics.write(entries[:300])
    topics.found()
    topics.write(entries[250:])
    for conditions in (
        {},
        {"tool": "refund", "verdict": "hold"},
        {"reviewer": "ops"},
        {"agent": entries[-2].header.agent_id or "writer"},
        {"after": middle, "type": "source"},
        {"before": middle, "verdict": "freeze"},
        {"text": "zoë", "tool": "refund"},
    ):
        expected = list(audit.sessions(entries, Filter(**conditions)))
        assert expected
        assert topics.found(**conditions) == expected
    with open_catalogue(topics.connection) as catalogue:
        assert not catalogue.shows_damage
        live = catalogue.live(0).sessions
    assert set(PendingWork(entries).sessions) <= live < {e.header.session_id for e in entries}


def test_the_file_is_private_holds_no_content_and_forgets_an_erased_session(topics, cache):
    story = erased_story()
    topics.write(story.entries[:-1])
    assert topics.read("gone") == story.entries[:-1]
    assert topics.found(tool="refund", text="Zoë")
    stored = b"".join(path.read_bytes() for path in cache.iterdir())
    key = topics.keys["gone"]
    for secret in (b"A-1042", "Zoë".encode(), key.secret[:16], story.entries[0].salt.encode()):
        assert secret not in stored
    assert {path.stat().st_mode & 0o077 for path in (cache, *cache.iterdir())} == {0}
    topics.write(story.entries[-1:])
    topics.send(topics.connection.topics.keys, "gone", key_name("gone", key.id), None)
    assert not any(entry.content for entry in topics.read("gone")[:-1])
    assert sql(cache, "SELECT DISTINCT agent, tool, reviewers FROM entries") == [(None, None, "[]")]
    assert audit.history(topics.connection, "gone").verification.ok


def test_a_rewrapped_key_is_followed(topics, tmp_path):
    topics.write(entries := plain_story().entries)
    assert topics.read("plain") == entries
    (tmp_path / "master").write_text(new_master_key())
    old = topics.connection
    topics.connection = Connection(
        old.brokers, old.prefix, master_key_file=str(tmp_path / "master")
    )
    assert rewrap(topics.connection) == 1
    assert topics.read("plain") == entries


def test_a_fork_is_found_through_the_index_unless_a_marker_voids_it(topics):
    entries = plain_story().entries
    topics.write(entries)
    assert topics.found()
    marker = encode_marker(entries[0].header.engine)
    topics.send(topics.connection.topics.ledger, "plain", MARKER_KEY, marker)
    topics.write(rewritten(entries, 1, engine=1)[1:2])
    assert topics.read("plain") == entries
    assert [each.entries for each in topics.found()] == [3]
    topics.write(rewritten(entries, 1, {"text": "Another."})[1:2])
    for read in (lambda: topics.read("plain"), topics.found):
        with pytest.raises(LedgerDamage, match="a fork"):
            read()


@pytest.mark.parametrize("others", [0, 20])
def test_a_topic_that_was_made_anew_is_not_taken_for_the_old_one(
    topics, cache, monkeypatch, others
):
    monkeypatch.setattr(database, "index_path", lambda *_: cache / "one.sqlite")
    topics.write(refund_story("s").entries)
    assert topics.read("s")
    assert topics.found()
    with Broker() as broker:
        anew = Topics(Connection(broker.address))
        broker.create_topics(anew.connection.topics.all, 2)
        entries = interleaved(*(plain_story(f"o{n}") for n in range(others)), plain_story("s"))
        anew.write(entries)
        assert anew.read("s") == plain_story("s").entries
        assert anew.found() == list(audit.sessions(entries))


def test_sessions_known_only_from_the_retained_topic_go_when_the_topics_are_made_anew(
    topics, cache
):
    topics.write(plain_story().entries)
    assert topics.found()
    # As the index stands after a partition has been trimmed to its end.
    sql(cache, "DELETE FROM progress")
    sql(cache, "UPDATE partitions SET trimmed_to = 3")
    sql(cache, "UPDATE sessions SET session = 'earlier'")
    sql(cache, "UPDATE entries SET session = 'earlier'")
    assert len(topics.found()) == 1


def test_verify_does_not_trust_the_index(topics, cache):
    topics.write(plain_story().entries)
    topics.read("plain")
    sql(cache, "DELETE FROM offsets")
    assert topics.read("plain") == []
    assert audit.verify(topics.connection, "plain").entries == 3


def test_a_spoiled_or_unwritable_or_unwanted_index_costs_only_time(topics, cache, monkeypatch):
    topics.write(entries := plain_story().entries)
    topics.read("plain")
    (path,) = cache.glob("*.sqlite")
    path.write_bytes(b"no database" * 100)
    assert topics.read("plain") == topics.read("plain") == entries
    assert sql(cache, "SELECT count(*) FROM offsets WHERE name = 'ledger'") == [(3,)]
    for place in (path / "under-a-file", "off"):
        monkeypatch.setenv("HANDRAIL_INDEX", str(place))
        assert topics.read("plain") == entries
        assert topics.found() == list(audit.sessions(entries))


def test_many_may_build_the_index_at_once(topics, monkeypatch):
    monkeypatch.setattr(database, "_BATCH", 7)
    stories = [refund_story(f"s{number}") for number in range(6)]
    topics.write(entries := interleaved(*stories))
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda n: (topics.read(f"s{n}"), topics.found()), range(6)))
    assert results == [(story.entries, list(audit.sessions(entries))) for story in stories]


def test_a_follower_opens_the_new_entries_of_a_session_that_it_passed_over(topics):
    old, chosen = refund_story("old").entries, plain_story().entries
    topics.write([*old[:5], *chosen])
    with LedgerFollower(topics.connection, selection=Selection(["plain"])) as follower:
        assert list(follower.read()) == chosen
        topics.write(old[5:])
        assert list(follower.read()) == old[5:]
