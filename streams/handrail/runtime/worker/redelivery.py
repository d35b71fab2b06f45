"""Deciding an envelope for which the table may already hold entries.

No entry is ever written differently (G5). This engine's own entries come out the same again. An
earlier engine's stand as they are, and if a crash cut them short, this engine writes the rest.
"""

import logging
from collections.abc import Iterator

from handrail.core.entries import ENGINE, Entry
from handrail.core.envelopes import Answer, Envelope
from handrail.core.fold import Asking, Refusal, Step, Undecided, begin_step
from handrail.core.policy import Policy
from handrail.runtime.session_cache import CachedSession
from handrail.runtime.worker.sessions import SessionStates

log = logging.getLogger(__name__)

_FULL = Refusal(Undecided.SESSION_FULL, "the session had reached its limit of entries")


def decide_again(
    states: SessionStates, cached: CachedSession, envelope: Envelope, offset: int, policy: Policy
) -> Asking[Step]:
    """The step's entries include the stored ones, whose decisions may never have been sent."""
    session = cached.session
    stored, following = _split(states.stored(cached.partition, session.id, session.seq), offset)
    cached.table_is_ahead = following is not None
    kept = [entry for entry in stored if entry.header.engine < ENGINE]
    if following is None or following.header.engine == ENGINE:
        step = yield from begin_step(session, envelope, offset, policy, kept)
        decided = kept + step.entries
        # A crash may have cut the stored entries short, but then nothing follows them.
        if stored == (decided if following else decided[: len(stored)]):
            return Step(decided, step.repeated, step.refused)
        log.warning(
            "kept stored entries that differ from today's", extra={"facts": {"offset": offset}}
        )
        cached.session = session = states.rebuilt(cached.partition, session.id, offset).session
    body = envelope.body
    known = not isinstance(body, Answer) and body.id in session.lineage.nodes
    if following is None or known:
        step = yield from begin_step(session, envelope, offset, policy, stored)
        return Step(stored + step.entries, step.repeated, step.refused)
    for entry in stored:
        session.evolve(entry)
    recorded = isinstance(body, Answer) or body.id in session.lineage.nodes
    return Step(stored, refused=None if recorded else _FULL)


def _split(entries: Iterator[Entry], offset: int) -> tuple[list[Entry], Entry | None]:
    """The entries that this offset caused, and the one after them."""
    caused: list[Entry] = []
    for entry in entries:
        if entry.header.offset != offset:
            return caused, entry
        caused.append(entry)
    return caused, None
