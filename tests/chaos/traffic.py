"""A seeded mix of every event type, from hosts and reviewers that react to decisions."""

import asyncio
import json
import random
from itertools import count

from handrail.core.canonical import canonical
from handrail.core.limits import Limits
from handrail.core.policy import Policy
from handrail.core.tokens import TOKEN_FORMAT, Order, Token, input_digest, public_key_of, sign
from tests.core.story import KEYS, REVIEWERS
from tests.stream.events import call, handoff, result, source

DOCK_LIMIT = "1.1"
"""Each dock has two orders, and room for only one of them."""

POISON = (
    b"",
    b"\xff\xfe\x00",
    b"\xc3\x01" + bytes(30),
    b"\x00\x00\x00\x00\x07not in any registry",
    b'{"type": "source", "text": "no IDs"}',
    b"[" * 5_000,
)


def policy(revision):
    return Policy(f"""
revision = {revision}
[handoffs]
mode = "hybrid"
[judge]
timeout_seconds = 6
[timeouts]
parent_seconds = 8
approval_seconds = {9 + revision % 3}
lease_wait_seconds = 8
[tools.search]
access = "{"deny" if revision % 3 == 0 else "allow"}"
[tools.refund]
side_effect = true
lease_seconds = 20
[tools.ship]
side_effect = true
access = "allow"
lock = "dock:{{dock}}"
lease_seconds = 20
[budgets.docks]
tools = ["ship"]
per = "{{dock}}"
sum = "weight"
limit = {DOCK_LIMIT}
window_seconds = 86400
{REVIEWERS}""")


async def judge(request):
    """Slow and inconstant: asked twice, it may well answer differently."""
    await asyncio.sleep(random.choice([0, 0.05, 0.3, 1.5] * 8 + [60]))
    if random.random() < 0.03:
        raise RuntimeError("the judge broke")
    return [{"message": "objection"}] if random.random() < 0.1 else []


class Traffic:
    """Each method returns records, as (event type, bytes)."""

    def __init__(self, rng, clock):
        self._rng, self._clock = rng, clock
        self._numbers = count()
        self._stories = 0
        self._calls = set()
        self._answered = set()

    def story(self):
        rng = self._rng
        self._stories += 1
        session = f"s{self._stories}"
        events = [source(session)]
        if rng.random() < 0.5:
            figure = rng.choice(["$5,000"] * 3 + ["$50,000"])
            events.append(handoff(session, text=f"The budget is {figure}."))
        parent = events[-1]["id"]
        for number in range(rng.randint(1, 2)):
            events += self._call(session, f"c{number}", parent)
        extras = [
            rng.choice(events),
            source(session, text="The same ID, with other content."),
            handoff(session, id="orphan", parents=["nobody"]),
            {"type": "handoff", "session_id": session, "id": "malformed"},
            {"type": "close", "session_id": session, "id": "end", "parents": [parent]},
        ]
        events += [extra for extra in extras if rng.random() < 0.12]
        if rng.random() < 0.05:
            events.append(self._order("freeze", session, Order.FREEZE))
        if rng.random() < 0.15:
            events.append(self._order("erase", session, Order.ERASE))
        if rng.random() < 0.3:
            rng.shuffle(events)
        poison = [(rng.choice(["handoff", "tool_call", "approval"]), rng.choice(POISON))]
        return _records(events) + (poison if rng.random() < 0.1 else [])

    def late_events(self):
        """For sessions that may have been archived by now."""
        sessions = [f"s{number + 1}" for number in range(self._stories)]
        events = [source(session, "late") for session in sessions]
        events += [self._order("erase", session, Order.ERASE) for session in sessions]
        return _records(self._rng.sample(events, len(sessions)))

    def react(self, decision):
        session, key = decision.session_id, (decision.session_id, decision.event_id)
        if not decision.final or key in self._answered:
            return []
        self._answered.add(key)
        if decision.verdict == "freeze":
            frozen = decision.entry_hash
            return _records([self._order("reset", session, Order.RESET, freeze_hash=frozen)])
        if decision.verdict != "allow" or key not in self._calls:
            return []
        luck, call_id = self._rng.random(), decision.event_id
        if luck < 0.05:
            return _records([self._order("settle", session, Order.SETTLE, call_id=call_id)])
        ending = {"is_error": luck < 0.2, "outcome_unknown": luck > 0.95}
        events = [result(session, f"{call_id}-result", call_id, **ending)]
        if self._rng.random() < 0.1:
            events.append(self._order("erase", session, Order.ERASE))
        return _records(events)

    def _call(self, session, call_id, parent):
        rng = self._rng
        self._calls.add((session, call_id))
        # Neighbouring stories draw on the same few keys and locks, so they contend.
        order = self._stories // 4 + rng.randint(0, 1)
        tool = rng.choice(["search", "refund", "ship", "ship"])
        arguments = {"order": order, "dock": order // 2, "weight": 0.6}
        key = None if tool == "search" else f"{tool}-{order}"
        events = [call(session, call_id, tool, [parent], arguments, idempotency_key=key)]
        if rng.random() < 0.05:
            events.append(result(session, f"{call_id}-early", call_id))
        if tool == "refund" and rng.random() < 0.8:
            action = rng.choice([Order.APPROVE] * 5 + [Order.REJECT])
            digest = input_digest(canonical(arguments, Limits()))
            events.append(self._order("approval", session, action, tool=tool, input_digest=digest))
        return events

    def _order(self, kind, session, action, **claims):
        name = f"order-{next(self._numbers)}"
        token = Token(
            format=TOKEN_FORMAT,
            reviewer=public_key_of(KEYS["ops"]),
            deployment="default",
            session_id=session,
            id=name,
            expires=self._clock() // 1000 + 900,
            action=action,
            **claims,
        )
        return {"type": kind, "session_id": session, "id": name, "token": sign(token, KEYS["ops"])}


def _records(events):
    return [(event["type"], json.dumps(event).encode()) for event in events]
