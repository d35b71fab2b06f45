"""Seeded sessions of 1 KB events. No two texts are alike, so no cache flatters the detector."""

import json
import random
from itertools import pairwise

POLICY = '[tools."orders.*"]\naccess = "allow"\n'
EVENT_BYTES = 1024

_REGIONS = ["Lisbon", "Osaka", "Denver", "Nairobi", "Krakow", "Perth", "Quito", "Tallinn"]
_MONTHS = ["January", "March", "April", "June", "July", "September", "October", "December"]
_NOTE_WORDS = ["please", "parcel", "wrapped", "fragile", "porter", "evening", "knock", "gently"]
# Each fact as a source states it, and as an agent restates it.
_FACTS = [
    (
        "The {city} office spent ${n},000 on contractors during the quarter.",
        "Contractors cost the {city} office ${n}k in the quarter.",
    ),
    (
        "Orders from {city} rose by {m}% after the warehouse was reorganised.",
        "After the warehouse was reorganised, {city} orders rose by {m} percent.",
    ),
    (
        "The audit of the {city} accounts is due on {day} {month} 2026.",
        "The {city} accounts audit is due on {month} {day}, 2026.",
    ),
    (
        "Customers in {city} said that delivery was reliable and that support answered quickly.",
        "Delivery was reliable and support answered quickly, said customers in {city}.",
    ),
    (
        "The team in {city} will review the supplier's terms before the contract is renewed.",
        "Before the contract is renewed, the {city} team will review the supplier's terms.",
    ),
]


def texts(rng: random.Random, characters: int) -> tuple[str, str]:
    """A source of about this length, and a faithful handoff of it."""
    source, handoff, length = [], [], 0
    subjects: list[tuple[tuple[str, str], str]] = []
    while length < characters:
        subjects = subjects or rng.sample([(f, c) for f in _FACTS for c in _REGIONS], 40)
        (stated, restated), city = subjects.pop()
        values = {
            "city": city,
            "n": rng.randint(11, 999),
            "m": rng.randint(2, 60),
            "day": rng.randint(1, 28),
            "month": rng.choice(_MONTHS),
        }
        source.append(stated.format(**values))
        handoff.append(restated.format(**values))
        length += len(source[-1]) + 1
    return " ".join(source), " ".join(handoff)


def steps(rng: random.Random, session: str, kinds: list[str]) -> list[dict]:
    """A chain of events, each the child of the one before."""
    events: list[dict] = []
    stated, restated = texts(rng, EVENT_BYTES - 150)
    for number, kind in enumerate(kinds):
        event = {"type": kind, "session_id": session, "id": f"e{number}"}
        event["parents"] = [f"e{number - 1}"] if number else []
        if kind == "source":
            event["text"] = stated
        elif kind == "handoff":
            sentences = restated.split(". ")
            last = sentences.pop()
            rng.shuffle(sentences)
            event |= {"agent_id": "writer", "text": ". ".join([*sentences, last])}
        elif kind == "tool_call":
            note = " ".join(rng.choices(_NOTE_WORDS, k=120))
            arguments = {"order": 70_000 + number, "note": note}
            event |= {"agent_id": "writer", "tool": "orders.note", "input": arguments}
        else:
            stated, restated = texts(rng, EVENT_BYTES - 170)
            event |= {"call_id": f"e{number - 1}", "output": stated}
        events.append(event)
    return events


AGENT_RUN = ["source", "handoff", "tool_call", "tool_result"]
CALLS = ["source", "tool_call", "tool_result", "tool_call"]
HANDOFFS = ["source", "handoff", "handoff", "handoff"]


def sessions(name: str, count: int, kinds: list[str]) -> list[list[dict]]:
    rng = random.Random(name)
    return [steps(rng, f"{name}-{rng.getrandbits(64):016x}", kinds) for _ in range(count)]


def short_sessions(name: str, count: int) -> list[list[dict]]:
    """A source each, and in one session of every twenty a handoff too."""
    rng = random.Random(name)
    kinds = [HANDOFFS[:2], *[["source"]] * 19]
    return [steps(rng, f"{name}-{rng.getrandbits(64):016x}", kinds[n % 20]) for n in range(count)]


def table_session(session: str, tables: int, characters: int = 490_000) -> list[dict]:
    """Calls that each return a CSV table, and a faithful handoff of one row of the first."""
    rng = random.Random(session)
    events = [{"type": "source", "id": "ask", "text": "Look through the orders, and report."}]
    for table in range(tables):
        rows, length = ["order,city,items,total_usd,placed"], 0
        while length < characters - 100:
            total = f"{rng.randint(1_000, 999_999) / 100:.2f}"
            day = f"2026-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}"
            order = f"ORD-{table}{len(rows):05}"
            rows.append(f"{order},{rng.choice(_REGIONS)},{rng.randint(1, 40)},{total},{day}")
            length += len(rows[-1]) + 1
        if not table:
            order, city, _, total, day = rows[len(rows) // 2].split(",")
            text = f"Order {order} from {city} came to ${total}, and was placed on {day}."
        call = {"agent_id": "analyst", "tool": "orders.export", "input": {"page": table}}
        output = {"call_id": f"call-{table}", "output": "\n".join(rows)}
        events.append({"type": "tool_call", "id": f"call-{table}", **call})
        events.append({"type": "tool_result", "id": f"result-{table}", **output})
    events.append({"type": "handoff", "id": "report", "agent_id": "analyst", "text": text})
    for before, event in pairwise(events):
        event["parents"] = [before["id"]]
    return [event | {"session_id": session} for event in events]


def encoded(event: dict) -> bytes:
    return json.dumps(event).encode()
