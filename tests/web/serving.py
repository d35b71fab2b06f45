"""A real server on a free loopback port, with a guard in its process or over Kafka."""

import time
from contextlib import ExitStack, contextmanager
from itertools import count

import httpx

from handrail import Guard, Policy, Reviewer, Scope
from handrail.http_server import in_background, listen, url_of
from handrail.web import ApiKeys, make_app

OPS, FINANCE = Reviewer.generate(), Reviewer.generate()
POLICY = f"""
[reviewers]
ops = "{OPS.public_key}"
finance = "{FINANCE.public_key}"

[tools."orders.*"]
access = "allow"

[tools."refund*"]
side_effect = true

[tools.wire]
side_effect = true
quorum = 2

[tools.deploy]
lock = "deploy:{{service}}"
lease_seconds = 1
"""
SECRETS = {name: f"{name}-0123456789abcdef" for name in ("agent", "reviewer", "auditor")}
KEYS = "".join(
    f'[keys.{role}]\nrole = "{role}"\nsecret = "{secret}"\n'
    f'[keys.acme-{role}]\nrole = "{role}"\nsecret = "acme-{secret}"\nsession_prefix = "acme/"\n'
    for role, secret in SECRETS.items()
)

_numbers = count()


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never came to pass"
        time.sleep(0.02)
    return result


def edit(path, old, new, in_place=True):
    """As an editor would, or as `sed -i` does, which puts another file in its place."""
    edited = path.read_bytes().replace(old, new, 1)
    if not in_place:
        path.unlink()
    path.write_bytes(edited)


def cut_last_line(path):
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:-1]))


class Served:
    def __init__(self, url, guard):
        self.url, self.guard = url, guard
        self.clients = {}

    def client(self, key=None):
        if key not in self.clients:
            secret = key and f"{key}-0123456789abcdef"
            headers = {"Authorization": f"Bearer {secret}"} if key else {}
            self.clients[key] = httpx.Client(
                base_url=self.url, headers=headers, timeout=120, trust_env=False
            )
        return self.clients[key]

    def close(self):
        for client in self.clients.values():
            client.close()

    def story(self, session_id=None):
        return Story(self, session_id or f"session-{next(_numbers)}")


class Story:
    """One session, told through the API."""

    def __init__(self, served, session_id):
        self.served, self.id = served, session_id

    def post(self, type, id, key="agent", wait=0, **fields):
        event = {"type": type, "session_id": self.id, "id": id, **fields}
        return self.served.client(key).post("/api/events", json=event, params={"wait": wait})

    def send(self, type, id, **fields):
        return self.post(type, id, **fields).raise_for_status().json()

    def source(self, text="The budget is $5k.", id="a", **fields):
        return self.send("source", id, text=text, parents=[], **fields)

    def handoff(self, id, text, *parents, agent_id="writer"):
        return self.send("handoff", id, agent_id=agent_id, text=text, parents=parents or ["a"])

    def call(self, id, tool, input, *parents, **fields):
        fields = {"agent_id": "support", "parents": parents or ["a"]} | fields
        return self.send("tool_call", id, tool=tool, input=input, **fields)

    def order(self, type, token, **options):
        options = {"key": "reviewer", "wait": 30} | options
        return self.post(type, f"order-{next(_numbers)}", token=token, **options)

    def approve(self, tool, input, reviewer=OPS, **options):
        return self.order("approval", reviewer.approve(Scope(self.id, tool, input)), **options)

    def frozen(self):
        self.source(label="Budget")
        assert self.handoff("b", "The budget is $50,000.")["verdict"] == "freeze"
        return self

    def held(self, tool="refund", input=None, **fields):
        self.source("Refund $840 on order A-17.")
        decision = self.call("c", tool, input or {"amount": 840}, **fields)
        assert decision["reason"] == "awaiting_approval"
        return self

    def leased(self):
        self.source()
        assert self.call("c", "deploy", {"service": self.id}, wait=30)["verdict"] == "allow"
        return self

    def erase(self):
        return self.order("erase", OPS.erase(self.id), wait=100).json()["erasure"]

    def read(self, route="session", key="auditor", **query):
        params = {"session_id": self.id, **query}
        return self.served.client(key).get(f"/api/{route}", params=params)

    def view(self, entries):
        """The session, once the server has followed the ledger this far."""
        return until(lambda: (v := self.read().json()).get("entries", 0) >= entries and v)


@contextmanager
def served(
    policy=POLICY,
    *,
    keys=KEYS,
    brokers=None,
    ledger=None,
    read_only=False,
    judge=None,
    port=0,
    around=None,
    **options,
):
    with ExitStack() as resources:
        guard = None
        if not read_only:
            own = {"policy": Policy(policy), "ledger": ledger, "judge": judge}
            guard = resources.enter_context(Guard(brokers=brokers) if brokers else Guard(**own))
        app = make_app(
            guard.as_async() if guard else ledger, keys=keys and ApiKeys(keys), **options
        )
        listener = resources.enter_context(listen("127.0.0.1", port))
        running = Served(url_of(listener), guard)
        resources.enter_context(in_background(around(app) if around else app, listener))
        resources.callback(running.close)
        yield running
