import pytest
from click.testing import CliRunner

from handrail.cli import main
from handrail.core.policy import Policy, PolicyError

KEY = "ab" * 32


@pytest.mark.parametrize(
    ("text", "mistake"),
    [
        ("revison = 2", 'revison: unknown key; did you mean "revision"?'),
        ("revision = 0", "revision: expected int >= 1"),
        ('[handoffs]\nmode = "strict"', 'handoffs.mode: expected one of "deterministic"'),
        ("[handoffs]\nrevision = 2", "belongs at the top of the file"),
        ('[handoffs.rules]\nfigure_change = "off"', 'did you mean "figure_changed"?'),
        ('[handoffs.custom.x]\nseverity = "low"', "handoffs.custom.x.when: missing"),
        ('[handoffs.custom.x]\nwhen = "input.a"', "handoffs.custom.x.when: not valid CEL"),
        ('[tools.orders.lookup]\naccess = "allow"', 'needs quotes: [tools."orders.lookup"]'),
        ('[tools."a.*"]\naccess = "yes"', 'tools."a.*".access: expected one of "allow"'),
        ('[tools.a]\nside_effect = "true"', "tools.a.side_effect: expected bool, got str"),
        ('[tools.a]\ngrounded = "amount"', "tools.a.grounded: expected object | array"),
        ('[tools.a]\napprove_when = "input.a >"', "tools.a.approve_when: not valid CEL"),
        ('[tools.a]\ndeny_when = ""', "tools.a.deny_when: not valid CEL"),
        ('[tools.a]\ndeny_when = "1 + 1"', "must give true or false"),
        ('[tools.a]\nlock = "order:{id"', "tools.a.lock: braces"),
        ("[tools.a]\nmax_total = { amount = nan }", "tools.a.max_total.amount"),
        ("[[tools]]\nname = 'a'", "tools: expected a table"),
        ('[reviewers]\nops = "…"', "reviewers.ops: not a public key"),
        (f'[reviewers]\na = "{KEY}"\nb = "{KEY}"', 'reviewers.b: the same key as "a"'),
        ("[tools", "not valid TOML"),
        ("#" * 100_001, "at most 100,000 characters"),
    ],
    ids=lambda value: value[:40],
)
def test_a_mistake_is_named_with_its_key(text, mistake):
    with pytest.raises(PolicyError) as raised:
        Policy(text)
    assert mistake in str(raised.value)


def test_a_file_saved_on_windows_is_the_same_policy(tmp_path):
    text = "revision = 2\n[tools.a]\n"
    path = tmp_path / "policy.toml"
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert Policy.load(path).digest == Policy(text).digest


def test_a_file_in_another_encoding_is_refused_by_name(tmp_path):
    path = tmp_path / "policy.toml"
    path.write_text("revision = 2", encoding="utf-16")
    with pytest.raises(PolicyError, match=r"policy\.toml: the file is not UTF-8"):
        Policy.load(path)


def test_an_amended_policy_keeps_its_other_keys():
    policy = Policy('[handoffs]\nblock_at = "high"').amended({"handoffs": {"mode": "hybrid"}})
    assert (policy.tables.handoffs.block_at, policy.tables.handoffs.mode) == ("high", "hybrid")


def check(tmp_path, text):
    path = tmp_path / "policy.toml"
    path.write_text(text)
    return CliRunner().invoke(main, ["policy", "check", str(path)])


def test_policy_check_lists_every_mistake_at_once(tmp_path):
    result = check(tmp_path, 'x = 1\n[tools.a]\nquorum = 0\ndeny_when = "("')
    assert result.exit_code == 1
    assert len(result.stderr.splitlines()) == 3


def test_policy_check_warns_of_a_rule_that_another_overrides(tmp_path):
    result = check(tmp_path, '[tools."*"]\naccess = "deny"\n[tools.a]\naccess = "allow"')
    assert result.exit_code == 0
    assert 'tools.a.access: another table also matches, and its "deny"' in result.stderr


@pytest.mark.parametrize(
    ("line", "shown"),
    [("revision =\xa02", r"'revision =\xa02'"), ("deployment = “a”", r"= \u201ca\u201d")],
)
def test_a_pasted_character_that_toml_refuses_is_shown(line, shown):
    with pytest.raises(PolicyError, match="line 2") as raised:
        Policy(f"shadow = true\n{line}\n")
    assert shown in str(raised.value)
