"""All that a rule may look at."""

from msgspec import Struct

from handrail.core.analysis import Analysis
from handrail.core.entries import Entry
from handrail.core.envelopes import Reply
from handrail.core.policy import Policy
from handrail.core.session import SessionState


class DecisionContext(Struct, frozen=True, gc=False):
    session: SessionState
    policy: Policy
    now: int
    parents: tuple[str, ...]
    """The parents that the event names, or those that it followed when it arrived."""
    held: Entry | None = None
    """The event's hold, if it is being looked at again."""
    reply: Reply | None = None
    """The answer to that hold."""
    analysis: Analysis | None = None
    """What an analyser found in this event, once a rule has asked."""

    @property
    def waited_for(self) -> str | None:
        return None if self.held is None else self.held.header.reason
