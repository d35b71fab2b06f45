"""What the client's tests share: one policy, its reviewers, and a way to drive either guard."""

import asyncio
import inspect
import threading
import time
import uuid

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from handrail import Policy, Reviewer
from handrail.client import AsyncCall, AsyncFeed, AsyncSession, AsyncTools

OPS, FINANCE = (Reviewer(Ed25519PrivateKey.from_private_bytes(bytes([n]) * 32)) for n in (1, 2))

POLICY = Policy(f"""
deployment = "shop"

[reviewers]
ops = "{OPS.public_key}"
finance = "{FINANCE.public_key}"

[limits]
text_characters = 60_000
json_depth = 8

[tools.lookup]
[tools.erase]
access = "deny"

[tools.send]
side_effect = true
access = "allow"

[tools.brief]
side_effect = true
access = "allow"
lease_seconds = 1

[tools.ship]
side_effect = true
access = "allow"
lock = "order:{{order}}"

[tools.refund]
side_effect = true

[tools.credit]
side_effect = true
access = "allow"
grounded = ["amount"]

[tools.deploy]
side_effect = true
approvers = ["finance"]

[tools.wire]
side_effect = true
quorum = 2
""")
OPS.deployment = FINANCE.deployment = "shop"

DEMO_VERDICTS = "allow allow freeze block block allow block hold allow reuse allow allow"

ORDER = "Order 17 cost $84.20."


def unique(word):
    return f"{word}-{uuid.uuid4().hex[:8]}"


def until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def first_held(guard, session):
    return until(lambda: guard.pending(session.id).calls)[0]


class Counting:
    """A tool that remembers each input that it ran on."""

    def __init__(self, result="done"):
        self.result, self.inputs = result, []

    def __call__(self, **arguments):
        self.inputs.append(arguments)
        return self.result


class Gate:
    """A tool or an agent that stays in progress until it is let through."""

    def __init__(self, result="done"):
        self.result, self.entered, self.opened = result, threading.Event(), threading.Event()

    def __call__(self, *_, **__):
        self.entered.set()
        assert self.opened.wait(120)
        return self.result


class Awaited:
    """An async object whose coroutines are run on a loop in another thread."""

    def __init__(self, target, loop):
        self._target, self._loop = target, loop

    def __getattr__(self, name):
        member = getattr(self._target, name)
        if not inspect.ismethod(member):
            return member
        return lambda *given, **named: self.adopt(member(*given, **named))

    def adopt(self, value):
        if inspect.iscoroutine(value):
            value = asyncio.run_coroutine_threadsafe(value, self._loop).result()
        wrapped = isinstance(value, AsyncSession | AsyncCall | AsyncTools | AsyncFeed)
        return Awaited(value, self._loop) if wrapped else value
