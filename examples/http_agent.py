"""A host that guards a refund through the HTTP API, with nothing but the standard library.

    handrail keygen ops.key            # and list the public key in examples/http_policy.toml
    handrail serve --policy examples/http_policy.toml
    python examples/http_agent.py      # then approve the refund in the console

HANDRAIL_URL and HANDRAIL_API_KEY name another server, and an agent's key for it.
"""

import json
import os
import sys
import time
from urllib.error import HTTPError
from urllib.request import Request, urlopen
from uuid import uuid4

URL = os.environ.get("HANDRAIL_URL", "http://127.0.0.1:8470")
HEADERS = {
    "Content-Type": "application/json",
    "Authorization": f"Bearer {os.environ.get('HANDRAIL_API_KEY', '')}",
}
SESSION = f"support-{uuid4().hex[:12]}"


def post(event, wait):
    request = Request(f"{URL}/api/events?wait={wait}", json.dumps(event).encode(), HEADERS)
    try:
        with urlopen(request, timeout=wait + 40) as response:
            return json.load(response)
    except HTTPError as error:
        sys.exit(f"{error.code}: {json.load(error)['message']}")


def submit(kind, *parents, **fields):
    """The final decision on a new event."""
    event = {"type": kind, "session_id": SESSION, "id": uuid4().hex, **fields}
    event["parents"] = [parent["event_id"] for parent in parents]
    decision = post(event, wait=0)
    if decision["reason"] == "awaiting_approval":
        print(f"Waiting for a reviewer: {URL}/#/session?id={SESSION}", flush=True)
    # The same event again changes nothing, and waits for its latest decision.
    while decision["verdict"] == "hold":
        decision = post(event, wait=30)
    print(f"{kind:<12}{decision['verdict']:<7}{decision['message']}", flush=True)
    return decision


def use_tool(parent, tool, **arguments):
    """Runs the tool once, only on an `allow` that has not expired, and reports its result."""
    call = submit("tool_call", parent, agent_id="support", tool=tool.__name__, input=arguments)
    if call["verdict"] != "allow" or call["expires_at"] <= time.time() * 1000:
        sys.exit(f"{tool.__name__} was not run.")
    return submit("tool_result", call, call_id=call["event_id"], output=tool(**arguments))


def get_order(order_id):
    return f"Order {order_id} came to $840.00 and arrived damaged."


def refund(order_id, amount):
    print(f"Refunding ${amount} on {order_id}.", flush=True)
    return f"Refunded ${amount}."


ticket = submit("source", label="Ticket", text="Order A-17 arrived damaged. Please refund it.")
order = use_tool(ticket, get_order, order_id="A-17")
plan = submit("handoff", order, agent_id="triage", text="Order A-17 came to $840.")
use_tool(plan, refund, order_id="A-17", amount=840)
