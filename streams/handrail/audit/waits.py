"""What was asked and answered in the past, found again by event and question, never by seq."""

from itertools import zip_longest

from msgspec import Struct

from handrail.audit.lineage import Node
from handrail.core.entries import Entry
from handrail.core.envelopes import Completed, Conflict, Free, Granted, Reply, reply_in
from handrail.core.verdicts import Reason, Verdict


class Wait(Struct, eq=False):
    """One recorded hold."""

    hold: Entry
    end: Entry | None
    reply: Reply | None
    used: bool = False

    def bears_on(self, held: Entry) -> bool:
        """Whether this wait's answer is also the answer to another hold of the same event."""
        then, now = self.hold.lease, held.lease
        same_question = self.hold.header.reason == held.header.reason
        if then is None or now is None:
            return same_question
        if then.deployment != now.deployment:
            return False
        # What has become of the key is so whichever lock goes with it.
        about_key = isinstance(self.reply, Completed | Conflict) or (
            isinstance(self.reply, Granted) and now.lock is None
        )
        return about_key or (same_question and then.lock == now.lock)

    def answer(self, held: Entry, time: int) -> Reply:
        reply, then, now = self.reply, self.hold.lease, held.lease
        assert reply is not None and self.end is not None
        if not (isinstance(reply, Granted) and then and now):
            self.used = True
            return reply
        if held.header.reason == Reason.AWAITING_LOOKUP:
            return Free()
        self.used = True
        left_ms = reply.expires_at - self.end.header.time + now.duration_ms - then.duration_ms
        return Granted(reply.fence, time + left_ms)


def waits_of(node: Node) -> list[Wait]:
    return [
        Wait(hold, end, None if end is None else reply_in(end))
        for hold, end in zip_longest(node.entries, node.entries[1:])
        if hold.header.verdict is Verdict.HOLD
    ]
