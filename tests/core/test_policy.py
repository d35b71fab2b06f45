import pytest
from click.testing import CliRunner

from handrail.cli import main
from handrail.core.policy import Policy, PolicyError, stored_policy

KEY = "ab" * 32
BUDGET = "[budgets.b]\ntools = ['a']\nwindow_seconds = 1\n"
DOUBLING = "[conditions]\nc0 = 'true'\n" + "".join(
    f"c{n + 1} = 'c{n} && c{n}'\n" for n in range(14)
)
DOTS = "." * 99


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
        ("[tools.a]\nquorum = 2", "tools.a.quorum: has no effect"),
        ('[tools.a]\napprovers = []\n[tools.b]\naccess = "approve"', "a.approvers: has no effect"),
        ('[tools.a]\nside_effect = true\napprovers = ["x"]', '"x" is not in [reviewers]'),
        ('[orders]\nreset = ["x"]', 'orders.reset: "x" is not in [reviewers]'),
        ("[tools.a]\ndeny_when = 'input.a.matches(\"(\")'", '"(" is not a regular expression'),
        ("[handoffs.custom.x]\nwhen = \"matches(text, r'(?=a)')\"", "not a regular expression"),
        ("[tools.a]\ndeny_when = 'now < now - duration(\"1d\")'", '"1d" is not a duration'),
        ("[tools.a]\ndeny_when = 'history.exists(c, c.result)'", 'has no "result"; it has'),
        ("[[tools.a.require]]\nthat = '('", "tools.a.require[0]: not valid CEL"),
        ("[[tools.a.require]]\nthat = 'true'\nmesage = 'x'", "require[0].mesage: unknown key; did"),
        ("[tools.a.require]\nthat = 'true'", "tools.a.require: expected a list of tables"),
        ("[conditions]\na = 'b'\nb = 'a'", "depends on itself"),
        ("[conditions]\ninput = 'true'", "conditions.input: that name already has a meaning"),
        (DOUBLING, "too long once its named conditions are in place"),
        (f"{BUDGET}limit = -1", "budgets.b.limit: expected a number, zero or more"),
        (f"{BUDGET}limit = '1e999999'", "budgets.b.limit: expected a number, zero or more"),
        (f"{BUDGET}limit = 1\nper = 'customer'", "budgets.b.per: names no argument"),
        (f"{BUDGET}limit = 1", 'budgets.b.tools: no [tools] table matches "a"'),
        ("a" + ".a" * 45_000 + " = 1", "at most 32 dotted parts"),
        ("[" + '"a" . ' * 15_000 + "a]", "at most 32 dotted parts"),
        ("x = {a" + ".a" * 45_000 + " = 1}", "at most 32 dotted parts"),
        ("[tools", "not valid TOML"),
        ("#" * 100_001, "at most 100,000 characters"),
    ],
    ids=lambda value: value[:40],
)
def test_a_mistake_is_named_with_its_key(text, mistake):
    with pytest.raises(PolicyError) as raised:
        Policy(text)
    assert mistake in str(raised.value)


@pytest.mark.parametrize(
    "line",
    [
        "allow_when = 'true'",
        "min_total = { a = 1 }",
        "untrusted = true",
        "no_side_effect = true",
        "approve = true",
        "shadow = true",
        "lease_ms = 5",
        "limits = { amount = 5 }",
    ],
)
def test_no_hint_would_change_what_a_key_was_meant_to_say(line):
    with pytest.raises(PolicyError, match="unknown key; the keys here are"):
        Policy(f"[tools.a]\n{line}")


@pytest.mark.parametrize(
    "text",
    [
        '[tools."pay*"]\nquorum = 2\n[tools."*_wire"]\nside_effect = true',
        f"[tools.a]\nquorum = 2\n{BUDGET}limit = 1\notherwise = 'approve'",
        f"# {DOTS}\ndeployment = '{DOTS}'\n[handoffs.custom.x]\nwhen = '''\n'{DOTS}' == text'''",
    ],
)
def test_what_only_looks_like_a_mistake_is_accepted(text):
    assert Policy(text).text == text


@pytest.mark.parametrize("line", ["quorum = 2", "deny_when = 'input.a.matches(\"(\")'"])
def test_a_policy_that_the_last_release_stored_still_loads(line):
    assert stored_policy(f"[tools.a]\n{line}").amended({"revision": 2}).rule_for("a")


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


@pytest.mark.parametrize(
    "text",
    [
        "[tools.a]\nside_effect = true\napprove_when = 'true'",
        "[tools.a]\naccess = 'deny'\nmax_calls = 1",
        "[tools.a]\naccess = 'deny'\nquorum = 2",
        "[tools.a]\nquorum = 1",
        "[conditions]\nunused = 'true'",
    ],
)
def test_a_key_with_no_effect_fails_the_check_even_where_it_lets_nothing_through(tmp_path, text):
    result = check(tmp_path, text)
    assert (result.exit_code, "has no effect" in result.stderr) == (1, True)
    assert Policy(text)


@pytest.mark.parametrize(
    ("condition", "warned"),
    [("has(input.n) && input.n > 1", True), ("!has(input.n) || input.n > 1", False)],
)
def test_policy_check_warns_of_a_condition_that_an_absent_argument_passes(
    tmp_path, condition, warned
):
    result = check(tmp_path, f"[tools.a]\ndeny_when = '{condition}'")
    assert (result.exit_code, 'leaves out "n"' in result.stderr) == (0, warned)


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
