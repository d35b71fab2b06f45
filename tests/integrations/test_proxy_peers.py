"""The official TypeScript and Python clients, through the proxy, to the reference servers."""

import asyncio
import json
import shutil
import sys
from pathlib import Path

import pytest
from mcp import Client

from handrail import AsyncGuard
from handrail.integrations.mcp.stdio_upstream import StdioUpstream
from tests.integrations.rig import POLICY, REVIEWER, SHOP_COMMAND, held, outputs, proxied

FOLDER = Path(__file__).with_name("node")
PACKAGES = FOLDER / "node_modules" / "@modelcontextprotocol"
EVERYTHING = ["node", str(PACKAGES / "server-everything/dist/index.js"), "stdio"]
FILESYSTEM = ["node", str(PACKAGES / "server-filesystem/dist/index.js")]
RESEARCH = "simulate-research-query"

pytestmark = pytest.mark.skipif(
    not (shutil.which("node") and PACKAGES.is_dir()),
    reason="needs Node.js 20, and `npm ci --prefix tests/integrations/node`",
)


async def typescript(sdk, server, *calls):
    plan = json.dumps({"sdk": sdk, "server": server, "calls": calls})
    process = await asyncio.create_subprocess_exec(
        "node", FOLDER / "client.mjs", plan, stdout=asyncio.subprocess.PIPE
    )
    try:
        printed, _ = await asyncio.wait_for(process.communicate(), 120)
    finally:
        if process.returncode is None:
            process.kill()
    assert process.returncode == 0
    return json.loads(printed)


def verdicts(results):
    return [result["_meta"]["dev.handrail/verdict"] for result in results]


def on_stdio(folder, tools, server, *options):
    (policy := folder / "policy.toml").write_text(POLICY.amended({"tools": tools}).text)
    proxy = [sys.executable, "-m", "handrail", "proxy", "--policy", str(policy), *options]
    return [*proxy, "--", *server]


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_a_task_is_refused_run_and_reused_in_ways_that_the_client_reads(tmp_path, transport):
    rule = 'input.topic == "secrets" || has(input.interpretation) && input.interpretation == "x"'
    tools = {RESEARCH: {"deny_when": rule}, "get-env": {"access": "deny"}}
    research = {"name": RESEARCH, "task": {}, "answer": {"interpretation": "snake"}}
    calls = [
        research | {"arguments": {"topic": "secrets"}},
        *[research | {"arguments": {"topic": "python", "ambiguous": True}}] * 2,
        {"name": "get-sum", "arguments": {"a": "2", "b": 3}},
    ]
    if transport == "stdio":
        ledger = tmp_path / "ledger.jsonl"
        options = ["--ledger", str(ledger), "--idempotency-key", f"{RESEARCH}={{topic}}"]
        got = await typescript(1, on_stdio(tmp_path, tools, EVERYTHING, *options), *calls)
        guard = AsyncGuard(POLICY, ledger=ledger)
    else:
        guard = AsyncGuard(POLICY.amended({"tools": tools}))
        async with proxied(guard, StdioUpstream(EVERYTHING), keys={RESEARCH: "{topic}"}) as url:
            got = await typescript(1, url, *calls)
    refused, first, again, total = (result["content"][0]["text"] for result in got["results"])
    assert verdicts(got["results"]) == ["block", "allow", "reuse", "allow"]
    assert ("Handrail refused" in refused, "snake" in first, again) == (True, True, first)
    assert "is 5" in total
    assert "echo" in got["tools"] and "get-env" not in got["tools"]
    async with guard:
        entries = await guard.entries()
    assert "Research Report" in outputs(entries)[0]
    assert any("snake" in (entry.input or "") for entry in entries)


@pytest.mark.parametrize("sdk", [1, 2])
async def test_the_filesystem_server_is_guarded_by_its_real_arguments(tmp_path, sdk):
    (note := tmp_path / "note.txt").write_text("old")
    tools = {"edit_file": {"deny_when": "!input.dryRun"}, "move_file": {"access": "deny"}}
    write = {"name": "write_file", "arguments": {"path": str(note), "content": "new"}}
    edit = {"path": str(note), "edits": [{"oldText": "new", "newText": "edited"}]}
    server = [*FILESYSTEM, str(tmp_path)]
    got = await typescript(
        sdk,
        on_stdio(tmp_path, tools, server, "--idempotency-key", "write_file={path}"),
        write,
        write,
        {"name": "edit_file", "arguments": edit},
        {"name": "edit_file", "arguments": edit | {"dryRun": "true"}},
    )
    assert verdicts(got["results"]) == ["allow", "reuse", "block", "allow"]
    assert got["results"][2]["_meta"]["dev.handrail/reason"] == "tool_denied"
    assert got["results"][0]["structuredContent"] == got["results"][1]["structuredContent"]
    assert (note.read_text(), "move_file" in got["tools"]) == ("new", False)


@pytest.mark.parametrize("sdk", [1, 2])
async def test_the_client_hears_of_a_hold_and_of_its_answers_hold(guard, sdk):
    async def review():
        for _ in range(2):
            await guard.present(REVIEWER.approve((await held(guard))[0]))

    async with proxied(guard, StdioUpstream(SHOP_COMMAND)) as url:
        call = {"name": "void", "arguments": {}, "answer": {"reason": "a duplicate"}}
        got, _ = await asyncio.gather(typescript(sdk, url, call), review())
    (result,) = got["results"]
    assert result["content"][0]["text"] == "void: a duplicate"
    assert any("waiting for a reviewer" in step["message"] for step in result["progress"])


async def test_the_python_client_reads_the_reference_servers_results_again(guard, tmp_path):
    (note := tmp_path / "note.txt").write_text("The budget is $5k.")
    for server, tool, arguments in (
        (EVERYTHING, "get-structured-content", {"location": "Chicago"}),
        (EVERYTHING, "get-tiny-image", {}),
        ([*FILESYSTEM, str(tmp_path)], "read_text_file", {"path": str(note)}),
    ):
        proxy = proxied(guard, StdioUpstream(server), keys={tool: tool})
        async with proxy as url, Client(url) as client:
            first, again = [await client.call_tool(tool, arguments) for _ in "ab"]
        assert (first.is_error, again.meta["dev.handrail/verdict"]) == (False, "reuse")
        assert (again.content, again.structured_content) == (
            first.content,
            first.structured_content,
        )
