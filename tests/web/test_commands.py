import os
import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
from click.testing import CliRunner

from handrail import Guard, Reviewer, Scope
from handrail.cli import main
from tests.web.serving import KEYS, OPS, SECRETS, Served, edit, until

EXAMPLES = Path(__file__).parents[2] / "examples"
HANDRAIL = ["-m", "handrail"]
WITHOUT_THE_EXTRA = [
    "-c",
    "import sys; sys.modules.update(starlette=None, sse_starlette=None, uvicorn=None);"
    "from handrail.cli import main; main()",
]


@pytest.fixture
def launch():
    with ExitStack() as resources:

        def launch(*arguments, last, **variables):
            """The process, and what it has printed up to a line that begins with `last`."""
            process = subprocess.Popen(
                [sys.executable, *arguments],
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                env=os.environ | variables,
            )
            resources.enter_context(process)
            resources.callback(process.kill)
            said = ""
            for line in process.stdout:
                said += line
                if line.startswith(last):
                    return process, dict(re.findall(r"^(\w+) +(.*)", said, re.MULTILINE))
            pytest.fail(said)

        yield launch


def test_the_example_waits_for_a_reviewer_and_then_refunds_once(launch, tmp_path):
    policy = (EXAMPLES / "http_policy.toml").read_text()
    (tmp_path / "policy.toml").write_text(re.sub("# ops.*", f'ops = "{OPS.public_key}"', policy))
    (tmp_path / "keys.toml").write_text(KEYS)
    files = ["--policy", tmp_path / "policy.toml", "--keys", tmp_path / "keys.toml"]
    server, printed = launch(*HANDRAIL, "serve", "--port", "0", *files, last="Ledger")
    url = printed["Console"].rstrip("/")
    settings = {"HANDRAIL_URL": url, "HANDRAIL_API_KEY": SECRETS["agent"]}
    agent, told = launch(EXAMPLES / "http_agent.py", last="Waiting", **settings)

    story = Served(url, None).story(told["Waiting"].partition("id=")[2])
    story.approve("refund", {"order_id": "A-17", "amount": 840}).raise_for_status()
    assert agent.stdout.read().count("Refunding $840") == 1
    assert agent.wait() == 0

    with story.served.client("agent").stream("GET", "/api/decisions"):
        server.terminate()
        assert (server.stdout.read(), server.wait()) == ("", 0)


def test_a_request_that_still_waits_when_the_server_stops_is_told_to_come_again(launch):
    server, printed = launch(*HANDRAIL, "serve", "--port", "0", last="Ledger")
    story = Served(printed["Console"].rstrip("/"), None).story()
    orphan = {"agent_id": "writer", "text": "Hello.", "parents": ["absent"]}
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(story.post, "handoff", "b", wait=300, **orphan)
        story.view(1)
        server.terminate()
        assert waiting.result().json()["error"] == "unavailable"
    assert ("Traceback" in server.stdout.read(), server.wait()) == (False, 0)


def test_a_ledger_file_that_does_not_verify_is_served_read_only_and_left_alone(launch, ledger_file):
    edit(ledger_file, b"$50,000", b"$5")
    before = ledger_file.read_bytes()
    _, printed = launch(*HANDRAIL, "serve", "--port", "0", "--ledger", ledger_file, last="Ledger")
    server = Served(printed["Console"].rstrip("/"), None)
    assert server.story("edited").view(2)["damaged_event_id"] == "b"
    assert server.story("later").read("verification").json()["ok"]
    assert "restore it" in server.story().post("source", "a", text="Hello.").json()["message"]
    assert ledger_file.read_bytes() == before


def test_dev_serves_the_demo_runs_an_approved_refund_and_leaves_nothing(launch):
    dev, printed = launch(*HANDRAIL, "dev", "--port", "0", last="Ready")
    server = Served(printed["API"].removesuffix("/docs"), None)
    queue = until(lambda: server.client().get("/api/queue").json().get("held_calls"))
    assert server.client().get("/api/queue").json()["freezes_total"] == 1
    story = server.story(queue[0]["session_id"])
    token = Reviewer.load(printed["Key"]).approve(Scope(story.id, "refund", queue[0]["preview"]))
    assert story.order("approval", token).json()["verdict"] == "allow"
    assert until(lambda: "Refunded $" in story.read().text)

    dev.send_signal(signal.SIGINT)
    assert (dev.stdout.read(), dev.wait()) == ("", 0)
    assert not Path(printed["Key"]).exists()
    with pytest.raises(httpx.ConnectError):
        server.client().get("/api/health")


def test_dev_on_a_plain_install_keeps_the_stack_up_under_the_given_policy(launch):
    policy = ["--policy", EXAMPLES / "http_policy.toml"]
    dev, printed = launch(*WITHOUT_THE_EXTRA, "dev", *policy, last="Ready")
    assert "pip install" in printed["Console"]
    with Guard(brokers=printed["Brokers"], timeout_seconds=120) as guard:
        assert guard.entries() == []
        session = guard.session()
        session.source("Look up order A-17.")
        assert session.propose("support", "get_order", {}).decision.verdict == "allow"
    dev.terminate()
    assert dev.wait() == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--host", "0.0.0.0"], "needs --keys"),
        (["--keys", "missing.toml"], "missing.toml: No such file"),
        (["--port", "0", "--webhook", "https://chat.example"], "HANDRAIL_WEBHOOK_SECRET"),
        (["--brokers", "kafka.example:9092", "--ledger", "x"], "leave --ledger out"),
    ],
    ids=lambda value: value[0],
)
def test_serve_refuses_to_start_and_says_why(arguments, cause):
    result = CliRunner().invoke(main, ["serve", *arguments])
    assert result.exit_code == 2 and cause in result.output


@pytest.mark.parametrize("command", ["serve", "dev"])
def test_a_port_in_use_is_named(command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        result = CliRunner().invoke(main, [command, "--port", port])
    assert result.exit_code == 2 and f"port {port}: Address already in use" in result.output
