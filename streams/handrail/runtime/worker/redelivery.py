"""Deciding an envelope for which the table may already hold entries.

No entry is ever written differently (G5). This engine's own entries come out the same again. An
earlier engine's stand as they are, and if a crash cut them short, this engine writes the rest.
"""

import logging

from handrail.core.entries import ENGINE
from handrail.core.envelopes import Envelope
from handrail.core.fold import Asking, DeadLetterCause, Refusal, Step, begin_step
from handrail.core.policy import Policy
from handrail.runtime.session_cache import CachedSession
from handrail.runtime.worker.sessions import SessionStates

log = logging.getLogger(__name__)

_FULL = Refusal(DeadLetterCause.SESSION_FULL, "the session had reached its limit of entries")


def decide_again(
    states: SessionStates, cached: CachedSession, envelope: Envelope, offset: int, policy: Policy
) -> Asking[Step]:
    """The step's entries include the stored ones, whose decisions may never have been sent."""
    session = cached.session
    stored, following = states.caused_by(cached, offset)
    cached.table_is_ahead = following is not None
    kept = [entry for entry in stored if entry.header.engine < ENGINE]
    if following is None or following.engine == ENGINE:
        step = yield from begin_step(session, envelope, offset, policy, kept)
        decided = kept + step.entries
        # A crash may have cut the stored entries short, but then nothing follows them.
        if stored == (decided if following else decided[: len(stored)]):
            return Step(decided, step.repeated, step.refused)
        log.warning(
            "kept stored entries that differ from today's", extra={"facts": {"offset": offset}}
        )
        cached.session = session = states.rebuilt(cached.partition, session.id, offset).session
    event_id = getattr(envelope.body, "id", None)
    if following is None or event_id in session.lineage.nodes:
        step = yield from begin_step(session, envelope, offset, policy, stored)
        return Step(stored + step.entries, step.repeated, step.refused)
    for entry in stored:
        session.evolve(entry)
    recorded = event_id is None or event_id in session.lineage.nodes
    return Step(stored, refused=None if recorded else _FULL)
