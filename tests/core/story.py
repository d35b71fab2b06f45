"""Drives the fold by hand, with a clock that the test turns."""

from hashlib import sha256
from itertools import count

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from handrail.analysis import Analyser
from handrail.core.admission import admit
from handrail.core.canonical import canonical
from handrail.core.decisions import decision_of
from handrail.core.envelopes import Answer, Envelope, Expired, Granted
from handrail.core.fold import step
from handrail.core.limits import Limits
from handrail.core.policy import Policy
from handrail.core.questions import questions_of
from handrail.core.recording import envelopes_of
from handrail.core.session import SessionState
from handrail.core.tokens import TOKEN_FORMAT, Order, Token, input_digest, public_key_of, sign

START = 1_800_000_000_000
KEYS = {
    name: Ed25519PrivateKey.from_private_bytes(sha256(name.encode()).digest())
    for name in ("ops", "finance", "stranger")
}
REVIEWERS = f"""
[reviewers]
ops = "{public_key_of(KEYS["ops"])}"
finance = "{public_key_of(KEYS["finance"])}"
"""


class Story:
    def __init__(self, policy="", session_id="s1"):
        self.policy = Policy(policy + REVIEWERS)
        self.session = SessionState(session_id)
        self.now = START
        self.analyse = Analyser()
        self.log = []
        self.entries = []
        self._ids = count(1)

    def submit(self, body):
        offset = len(self.log)
        salt = sha256(f"{self.session.id}{offset}".encode()).hexdigest()[:32]
        envelope = Envelope(received_at=self.now, salt=salt, policy=self.policy.digest, body=body)
        self.log.append((envelope, self.policy))
        self.step = step(self.session, envelope, offset, self.policy, self.analyse)
        self.entries += self.step.entries
        return self.step

    def send(self, type, id=None, **fields):
        """The event's decision so far, or None if it has none."""
        id = id or f"e{next(self._ids)}"
        event = {"type": type, "session_id": self.session.id, "id": id, **fields}
        self.submit(admit(event, self.policy.limits))
        return self[id]

    def __getitem__(self, id):
        node = self.session.lineage.nodes.get(id)
        return node and decision_of(node.last)

    def source(self, text="The budget is $5k.", **fields):
        return self.send("source", text=text, **fields)

    def handoff(self, text="The budget is $5,000.", **fields):
        return self.send("handoff", agent_id="writer", text=text, **fields)

    def call(self, tool, input=None, **fields):
        return self.send("tool_call", agent_id="writer", tool=tool, input=input or {}, **fields)

    def result(self, call, output="ok", **fields):
        return self.send("tool_result", call_id=call.event_id, output=output, **fields)

    def token(self, action, by="ops", input=None, **claims):
        number = next(self._ids)
        defaults = {
            "format": TOKEN_FORMAT,
            "reviewer": public_key_of(KEYS[by]),
            "deployment": self.policy.tables.deployment,
            "session_id": self.session.id,
            "id": f"t{number}",
            "issued": self.now / 1000 + number / 1e6,
            "expires": self.now // 1000 + 900,
        }
        if input is not None:
            claims["input_digest"] = input_digest(canonical(input, Limits()))
        return sign(Token(action=Order(action), **defaults | claims), KEYS[by])

    def approve(self, tool, input, **claims):
        return self.send("approval", token=self.token("approve", tool=tool, input=input, **claims))

    def reject(self, tool, input, **claims):
        return self.send("approval", token=self.token("reject", tool=tool, input=input, **claims))

    def freeze(self, **claims):
        return self.send("freeze", token=self.token("freeze", **claims))

    def reset(self, **fields):
        freeze_hash = self.session.freeze and self.session.freeze.hash
        return self.send("reset", token=self.token("reset", freeze_hash=freeze_hash), **fields)

    def start(self, call, **fields):
        return self.send("tool_start", call_id=call.event_id, **fields)

    def settle(self, call, result=None):
        return self.send("settle", token=self.token("settle", call_id=call.event_id, result=result))

    def grant(self, held):
        return self.answer(held, Granted(held.seq, self.now + 300_000))

    def lease_of(self, call):
        return self.session.lineage.nodes[call.event_id].last.lease

    def assert_replays(self):
        """The ledger alone gives the same entries again."""
        policies = {policy.digest: policy for _, policy in self.log}
        session, again = SessionState(self.session.id), []
        for offset, envelope in envelopes_of(self.entries):
            policy = policies[envelope.policy]
            again += step(session, envelope, offset, policy, self.analyse).entries
        assert again == self.entries

    @property
    def told(self):
        """What the last step told Redis."""
        return [question.ask for question in self.asked if question.deadline is None]

    def answer(self, held, reply):
        self.submit(Answer(self.session.id, held.seq, reply))
        return self[held.event_id]

    def expire(self, held):
        self.now = max(self.now, held.expires_at)
        return self.answer(held, Expired())

    @property
    def asked(self):
        """The questions of the last step."""
        return [question for entry in self.step.entries for question in questions_of(entry)]
