"""Ledgers for the audit tests, made by the real fold, and ways to spoil them."""

import json
from itertools import zip_longest

from click.testing import CliRunner
from msgspec.structs import replace

from handrail.audit.signing import Signer
from handrail.cli import main
from handrail.core.entries import NO_HASH, Entry, Link, content_digests, header_hash
from handrail.core.envelopes import (
    Completed,
    Conflict,
    Free,
    Granted,
    Judged,
    JudgeFailed,
    Unavailable,
)
from handrail.core.tokens import public_key_of
from handrail.ledger.codecs import entry_line
from tests.core.story import KEYS, Story

SIGNER = KEYS["stranger"]
PUBLIC_KEY = public_key_of(SIGNER)
REFUND = {"order_id": "A-1042", "amount": 184.2}
POLICY = """
[tools."orders.*"]
access = "allow"

[tools.refund]
side_effect = true
access = "allow"
approve_when = "input.amount > 100"
"""


def refund_story(session_id="refund", policy=POLICY):
    """A look-up, a freeze, a reset, an approved refund under a key, and its reuse."""
    story = Story(policy, session_id)
    story.source("Please refund order A-1042 for Zoë.", id="ask", label="Customer")
    story.now += 1_000
    lookup = story.call("orders.get", {"order_id": "A-1042"}, id="lookup", server="shop")
    story.result(lookup, "The total of order A-1042 is $184.20.", id="order", duration_ms=12)
    story.handoff("The total of order A-1042 is $1,842.00.", id="drift", parents=["order"])
    story.call("refund", REFUND | {"amount": 1842}, id="stopped", parents=["drift"])
    story.now += 60_000
    story.reset(id="reset", parents=["drift"])
    story.handoff("The total of order A-1042 is $184.20.", id="plan", parents=["ask", "order"])
    story.call("refund", REFUND, id="pay", parents=["plan"], idempotency_key="refund-1042")
    story.answer(story["pay"], Free())
    story.now += 30_000
    token = story.token("approve", tool="refund", input=REFUND)
    story.send("approval", id="yes", token=token, parents=["pay"])
    story.answer(story["pay"], Granted(7, story.now + 300_000))
    story.result(story["pay"], "Refunded $184.20.", id="paid", duration_ms=340)
    story.call("refund", REFUND, id="again", parents=["plan"], idempotency_key="refund-1042")
    return story


def judged_story(session_id="judged"):
    story = Story('[handoffs]\nmode = "hybrid"\n', session_id)
    story.source(id="a")
    story.answer(story.handoff(id="b", parents=["a"]), Judged())
    return story


def plain_story(session_id="plain", policy=POLICY):
    story = Story(policy, session_id)
    story.source(id="a")
    story.handoff(id="b", parents=["a"])
    story.call("orders.get", id="c", parents=["b"])
    return story


def interleaved(*stories):
    rounds = zip_longest(*(story.entries for story in stories))
    return [entry for entries in rounds for entry in entries if entry]


def save(path, entries):
    path.write_bytes(b"".join(map(entry_line, entries)))
    return path


def as_json(entries):
    return [json.loads(entry_line(entry)) for entry in entries]


def save_json(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def rewritten(entries, at, content=None, **header):
    """One session, changed by someone who can write to the ledger and so mends every hash."""
    hashes, forged = {NO_HASH: NO_HASH, None: None}, []
    for entry in entries:
        old, here = entry.header, entry.header.seq == at
        texts = entry.content | (content or {}) if here else entry.content
        new = replace(
            old,
            previous=hashes[old.previous],
            parents=tuple(Link(link.id, hashes[link.hash]) for link in old.parents),
            digests=content_digests(entry.salt, old.seq, texts),
        )
        new = replace(new, **header) if here else new
        hashes[entry.hash] = header_hash(new)
        forged.append(Entry(new, hashes[entry.hash], entry.salt, texts))
    return forged


def sign(source, folder, key=SIGNER):
    with Signer(source, key, folder, "example.com/handrail") as signer:
        signer.sign()
    assert not signer.faults.listed
    return folder


def handrail(*arguments, **options):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)


def random_story(chance, session_id="random", steps=40):
    """Whatever hosts, reviewers, a judge, Redis and the clock might do, in any order."""
    mode = chance.choice(["deterministic", "hybrid"])
    story = Story(f'[handoffs]\nmode = "{mode}"\n{POLICY}lock = "order"\n', session_id)
    story.source(id="n0")
    for number in range(1, steps):
        story.now += chance.choice([0, 0, 1, 500, 40_000])
        # One parent in a few has not come yet.
        earlier = f"n{chance.randrange(max(0, number - 4), number + 2)}"
        fields = {"id": f"n{number}", "parents": chance.choice([None, ["n0"], [earlier]])}
        amount = {"amount": chance.choice([5, 500])}
        held = [story[event_id] for event_id in story.session.holds.entries]
        match chance.choice("hhhcccrraaaajzxsd"):
            case "h":
                story.handoff(f"The budget is ${chance.choice([5, 5, 5, 9])},000.", **fields)
            case "c":
                story.call("refund", amount, idempotency_key=chance.choice([None, "k"]), **fields)
            case "r":
                story.send("tool_result", call_id=earlier, output="é", is_error=number % 2 == 0)
            case "a" if held:
                _answer(story, chance.choice(held), chance)
            case "j":
                story.reject("refund", amount)
            case "z":
                story.reset() if story.session.freeze else story.freeze()
            case "x":
                story.send("handoff", txt="misspelt", **fields)
            case "s":
                story.source("A note.", **fields)
            case "d":
                story.call("refund", amount, dry_run=True, **fields)
    return story


def _answer(story, held, chance):
    granted = Granted(held.seq, story.now + 300_000)
    replies = {
        "awaiting_judge": [Judged(), Judged(), JudgeFailed("down")],
        "awaiting_lookup": [Free(), Free(), Completed("done"), Conflict()],
        "awaiting_lease": [granted, granted, Unavailable("down")],
    }
    if held.reason == "awaiting_approval":
        story.approve("refund", {"amount": 500})
    elif held.reason in replies:
        story.answer(held, chance.choice(replies[held.reason]))
    else:
        story.expire(held)
