"""Each of the worker's safeguards, and how to take it out, to show that the checker notices.

entries-first: entries are acknowledged before their decisions are sent, or a decision can have no
    entry.
commit-after-acknowledgement: an offset is finished only when its writes are acknowledged, or events
    are lost.
open-questions: no commit passes an unanswered question, or an event that waits for an analyser, or
    a hold never ends.
persisted-offset: the table counts only an unbroken run of the ledger topic as its own, or a woken
    worker skips entries and forks.
earlier-offsets-only: a session is rebuilt only from entries that earlier log offsets caused, or an
    entry that never reached Kafka is never written.
engine-marker: an engine marks a ledger partition before it decides what an earlier one left
    unfinished, or two engines fork the ledger.
drop-cache-on-redelivery: cached sessions are dropped unless the log resumes just where it stopped,
    or the ledger forks.

Run as a module with a safeguard's name, this is `handrail` without it.
"""

import sys
from unittest.mock import patch

from handrail.runtime.worker.guard import LogGuard
from handrail.runtime.worker.outbox import Outbox, Progress
from handrail.runtime.worker.sessions import SessionStates

_flush, _rebuilt = Outbox.flush, SessionStates.rebuilt


async def _flush_entries_last(outbox):
    outbox._entries, outbox._others = outbox._others, outbox._entries
    outbox._on_entries_written = None
    await _flush(outbox)


async def _jump_over_other_writers(guard, written):
    guard._table.set_entries_held(written.partition, written.first_offset + written.records)


def _rebuild_from_the_whole_table(states, partition, session_id, offset):
    return _rebuilt(states, partition, session_id, 2**63)


REMOVALS = {
    "commit-after-acknowledgement": (Outbox, "afterwards", lambda outbox, action: action()),
    "entries-first": (Outbox, "flush", _flush_entries_last),
    "persisted-offset": (LogGuard, "_on_entries_written", _jump_over_other_writers),
    "earlier-offsets-only": (SessionStates, "rebuilt", _rebuild_from_the_whole_table),
    "drop-cache-on-redelivery": (SessionStates, "forget_partition", lambda states, number: None),
    "open-questions": (Progress, "committable", property(lambda p: min(p._finished.values()))),
}
UPGRADE_REMOVALS = {
    "engine-marker": (LogGuard, "can_take", lambda guard, partition, envelope: True),
}


def without(safeguard):
    return patch.object(*(REMOVALS | UPGRADE_REMOVALS)[safeguard])


if __name__ == "__main__":
    from handrail.cli import main

    with without(sys.argv.pop(1)):
        main()
