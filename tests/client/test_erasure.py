import json
from datetime import timedelta

import pytest

from handrail import Guard, HandrailError, Policy, Refused, Reviewer, audit
from handrail.ledger.reader import LedgerReader
from tests.client.test_commands import handrail, key  # noqa: F401
from tests.client.world import OPS, ORDER, POLICY, Counting, unique

CARD = "4111 1111 1111 1111"


def test_an_erased_session_verifies_shows_nothing_and_keeps_its_keys(guard, session, transport):
    send, once = Counting(f"Charged {CARD}."), unique("key")
    session.source(f"My card is {CARD}.", guardrail=f"Never repeat {CARD}.")
    done = session.propose("clerk", "send", idempotency_key=once)
    done.run(send)
    held = session.propose("clerk", "refund", {"card": CARD})

    erasure = guard.erase(OPS.erase(session.id))
    assert (erasure.erased_by, bool(erasure.left)) == ("ops", transport == "kafka")
    entries = session.entries()
    assert CARD not in repr(entries) and audit.verify(entries).ok
    assert session.text is None and guard.pending(session.id).calls == []
    assert held.wait().verdict == session.handoff("clerk", ORDER).verdict == "block"
    with pytest.raises(HandrailError, match="was erased"):
        session.pick_up(done.id)
    assert guard.erase(OPS.erase(session.id)).erased_at == erasure.erased_at

    other = guard.session()
    other.source(ORDER)
    retry = other.propose("clerk", "send", idempotency_key=once).wait()
    assert retry.verdict != "allow" and len(send.inputs) == 1


def test_an_erasure_that_erased_nothing_is_an_error(guard, session):
    with pytest.raises(Refused, match="was not erased"):
        guard.erase(Reviewer.generate("shop").erase(session.id))
    with pytest.raises(HandrailError, match="order to freeze"):
        guard.erase(OPS.freeze(session.id))
    with pytest.raises(HandrailError, match="check its ID"):
        guard.erase(OPS.erase(unique("typo")))
    assert (session.text, session.frozen) == (ORDER, False)


def test_the_command_erases_one_session_of_a_file_and_only_when_told_to(tmp_path, key):  # noqa: F811
    path = tmp_path / "ledger"
    with Guard(POLICY, ledger=path) as guard:
        guard.session("s").source(CARD)
        guard.session("other").source(ORDER)
    words = ["erase", path, "--key", key, "--session"]
    assert "--yes" in handrail(*words, "s").stderr
    assert "holds no session" in handrail(*words, "typo", "--yes").stderr
    assert CARD in path.read_text()
    assert handrail(*words, "s", "--yes").stdout.startswith('ops erased the session "s"')
    assert CARD not in path.read_text() and ORDER in path.read_text()
    assert handrail("verify", path).exit_code == 0


def test_a_file_written_with_no_reviewer_is_erased_under_a_policy_that_names_one(tmp_path, key):  # noqa: F811
    path, policy = tmp_path / "ledger", tmp_path / "policy.toml"
    with Guard(Policy(), ledger=path) as guard:
        guard.session("s").source(CARD)
    policy.write_text(POLICY.text)
    words = ["erase", path, "--key", key, "--session", "s", "--yes"]
    assert handrail(*words).exit_code == 1 and CARD in path.read_text()
    assert handrail(*words, "--policy", policy).exit_code == 0 and CARD not in path.read_text()


@pytest.mark.stream
def test_over_kafka_the_command_says_which_topics_still_hold_something(shop, key):  # noqa: F811
    with Guard(brokers=shop.connection) as guard:
        session = guard.session()
        session.source(CARD)
    done = handrail(
        "erase", "--session", session.id, "--key", key, "--yes", "--json", *shop.options
    )
    topics = shop.connection.topics
    places = {left["place"] for left in json.loads(done.stdout)["left"]}
    assert places == {
        *topics.inputs,
        topics.decisions,
        topics.questions,
        topics.dead_letters,
        topics.keys,
    }


@pytest.mark.stream
def test_an_archived_session_is_erased_in_its_archive_too(start_stack, tmp_path):
    connection, folder = start_stack(POLICY).connection, tmp_path / "archive"

    def archived():
        with LedgerReader(folder) as reader:
            return repr(list(reader.read()))

    with Guard(brokers=connection, timeout_seconds=120) as guard:
        session = guard.session()
        session.source(CARD)
        session.close()
        audit.archive(connection, str(folder), timedelta(0))
        assert CARD in archived()
        assert guard.erase(OPS.erase(session.id)).archive
        session_entries = session.entries()
    assert CARD not in archived() and audit.verify(session_entries).ok
