"""The packet that tells a host how to go on after drift or a freeze."""

from collections.abc import Iterable
from itertools import islice

from msgspec.structs import replace

from handrail.core.decisions import Recovery, decision_of
from handrail.core.events import Handoff
from handrail.core.holds import WaitList
from handrail.core.limits import (
    CONTAMINATED_IDS,
    GUARDRAIL_CHARACTERS,
    RECOVERY_IDS_BYTES,
    first_within,
)
from handrail.core.lineage import EventState
from handrail.core.session import SessionState
from handrail.core.wording import clipped, quoted


def after_drift(
    session: SessionState, handoff: Handoff, parents: tuple[str, ...], *, frozen: bool
) -> Recovery:
    packet = _packet(session, session.lineage.stage_behind(parents), frozen=frozen)
    return replace(
        packet,
        rejected_id=handoff.id,
        rejected_text=handoff.text,
        contaminated=_descendants(session, handoff.id),
        retry_agent_id=handoff.agent_id,
        retry_parents=_few(parents[::-1])[::-1],
        steps=(*packet.steps, f"Have {quoted(handoff.agent_id)} try again, under a new event ID."),
    )


def after_order(session: SessionState) -> Recovery:
    if session.freeze is not None and (earlier := decision_of(session.freeze).recovery):
        return earlier
    leaves = _few(reversed(session.lineage.leaves))[::-1]
    return replace(_packet(session, session.lineage.last_stage, frozen=True), retry_parents=leaves)


def _packet(session: SessionState, stage: EventState | None, *, frozen: bool) -> Recovery:
    steps = ["Give the agent the findings."]
    if frozen:
        steps = ["Stop the run.", "Have a reviewer read the cause and sign a reset."]
    if stage:
        steps.append(f"Go back to the text of {quoted(stage.first.header.event_id)}.")
    if session.guardrails:
        steps.append("Give the agents the guardrail again.")
    return Recovery(
        last_verified_id=stage.first.header.event_id if stage else None,
        last_verified_text=stage.first.text if stage else None,
        guardrail=session.guardrail and clipped(session.guardrail, GUARDRAIL_CHARACTERS),
        steps=tuple(steps),
    )


def _descendants(session: SessionState, event_id: str) -> tuple[str, ...]:
    """The event and what waits on it. Nothing else can follow an event that was never allowed."""
    found, seen = [event_id], {event_id}
    for ancestor in found:
        if len(found) >= CONTAMINATED_IDS:
            break
        children = [c for c in session.holds.watching(WaitList.PARENT, ancestor) if c not in seen]
        seen.update(children)
        found += children
    return _few(found)


def _few(event_ids: Iterable[str]) -> tuple[str, ...]:
    return first_within(islice(event_ids, CONTAMINATED_IDS), RECOVERY_IDS_BYTES)
