"""Runs a command beside two stacks, with Avro and JSON decisions, and a `handrail serve`."""

import os
import re
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.stack import running_stack

POLICY = Path(__file__).with_name("policy.toml").read_text()
API_KEYS = {"agent": "a" * 64, "reviewer": "b" * 64}


def serve(resources, stack):
    folder = Path(resources.enter_context(tempfile.TemporaryDirectory()))
    keys = (f'[keys.{role}]\nrole = "{role}"\nsecret = "{key}"\n' for role, key in API_KEYS.items())
    (folder / "keys.toml").write_text("\n".join(keys))
    command = [sys.executable, "-m", "handrail", "serve", "--port", "0", "--keys", "keys.toml"]
    server = subprocess.Popen([*command, *stack.options], cwd=folder, stdout=subprocess.PIPE)
    resources.enter_context(server)
    resources.callback(server.terminate)
    for line in server.stdout:
        if url := re.search(rb"http://[\d.:]+", line):
            return url[0].decode()
    raise SystemExit("handrail serve did not start")


def main():
    with ExitStack() as resources:
        avro = resources.enter_context(running_stack(POLICY))
        json = resources.enter_context(running_stack(POLICY, decision_format="json", partitions=1))
        places = {
            "HANDRAIL_BROKERS": avro.brokers,
            "HANDRAIL_PREFIX": avro.connection.prefix,
            "TEST_JSON_BROKERS": json.brokers,
            "TEST_JSON_PREFIX": json.connection.prefix,
            "TEST_URL": serve(resources, avro),
            "TEST_AGENT_KEY": API_KEYS["agent"],
            "TEST_REVIEWER_KEY": API_KEYS["reviewer"],
        }
        # Variables that describe a real deployment must not reach the tests.
        others = {key: value for key, value in os.environ.items() if "HANDRAIL_" not in key}
        return subprocess.call(sys.argv[1:], env=others | places)


if __name__ == "__main__":
    sys.exit(main())
