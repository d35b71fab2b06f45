"""The deployment that the jobs share, and the commands that its reviewers and auditor type."""

import json

from click.testing import CliRunner

from handrail import Reviewer
from handrail.cli import main
from tests.stack import PATIENCE_SECONDS

KEYS = {name: Reviewer.generate() for name in ("ana", "ben", "signer")}

POLICY = f"""
deployment = "production"

[reviewers]
ana = "{KEYS["ana"].public_key}"
ben = "{KEYS["ben"].public_key}"

[tools."web.search"]
[tools."orders.get"]
[tools.shell]

[tools.publish]
side_effect = true

[tools.refund]
side_effect = true
access = "allow"
approve_when = "input.amount_cents > 5000"
grounded = ["order_id", "amount_cents"]
lock = "order:{{order_id}}"

[tools.deploy]
side_effect = true
access = "allow"
approve_when = "input.environment == 'production'"
quorum = 2
grounded = ["service", "commit"]
lock = "deploy:{{service}}:{{environment}}"
"""


class Desk:
    def __init__(self, stack, folder):
        self._stack, self._folder = stack, folder
        for name, key in KEYS.items():
            key.save(folder / f"{name}.key")

    def run(self, *words):
        """What a command prints, given that it succeeds."""
        return _succeed(*words, *self._stack.options)

    def sign(self, reviewer, order, session, *words):
        key = self._folder / f"{reviewer}.key"
        return self.run(order, "--session", session.id, "--key", key, "--yes", *words)

    def await_held_call(self, session, job):
        """What `handrail pending` prints, once `job` has a call waiting for approval."""

        def held():
            assert not job.done(), job.result(PATIENCE_SECONDS)
            listed = self.run("pending")
            return session.id in listed and listed

        return self._stack.until(held)

    def audit(self, session):
        """Sign, export and verify a session, and replay the log. Gives the exported events."""
        export, signed = self._folder / "export.json", ("--checkpoints", self._folder / "signed")
        self.run("checkpoint", "--key", self._folder / "signer.key", *signed)
        self.run("export", "--session", session.id, "-o", export, *signed)
        public_key = KEYS["signer"].public_key
        assert "Your key signed" in _succeed("verify", export, "--public-key", public_key)
        assert "byte for byte" in self.run("replay")
        return json.loads(_succeed("show", session.id, export, "--json"))["chain"]


def _succeed(*words):
    done = CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout
