from pathlib import Path

import pytest

from handrail.core.entries import Entry
from handrail.ledger.projections import CallStatus, OpenWork, PendingWork
from handrail.ledger.reader import LedgerDamage, LedgerReader

DAY_MS = 24 * 3_600_000


@pytest.fixture(scope="module")
def stored():
    """Written by the first release, whose client marked a start that gives up only in its ID."""
    with LedgerReader(Path(__file__).parents[1] / "golden/open-work-1.jsonl") as ledger:
        return list(ledger.read())


def of(entries, session_id):
    return [entry for entry in entries if entry.header.session_id == session_id]


def test_calls_that_were_given_up_wait_for_no_reviewer(stored):
    now, entries = stored[-1].header.time, of(stored, "given-up")
    assert "tool_start" in {entry.header.type for entry in entries}
    statuses = [call.status(now) for call in OpenWork(entries).calls.values()]
    assert statuses == [CallStatus.GIVEN_UP] * 2
    assert [call.session_id for call in PendingWork(stored).pending(now).calls] == ["half-approved"]


def test_a_held_call_names_its_quorum_and_who_has_approved(stored):
    (call,) = PendingWork(stored).pending(stored[-1].header.time).calls
    assert (call.quorum, call.approved_by, call.arguments) == (2, ("ana",), {"amount": 7})


def test_time_alone_expires_a_hold_and_puts_a_lease_in_doubt(stored):
    work, now = PendingWork(stored), stored[-1].header.time
    assert work.pending(now).in_doubt == []
    later = work.pending(now + 30 * DAY_MS)
    assert (later.calls, [call.call_id for call in later.in_doubt]) == ([], ["charge"])


def test_a_reviewers_freeze_does_not_hide_the_one_before_it(stored):
    (freeze,) = PendingWork(stored).pending().freezes
    assert freeze.decision.reason == "frozen_by_reviewer"
    assert [decision.reason for decision in freeze.earlier] == ["drift"]


def test_redacted_entries_still_say_what_is_open(stored):
    redacted = [Entry(entry.header, entry.hash, "", {}) for entry in stored]
    pending = PendingWork(redacted).pending(stored[-1].header.time)
    assert (len(pending.calls), len(pending.freezes)) == (1, 1)


def test_an_entry_and_its_erased_twin_are_a_repeat_but_an_edited_twin_is_a_fork(stored):
    first, erased = stored[0], stored[0].without_content()
    for twins in ([first, erased], [erased, first]):
        with LedgerReader(twins) as ledger:
            assert (list(ledger.read()), ledger.repeats) == (twins[:1], 1)
    edited = Entry(first.header, first.hash, first.salt, first.content | {"text": "Other."})
    with LedgerReader([first, edited]) as ledger, pytest.raises(LedgerDamage, match="fork"):
        list(ledger.read())
