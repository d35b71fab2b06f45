"""`handrail proxy` as a process."""

import asyncio
import json
import re
import shlex
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest
from click.testing import CliRunner
from mcp import Client

from handrail import Scope
from handrail.cli import main
from tests.integrations.rig import POLICY, REVIEWER, SHOP_COMMAND
from tests.integrations.scripted_server import call
from tests.integrations.test_proxy_wire import DISGUISES, PING, WIPE

# Answers each request with the lines that it has been sent, but never a call of "hang".
ECHO = """
import json, sys
print("Starting up", flush=True)
got = []
for line in sys.stdin:
    if (message := json.loads(line)).get("method") != "tools/list":
        got.append(message)
    if message.get("method") == "exit":
        sys.exit(7)
    if "id" in message and "hang" not in line:
        response = {"jsonrpc": "2.0", "id": message["id"], "result": {"got": got}}
        print(json.dumps(response), flush=True)
"""


@contextmanager
def proxy(*arguments):
    command = [sys.executable, "-m", "handrail", "proxy", *map(str, arguments)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()


def address(process):
    return process.stderr.readline().decode().split()[1]


@pytest.fixture
def policy(tmp_path):
    (path := tmp_path / "policy.toml").write_text(POLICY.text)
    return path


async def test_a_reviewer_approves_through_the_console_and_the_ledger_verifies(policy, tmp_path):
    ledger = tmp_path / "ledger.jsonl"
    options = ["--policy", policy, "--ledger", ledger, "--port", 0, "--console-port", 0]
    with proxy(*options, "--session", "s", "--hold-seconds", 0, "--", *SHOP_COMMAND) as process:
        url, console = address(process), address(process)
        async with Client(url) as client, httpx.AsyncClient(base_url=console) as http:
            assert (await client.call_tool("refund", {"amount": 500})).is_error
            token = REVIEWER.approve(Scope("s", "refund", {"amount": 500}))
            order = {"type": "approval", "session_id": "s", "id": "ok", "token": token}
            (await http.post("/api/events", json=order)).raise_for_status()
            assert not (await client.call_tool("refund", {"amount": 500})).is_error
    assert process.returncode == 0
    assert CliRunner().invoke(main, ["verify", str(ledger)]).exit_code == 0


def test_on_stdio_no_disguise_gets_a_call_to_the_server(policy):
    with proxy("--policy", policy, "--", sys.executable, "-c", ECHO) as process:

        def send(line):
            process.stdin.write((line if isinstance(line, bytes) else line.encode()) + b"\n")
            process.stdin.flush()

        def ask(line):
            send(line)
            return json.loads(process.stdout.readline())

        for line in (*DISGUISES, "x" * (17 * 2**20)):
            if ("\n" if isinstance(line, str) else b"\n") not in line:
                assert "error" in ask(line), line
        assert ask(WIPE)["result"]["isError"]
        assert ask(PING)["result"]["got"] == [json.loads(PING)]
        send(WIPE.replace("wipe", "hang"))
        assert "still open" in ask(PING)["error"]["message"]
        send('{"jsonrpc":"2.0","method":"exit"}')
        assert process.wait() == 7
        # The exit may overtake the call that hangs, which then gets an error.
        assert [line for line in process.stdout if "error" not in json.loads(line)] == []


async def test_a_reviewer_approves_from_a_terminal_by_the_command_that_pending_gives(
    policy, tmp_path
):
    ledger, key = tmp_path / ("long " * 30) / "ledger.jsonl", tmp_path / "ann.key"
    ledger.parent.mkdir()
    REVIEWER.save(key)

    def run(*arguments):
        return CliRunner().invoke(main, [*map(str, arguments)], env={"HANDRAIL_KEY": str(key)})

    options = ["--policy", policy, "--ledger", ledger, "--port", 0, "--hold-seconds", 0]
    with proxy(*options, "--", *SHOP_COMMAND) as process:
        async with Client(address(process)) as client:
            assert (await client.call_tool("refund", {"amount": 500})).is_error
            suggested = re.search(r"handrail (approve .*)", run("pending", ledger).output)[1]
            approved = run(*shlex.split(suggested, comments=True))
            assert approved.exit_code == 0, approved.output
            assert not (await client.call_tool("refund", {"amount": 500})).is_error
    assert list(ledger.parent.glob("*.sock")) == []
    assert run("verify", ledger).exit_code == 0


# Answers a call with the text of its argument, in which ID stands for the request's own.
PARROT = """
import json, sys
for line in sys.stdin:
    message = json.loads(line)
    if "id" in message:
        arguments = message["params"].get("arguments", {})
        reply = arguments.get("reply", '{"jsonrpc":"2.0","id":ID,"result":{}}')
        reply = reply.replace("ID", json.dumps(message["id"]))
        if "HUGE" in reply:
            reply = reply.replace("HUGE", "x" * 2**26)
        sys.stdout.buffer.write(reply.encode("latin-1") + b"\\n")
        sys.stdout.flush()
"""


def test_on_stdio_every_reply_reaches_the_client_or_puts_the_key_in_doubt(policy):
    deep = "[" * 5000 + "]" * 5000
    replies = {
        '{"jsonrpc":"2.0","id":ID,"result":{"content":[],"n":"caf\xe9\t"}}': "key_completed",
        f'{{"jsonrpc":"2.0","id":ID,"result":{{"content":[],"n":{"9" * 5000}}}}}': "key_completed",
        f'{{"jsonrpc":"2.0","id":ID,"result":{{"n":{deep}}}}}': "in_doubt",
        '{"result":{"n":undefined},"jsonrpc":"2.0","id":ID}': "in_doubt",
        '{"result":{"n":"HUGE"},"jsonrpc":"2.0","id":ID}': "in_doubt",
        '{"result":{"content":[{"ty': "in_doubt",
    }
    with proxy("--policy", policy, "--", sys.executable, "-c", PARROT) as process:
        for number, (reply, reason) in enumerate(replies.items()):
            meta, responses = {"dev.handrail/idempotencyKey": str(number)}, []
            for request_id in (f"first {number}", f"second {number}"):
                message = call(arguments={"reply": reply}, _meta=meta) | {"id": request_id}
                process.stdin.write(json.dumps(message).encode() + b"\n")
                process.stdin.flush()
                responses.append(json.loads(process.stdout.readline(), parse_int=str))
                assert responses[-1]["id"] == request_id
            assert ("error" in responses[0]) == (reason == "in_doubt")
            assert responses[1]["result"]["_meta"]["dev.handrail/reason"] == reason


@pytest.mark.stream
def test_with_brokers_the_workers_policy_decides(stack):
    async def wipe(url):
        async with httpx.AsyncClient(timeout=120) as http:
            return (await http.post(url, json=json.loads(WIPE))).json()["result"]["_meta"]

    with proxy(*stack.options, "--port", 0, "--", sys.executable, "-c", ECHO) as process:
        meta = asyncio.run(wipe(address(process)))
    (decision,) = [d for d in stack.decisions() if d.event_id == meta["dev.handrail/node"]]
    assert decision.reason == meta["dev.handrail/reason"] == "tool_not_registered"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "either --upstream"),
        (["--upstream", "localhost:8000"], "http://HOST:PORT/mcp"),
        (["--upstream", "http://ann:secret@localhost/mcp"], "holds a password"),
        (["--", "no-such-server"], "cannot find"),
        (["--host", "0.0.0.0", "--port", "0", "--", sys.executable], "HANDRAIL_PROXY_KEY"),
        (["--idempotency-key", "refund", "--", sys.executable], "TOOL=TEMPLATE"),
    ],
)
def test_a_mistake_is_named_before_anything_starts(arguments, cause):
    done = CliRunner().invoke(main, ["proxy", *arguments])
    assert (done.exit_code, cause in done.output, "secret" in done.output) == (2, True, False)
