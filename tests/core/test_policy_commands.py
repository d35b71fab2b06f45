"""handrail policy init and handrail policy test."""

import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from handrail.cli import main
from handrail.core.policy import Policy
from handrail.core.policy_mistakes import idle_keys_of, warnings_of
from handrail.ledger.codecs import entry_line
from tests.core.story import REVIEWERS, Story

ROOT = Path(__file__).parents[2]
EXAMPLES = sorted((ROOT / "examples" / "policies").glob("*.test.toml"))
GOLDEN = ROOT / "tests" / "golden" / "policy-2.test.toml"
POLICY = f"""
[tools.look]
[tools.pay]
side_effect = true
deny_when = "input.n > 5"
{REVIEWERS}"""


def run(*words):
    return CliRunner().invoke(main, ["policy", *map(str, words)])


def drafted(*words):
    result = run("init", *words)
    assert result.exit_code == 0, result.output
    policy = Policy(result.stdout)
    assert not list(idle_keys_of(policy.tables))
    return policy


def from_tools(tmp_path, saved):
    (tmp_path / "tools.json").write_text(json.dumps(saved))
    return drafted("--tools", tmp_path / "tools.json")


def test_a_draft_allows_only_what_the_server_says_is_read_only(tmp_path):
    tools = [
        {"name": "orders.get", "annotations": {"readOnlyHint": True}},
        {"name": "fetch", "annotations": {"readOnlyHint": True, "openWorldHint": True}},
        {"name": "odd", "annotations": {"readOnlyHint": "true"}, "inputSchema": []},
        {"name": "get_balance", "annotations": None},
        {"name": "twice"},
        {"name": "twice", "annotations": {"readOnlyHint": True}},
    ]
    rule_for = from_tools(tmp_path, {"jsonrpc": "2.0", "result": {"tools": tools}}).rule_for
    assert [rule_for(tool["name"]).access for tool in tools] == ["allow"] * 2 + ["approve"] * 4
    assert (rule_for("orders.get").trusted, rule_for("fetch").trusted) == (True, False)


@pytest.mark.parametrize("name", ["*", 'a"]\n[tools.b', 'a" \\ é', "a" * 200, "a\x7f\ud800", ""])
def test_a_servers_text_stays_text_in_a_draft(tmp_path, name):
    hostile = '\r\n[tools."*"]\x1b\x85\u2028\ud800'
    tool = {"name": name, "description": hostile, "inputSchema": {"properties": {hostile: {}}}}
    policy = from_tools(tmp_path, [tool | {"annotations": {"readOnlyHint": True}}])
    assert list(policy.tables.tools) == ([name] if name[:3] in ('a" ', "aaa") else [])


def test_a_draft_is_made_from_a_running_server():
    rig = pytest.importorskip("tests.integrations.rig")
    assert drafted("--", *rig.SHOP_COMMAND).rule_for("refund").side_effect


def test_a_draft_from_a_ledger_opens_nothing_that_the_ledger_does_not_vouch_for(tmp_path):
    story = Story(
        f'shadow = true\n[tools."wild*"]\n[tools.big]\nmax_calls = 1\n{POLICY}'.replace(
            REVIEWERS, ""
        )
    )
    story.source()
    tools = ["look", "pay", "wildcard", "big", "new"]
    for tool in tools:
        story.call(tool, {"n": 4111})
    (tmp_path / "ledger").write_bytes(b"".join(map(entry_line, story.entries)))
    policy = drafted("--ledger", tmp_path / "ledger")
    assert [policy.rule_for(tool).access for tool in tools] == ["allow"] + ["approve"] * 4
    assert "Arguments: n" in policy.text
    assert "4111" not in policy.text


@pytest.mark.parametrize("saved", ["{", "{}", "[]", "[1]", '[{"title": "x"}]'])
def test_a_file_that_lists_no_tools_is_refused(tmp_path, saved):
    (tmp_path / "tools.json").write_text(saved)
    result = run("init", "--tools", tmp_path / "tools.json")
    assert (result.exit_code, result.stdout) == (2, "")


def with_steps(tmp_path, steps, **saved_as):
    (tmp_path / "p.toml").write_text(POLICY)
    cases = f'[[case]]\nname = "it"\nsteps = [{steps}]\n'
    (tmp_path / "p.test.toml").write_text(cases, **saved_as)
    return run("test", tmp_path / "p.toml")


def test_cases_can_review_freeze_and_wait_with_no_private_key(tmp_path):
    steps = """
        { call = "pay", input = { n = 1 }, idempotency_key = "k", output = 0, expect = "hold" },
        { approve = "ops", expect = "approved" },
        { call = "pay", input = '{"n": 2}', expect = "hold" },
        { reject = "finance" },
        { call = "pay", input = { n = 3 }, expect = "hold" },
        { wait_seconds = 900 },
        { approve = "ops", expect = "already_decided", says = "expired" },
        { freeze = "ops" },
        { handoff = "Hello.", expect = "session_frozen" },
        { reset = "ops" },
        { new_session = true },
        { call = "pay", input = { n = 1 }, idempotency_key = "k", expect = "reuse" },
    """
    result = with_steps(tmp_path, steps, encoding="utf-8-sig", newline="\r\n")
    assert (result.exit_code, result.output) == (0, "ok   it\n1 passed, 0 failed\n")


@pytest.mark.parametrize(
    ("checked", "shown"),
    [
        ("", 'step 1 (call "pay") should get allow, but got block (tool_denied)'),
        (', expect = "block", rule = "x"', "decided by x, but was by tools.pay.deny_when"),
        (', expect = "block", says = "x"', 'should say "x"'),
    ],
)
def test_a_case_fails_at_the_step_that_differs(tmp_path, checked, shown):
    result = with_steps(tmp_path, f'{{ call = "pay", input = {{ n = 6 }}{checked} }}')
    assert (result.exit_code, shown in result.output) == (1, True)


@pytest.mark.parametrize(
    ("steps", "mistake"),
    [
        ("", "there is no step"),
        ('{ call = "look", expcet = "block" }', 'did you mean "expect"?'),
        ('{ call = "look", expect = "deny" }', "expect is a reason or one of allow"),
        ('{ call = "look", source = "x" }', "exactly one of"),
        ('{ call = "look", trusted = false }', '"trusted" has no effect with "call"'),
        ('{ call = "look", output = "a", error = "b" }', "at most one of"),
        ('{ approve = "nobody" }', "is not in the policy's [reviewers]"),
        ("{", "not valid TOML"),
    ],
)
def test_a_case_that_could_pass_by_accident_is_refused(tmp_path, steps, mistake):
    result = with_steps(tmp_path, steps)
    assert (result.exit_code, mistake in result.stderr) == (2, True)


@pytest.mark.parametrize("cases", [*EXAMPLES, GOLDEN], ids=lambda path: path.name)
def test_each_example_is_sound_and_passes_its_cases(cases):
    path = cases.with_name(cases.name.replace(".test", ""))
    tables = Policy.load(path).tables
    assert not [*idle_keys_of(tables), *warnings_of(tables)]
    result = run("test", path)
    assert result.exit_code == 0, result.output


def test_the_manuals_recipes_are_the_ones_that_are_tested():
    page = (ROOT / "docs" / "policy.md").read_text()
    recipes = re.findall(r"```toml\n(.*?)```", page.partition("\n## Write")[0], re.DOTALL)
    tested = (ROOT / "examples" / "policies" / "recipes.toml").read_text()
    assert len(recipes) == 6
    assert not [recipe for recipe in recipes if recipe not in tested]
    shown = re.search(r"```text\n(\[\[case\]\].*?)```", page, re.DOTALL)[1]
    assert shown in (ROOT / "examples" / "policies" / "recipes.test.toml").read_text()
