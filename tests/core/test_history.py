"""Conditions that see the session."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from handrail.core.cel_values import timestamp
from handrail.core.conditions import ConditionError, Subject, compile_cel, condition
from handrail.core.envelopes import Completed
from tests.core.story import Story


def requiring(that, extra=""):
    story = Story(f"""
[tools."*"]
[[tools.act.require]]
that = '''{that}'''
message = "Not yet."
{extra}""")
    story.source()
    return story


def ran(story, tool, input=None, output="ok", **fields):
    text = output if isinstance(output, str) else json.dumps(output)
    return story.result(story.call(tool, input), text, **fields)


def test_a_call_in_the_history_has_every_field():
    story = requiring(
        """history == [{
        "tool": "pay", "server": "bank", "agent_id": "writer", "input": {"n": 1.5},
        "side_effect": true, "time": now - duration("2s"), "ok": true, "output": {"id": [1]}
    }]""",
        '[tools.pay]\nside_effect = true\naccess = "allow"',
    )
    story.result(story.call("pay", {"n": 1.5}, server="bank"), '{"id": [1]}')
    story.now += 2_000
    assert story.call("act").accepted


@pytest.mark.parametrize(
    ("report", "that"),
    [
        (None, '!last("get").ok && last("get").output == null'),
        ({"output": "plain {"}, 'last("get").ok && last("get").output == "plain {"'),
        ({"output": "42"}, 'last("get").output == 42'),
        ({"output": '{"a": 1}', "is_error": True}, '!last("get").ok && last("get").output.a == 1'),
        ({"output": "x", "outcome_unknown": True}, '!last("get").ok && last("get").output == null'),
        ({"output": "a\0secret"}, 'last("get").output.contains("secret")'),
        ({"output": '"\\ud800"'}, 'last("get").output.contains("ud800")'),
        ({"output": "[" * 300 + "]" * 300}, 'type(last("get").output) == string'),
        ({"output": "[" * 99_000}, 'type(last("get").output) == string'),
        ({"output": "9" * 30}, 'last("get").output > 1e29'),
        ({"output": "9" * 5_000}, 'last("get").ok && last("get").output != null'),
        ({"output": "1"}, 'last("other") == null && last("g" + "et").output == 1'),
    ],
)
def test_ok_and_output_follow_the_result(report, that):
    story = requiring(that)
    call = story.call("get")
    story.call("act", dry_run=True)
    if report:
        story.result(call, **report)
    assert story.call("act").accepted


def test_the_history_holds_only_calls_that_were_allowed_to_run():
    story = requiring("size(history) == 0", "[tools.wire]\nside_effect = true")
    story.call("wire")
    story.call("get", dry_run=True)
    story.answer(story.call("get", idempotency_key="k"), Completed("done"))
    assert [story.call("act").verdict for _ in range(2)] == ["allow", "block"]


def test_a_refusal_gives_the_message_and_the_rule_and_no_cel():
    refusal = requiring('last("get") != null').call("act")
    assert (refusal.reason, refusal.message) == ("tool_denied", "Not yet.")
    assert (refusal.tool, refusal.rule) == ("act", "tools.act.require[0]")


@pytest.mark.parametrize("otherwise", ["deny", "approve"])
def test_an_error_in_a_rule_blocks_and_still_says_what_to_do(otherwise):
    refusal = requiring('last("get").ok', f'otherwise = "{otherwise}"').call("act")
    assert (refusal.verdict, refusal.reason) == ("block", "rule_error")
    assert refusal.message.startswith("Not yet.")
    assert "last(" not in refusal.message


def test_a_requirement_can_send_a_call_to_reviewers():
    story = requiring("false", 'otherwise = "approve"')
    held = story.call("act")
    assert (held.reason, held.rule) == ("awaiting_approval", "tools.act.require[0]")
    assert held.message.endswith("Not yet.")
    story.approve("act", {})
    assert story[held.event_id].reason == "approved"


def test_a_rule_is_applied_again_to_the_history_when_a_hold_ends():
    story = requiring('last("act") == null', "[tools.'ac*']\nside_effect = true")
    first, second = story.call("act"), story.call("act")
    for call in (first, second):
        story.approve("act", {}, call_id=call.event_id)
    assert [story[call.event_id].verdict for call in (first, second)] == ["allow", "block"]
    story.assert_replays()


def test_a_reset_does_not_make_a_session_trusted_again():
    story = requiring("!untrusted")
    assert story.call("act").accepted
    story.source("A stranger's text.", trusted=False)
    story.freeze()
    story.reset()
    assert not story.call("act").accepted


def test_named_conditions_build_on_each_other():
    story = requiring(
        "paid && input.paid != 'paid'",
        """[conditions]
order = 'last("get")'
paid = '''order != null // it has been looked up
    && order.output.state == "paid"'''
""",
    )
    assert not story.call("act", {"paid": "x"}).accepted
    ran(story, "get", output={"state": "paid"})
    assert story.call("act", {"paid": "x"}).accepted


def test_amounts_add_up_exactly():
    story = requiring(
        'sum(history.filter(c, c.tool == "act").map(c, c.input.n) + [input.n]) <= 0.3'
    )
    assert [story.call("act", {"n": n}).accepted for n in (0.1, 0.2, 1)] == [True, True, False]


def test_a_rule_that_names_no_history_keeps_nothing():
    story = requiring("input.history == 1")
    ran(story, "get", output={"a": 1})
    assert story.call("act", {"history": 1}).accepted
    assert story.session.history.size_bytes == 0
    assert not story.policy.rule_for("act").needs_session


def test_rules_work_in_a_session_of_5000_calls():
    story = requiring(
        """history.all(c, c.input.n >= 0) && !history.exists(c, c.input.n > 5000)
        && history.filter(c, c.tool == "get").map(c, c.input.n).exists(n, n == 4999)
        && history.exists_one(c, c.input.tags.exists(t, t == "c") && c.input.n > 4998)
        && size(history) == 5000"""
    )
    for number in range(5_000):
        story.call("get", {"n": number, "tags": ["a", "b", "c"]})
    assert story.call("act").accepted


@pytest.mark.parametrize(
    ("path", "folder", "verdict"),
    [
        ("/srv/data/a.txt", "/srv/data", "accepted"),
        ("//srv//data/./x/../a", "/srv/data/", "accepted"),
        ("/srv/data", "/srv/data", "accepted"),
        ("/anything", "/", "accepted"),
        ("docs/a", "./docs", "accepted"),
        ("a/b", ".", "accepted"),
        ("C:\\data\\a", "C:\\data", "accepted"),
        ("/srv/data/../secret", "/srv/data", "tool_denied"),
        ("/srv/database", "/srv/data", "tool_denied"),
        ("srv/data/a", "/srv/data", "tool_denied"),
        ("a/../../b", ".", "tool_denied"),
        ("../../a", "..", "tool_denied"),
        ("/a", ".", "tool_denied"),
        ("~/a", ".", "tool_denied"),
        ("", "/", "tool_denied"),
        ("C:\\data\\..\\a", "C:\\data", "tool_denied"),
        ("/srv/data/..\\secret", "/srv/data", "rule_error"),
        ("/srv/data/a\0", "/srv/data", "rule_error"),
        (5, "/srv/data", "rule_error"),
    ],
)
def test_within(path, folder, verdict):
    story = requiring("within(input.path, input.folder)")
    assert story.call("act", {"path": path, "folder": folder}).reason == verdict


@pytest.mark.parametrize(
    ("url", "verdict"),
    [
        ("HTTPS://Example.COM:8443/a b?c=d#e", "accepted"),
        ("https://user:word@example.com./", "accepted"),
        ("https://\uff45xample\u3002com/", "accepted"),
        ("https://example.com@other.test/", "tool_denied"),
        ("https://example.com.other.test/", "tool_denied"),
        ("https://other.test/example.com", "tool_denied"),
        ("https://other.test#@example.com", "tool_denied"),
        ("https://other.test\\@example.com/", "rule_error"),
        ("https://exam\tple.com/", "rule_error"),
        ("https://%65xample.com/", "rule_error"),
        ("https://[::1/", "rule_error"),
        ("example.com/a", "rule_error"),
    ],
)
def test_host(url, verdict):
    assert requiring('host(input.url) == "example.com"').call("act", {"url": url}).reason == verdict


@pytest.mark.parametrize(
    ("deny_when", "value", "reason"),
    [
        ("input.x == true", "true", "rule_error"),
        ("input.x == true", 1, "rule_error"),
        ("true == input.x", "no", "rule_error"),
        ("input.x == 500", "500.0", "rule_error"),
        ("input.x in [1, 500]", "500", "rule_error"),
        ('input.x == "500"', 500, "rule_error"),
        ("has(input.x) && input.x > 100", "500", "rule_error"),
        ("input.x != false", "true", "tool_denied"),
        ("input.x == true", False, "accepted"),
        ("input.x == true", None, "accepted"),
        ('input.x == "all"', 5, "accepted"),
        ("input.x == 500", "all", "accepted"),
    ],
)
def test_a_value_that_a_tool_could_take_for_another_type_does_not_pass(deny_when, value, reason):
    story = Story(f"[tools.act]\ndeny_when = '{deny_when}'")
    story.source()
    decision = story.call("act", {"x": value})
    assert decision.reason == reason
    assert deny_when not in decision.message


values = st.sampled_from(["a", "b", 1, 1.0, 2, True, None, [1], {"id": "a"}])
objects = st.dictionaries(st.sampled_from(["id", "n"]), values)
calls = st.tuples(st.sampled_from(["get", "put"]), objects, st.none() | objects, st.booleans())
terms = st.sampled_from(
    [
        *('c.tool == "get"', 'c.tool != "get"', "'put' == c.tool", "c.tool == tool", "c.ok"),
        *("!c.ok", "!c.side_effect", "c.input.id == input.id", "c.input.id != input.id"),
        *('c["input"]["n"] == 1', "c.output.id == input.id", "c.output.id.id == 'a'"),
        *("has(c.output.n)", "c.input.n > 1", "c.input == input", "size(c.input) == 1"),
        *("c.input.n == 1 == false", "!c.ok == true", "c.time <= now", "size(c) == 8"),
        *('c.input.id == last("put").input.id', "history.exists(d, d.ok && d.tool == c.tool)"),
        "[1].exists(c, c == 1)",
    ]
)
tests = st.recursive(
    terms,
    lambda inner: st.one_of(
        st.builds("{} && {}".format, inner, inner),
        st.builds("{} || {}".format, inner, inner),
        st.builds("({})".format, inner),
        st.builds("{} ? true : ({})".format, terms, inner),
    ),
    max_leaves=4,
)
loops = st.sampled_from(
    [
        *("history.exists(c, {})", "history.all(c, {})", "!history.exists_one(c, {})"),
        *("size(history.filter(c, {})) == 1", "history.filter(c, {}).size() > 1"),
        *("history.filter(c, {}).exists_one(x, x.ok)", "history.filter(c, {})[0].ok"),
        *("history.map(c, {}, c.input) == [input]", "true in history.map(c, {})"),
        *("[1].all(i, history.exists(c, {}))", "history.exists(c, {}) || input.id == 'a'"),
        "[input].exists(input, history.exists(c, {}))",
    ]
)


@settings(max_examples=400, deadline=None)
@given(st.lists(calls, max_size=4), objects, loops, tests)
def test_narrowing_the_history_never_changes_a_verdict(past, arguments, loop, test):
    story = Story('[tools."*"]')
    story.source()
    whole = []
    for tool, input, output, failed in past:
        call = story.call(tool, input)
        if output is not None:
            story.result(call, json.dumps(output), is_error=failed)
        fixed = {
            "server": "",
            "agent_id": "writer",
            "side_effect": False,
            "time": timestamp(story.now),
        }
        ok = output is not None and not failed
        whole.append(fixed | {"tool": tool, "input": input, "output": output, "ok": ok})
    variables = {"input": arguments, "tool": "put", "now": timestamp(story.now)}
    last = next((call for call in reversed(whole) if call["tool"] == "put"), None)

    expression = loop.format(test)
    plain = compile_cel(expression.replace('last("put")', "put"), Subject.CALL, ("put",))
    expected = plain.eval(data=variables | {"history": whole, "put": last}).value()
    try:
        found = condition(expression, Subject.CALL).holds(variables, story.session.history)
    except ConditionError:
        found = None
    assert found is (expected if isinstance(expected, bool) else None)
