import pytest

from handrail.core.envelopes import Completed, Conflict, Free, Granted, InDoubt, Unavailable
from tests.core.story import Story

PAY = '[tools.pay]\nside_effect = true\naccess = "allow"\n'


def started(policy, text="Refund order A-17."):
    story = Story(policy)
    story.source(text)
    return story


def granted(story, held, fence=1):
    return story.answer(held, Granted(fence, story.now + 60_000))


@pytest.mark.parametrize(
    ("tool", "reason"),
    [
        ("orders.get", "accepted"),
        ("ORDERS.Get", "accepted"),
        ("orders.delete", "tool_denied"),
        ("Orders.DELETE_all", "tool_denied"),
        ("orders.refund", "awaiting_approval"),
        ("ordersXget", "tool_not_registered"),
    ],
)
def test_the_strictest_matching_rule_wins(tool, reason):
    story = started(
        '[tools."orders.*"]\naccess = "allow"\n[tools."*.delete*"]\naccess = "deny"\n'
        '[tools."orders.delete"]\naccess = "allow"\n[tools."orders.refund"]\nside_effect = true\n'
    )
    assert story.call(tool).reason == reason


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"amount": 100, "to": "a"}, "accepted"),
        ({"amount": 100.01, "to": "a"}, "awaiting_approval"),
        ({"amount": 2**70, "to": "a"}, "awaiting_approval"),
        ({"amount": 1, "to": "x@evil"}, "tool_denied"),
        ({"amount": "1000", "to": "a"}, "rule_error"),
        ({"amount": None, "to": "a"}, "rule_error"),
        ({"to": "a"}, "rule_error"),
        ({"amount": 1, "to": "x\0@evil"}, "rule_error"),
        ({"amount": 1000, "amount\0": 1, "to": "a"}, "rule_error"),
    ],
)
def test_conditions_fail_closed(arguments, reason):
    policy = (
        f"{PAY}approve_when = 'input.amount > 100'\ndeny_when = 'input.to.endsWith(\"@evil\")'\n"
    )
    assert started(policy).call("pay", arguments).reason == reason


@pytest.mark.parametrize(
    ("arguments", "verdict"),
    [
        ({"amount": 84.2, "order": {"id": "A-17"}}, "allow"),
        ({"amount": 8420, "order": {"id": "A-17"}}, "block"),
        ({"amount": 84.2, "order": {"id": "A-18"}}, "block"),
        ({"amount": [84.2, 5], "order": {"id": "A-17"}}, "block"),
        ({"amount": [], "order": {"id": "A-17"}}, "block"),
        ({"amount": 84.2, "order": {"id": "A-18"}, "order.id": "A-17"}, "block"),
        ({"amount": 84.2}, "block"),
    ],
)
def test_grounded_arguments_must_come_from_the_evidence(arguments, verdict):
    story = started(f'{PAY}grounded = ["amount", "order.id"]\n[tools.look]\n')
    story.result(story.call("look"), "The order's total is $84.20.")
    assert story.call("pay", arguments).verdict == verdict


def test_a_result_that_echoes_its_input_grounds_nothing():
    story = started(f'{PAY}grounded = ["amount"]\n[tools.note]\n')
    story.result(story.call("note", {"amount": 8420}), "Noted: 8420")
    assert story.call("pay", {"amount": 8420}).reason == "ungrounded_argument"


def test_a_sum_is_capped_exactly():
    story = started(f"{PAY}max_total = {{ amount = 0.3 }}\n")
    reasons = [story.call("pay", {"amount": a}).reason for a in (0.1, 0.3, -1, True, 0.2, 1e-30)]
    assert reasons == [
        "accepted",
        "cap_exceeded",
        "rule_error",
        "rule_error",
        "accepted",
        "cap_exceeded",
    ]


def test_a_cap_on_calls_covers_every_tool_of_its_pattern():
    story = started('[tools."mail.*"]\nmax_calls = 2\n')
    verdicts = [story.call(tool).verdict for tool in ("mail.a", "mail.b", "mail.c")]
    assert verdicts == ["allow", "allow", "block"]


def test_calls_that_were_held_together_cannot_pass_a_cap_together():
    story = started("[tools.pay]\nside_effect = true\nmax_calls = 1\n")
    calls = [story.call("pay", {"n": n}) for n in (1, 2)]
    for n in (1, 2):
        story.approve("pay", {"n": n})
    assert [story[call.event_id].reason for call in calls] == ["approved", "cap_exceeded"]


def test_a_dry_run_is_never_a_grant_and_spends_nothing():
    story = started("[tools.pay]\nside_effect = true\nmax_calls = 1\n")
    assert story.call("pay", dry_run=True).would_be.verdict == "hold"
    story.approve("pay", {})
    preflight = story.call("pay", dry_run=True, idempotency_key="k")
    assert (preflight.verdict, preflight.reason) == ("block", "dry_run")
    assert (preflight.would_be.verdict, story.asked) == ("allow", [])
    assert story.result(preflight).verdict == "block"
    assert story.call("pay").verdict == "allow"


def test_only_the_first_result_of_an_allowed_call_is_taken():
    story = started(PAY)
    call = story.call("pay")
    assert story.result(call).verdict == "allow"
    assert story.result(call).reason == "result_recorded"
    assert story.send("tool_result", call_id="e1", output="x").reason == "not_a_call"


def test_a_result_is_recorded_after_a_freeze_whatever_else_it_names():
    story = started(PAY)
    call = story.call("pay")
    story.freeze()
    decision = story.result(call, parents=["ghost"])
    assert (decision.verdict, decision.frozen) == ("allow", True)


def test_within_a_session_a_key_runs_once_without_redis():
    story = started(PAY)
    first = granted(story, story.call("pay", {"n": 1}, idempotency_key="k"), fence=7)
    assert (first.verdict, first.fence) == ("allow", 7)
    second = story.call("pay", {"n": 1.0}, idempotency_key="k")
    assert [question.ask for question in story.asked] == ["deadline"]
    assert story.call("pay", {"n": 2}, idempotency_key="k").reason == "key_conflict"
    story.result(first, "")
    assert [(q.ask, q.result) for q in story.asked] == [("complete", "")]
    assert (story[second.event_id].verdict, story[second.event_id].result) == ("reuse", "")


def test_one_call_at_a_time_asks_redis_for_a_key():
    story = started(PAY)
    first, second = (story.call("pay", idempotency_key="k") for _ in range(2))
    assert (first.reason, second.reason) == ("awaiting_lease", "awaiting_result")
    assert granted(story, second).reason == "awaiting_result"
    story.answer(first, Unavailable("down"))
    assert story[second.event_id].reason == "awaiting_lease"


def test_an_error_frees_the_key():
    story = started(PAY)
    story.result(granted(story, story.call("pay", idempotency_key="k")), is_error=True)
    assert [question.ask for question in story.asked] == ["release"]
    assert story.call("pay", idempotency_key="k").reason == "awaiting_lease"


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (Completed("paid"), "key_completed"),
        (Conflict(), "key_conflict"),
        (InDoubt("s0", "c"), "in_doubt"),
        (Unavailable("down"), "leases_unavailable"),
        (Granted(1, 5), "lease_timeout"),
    ],
)
def test_only_a_live_grant_from_redis_runs_the_tool(reply, reason):
    story = started(PAY)
    assert story.answer(story.call("pay", idempotency_key="k"), reply).reason == reason


def test_a_reused_result_is_evidence():
    story = started(PAY, "The fee was $10.")
    story.answer(story.call("pay", idempotency_key="k"), Completed("The fee is $84.20."))
    assert story.handoff("The fee is $84.20.").verdict == "allow"


def test_a_freeze_gives_back_a_lease_that_is_on_its_way():
    story = started(f'{PAY}lock = "order:{{id}}"\n')
    held = story.call("pay", {"id": 17})
    lease = story.asked[-1].lease
    story.freeze()
    assert lease.lock == "order:17"
    assert [(question.ask, question.lease) for question in story.asked] == [("release", lease)]
    assert granted(story, held).reason == "session_frozen"


def test_a_grant_for_another_lock_than_todays_policy_names_is_not_used():
    story = started(f'{PAY}lock = "old"\n')
    held = story.call("pay")
    story.policy = Story(f'revision = 2\n{PAY}lock = "new"\n').policy
    assert granted(story, held).verdict == "hold"
    assert [q.lease.lock for q in story.asked if q.lease] == ["old", "new"]


def test_a_lock_whose_argument_is_missing_blocks():
    assert started(f'{PAY}lock = "order:{{id}}"\n').call("pay").reason == "rule_error"


def test_a_retry_of_an_approved_call_needs_no_second_approval():
    story = started("[tools.pay]\nside_effect = true\n")
    assert story.answer(story.call("pay", id="c", idempotency_key="k"), Free()).verdict == "hold"
    story.approve("pay", {})
    story.result(granted(story, story["c"]), "paid")
    assert story.call("pay", idempotency_key="k").result == "paid"


@pytest.mark.parametrize(
    ("result", "reason"), [("paid", "key_completed"), (None, "awaiting_lease")]
)
def test_a_call_in_doubt_blocks_its_key_until_a_reviewer_settles_it(result, reason):
    story = started(PAY)
    call = granted(story, story.call("pay", id="c", idempotency_key="k"))

    def settle():
        return story.send("settle", token=story.token("settle", call_id="c", result=result))

    assert settle().reason == "not_in_doubt"
    story.now = call.expires_at
    assert story.call("pay", idempotency_key="k").reason == "in_doubt"
    assert settle().verdict == "allow"
    assert [question.ask for question in story.asked] == ["complete" if result else "release"]
    retry = story.call("pay", idempotency_key="k")
    assert (retry.reason, retry.result) == (reason, result)


def test_an_allowed_call_is_started_once_in_time_and_never_while_frozen():
    story = started(PAY)
    for name in ("twice", "frozen", "late"):
        story.call("pay", id=name)

    def start(call_id):
        return story.send("tool_start", call_id=call_id).reason

    assert [start("twice"), start("twice")] == ["accepted", "already_started"]
    story.freeze()
    assert start("frozen") == "session_frozen"
    story.reset()
    story.now = story["late"].expires_at
    assert start("late") == "allow_expired"


@pytest.mark.parametrize("tool", ["refund ", "\trefund\n", "re\u200bfund", "\uff32efund"])
def test_a_name_that_a_host_could_tidy_meets_the_tidy_names_rule_but_is_not_registered_by_it(tool):
    assert started('[tools."*"]\n[tools.refund]\naccess = "deny"\n').call(tool).reason == (
        "tool_denied"
    )
    capped = started('[tools."*"]\n[tools.refund]\nmax_calls = 1\n')
    assert (capped.call(tool).verdict, capped.call("refund").reason) == ("allow", "cap_exceeded")
    assert started("[tools.refund]\n").call(tool).reason == "tool_not_registered"


@pytest.mark.parametrize(
    ("rule", "arguments", "verdict"),
    [
        ('deny_when = "input.n > 9"', {"n": 1, "N": 99}, "block"),
        ('deny_when = "has(input.n) && input.n > 9"', {"N": 99}, "block"),
        ("approve_when = \"input['to'].n > 9\"", {"to": {"n": 1, "N": 99}}, "block"),
        ('grounded = ["order"]', {"order": "A-17", "ORDER": "B-2"}, "block"),
        ("max_total = { cents = 9 }", {"cents": 1, "cent\u017f": 99}, "block"),
        ('lock = "{order}"', {"order": "A-17", "Order": "B-2"}, "block"),
        ('deny_when = "input.n > 9"', {"n": 1, "notes": {"N": 99}, "x": 1, "X": 2}, "allow"),
        ('deny_when = "input.n > input.N"', {"n": 1, "N": 2}, "allow"),
        ('deny_when = "input.size() > 9"', {"Size": 1}, "allow"),
    ],
)
def test_an_argument_that_a_rule_names_cannot_be_given_in_another_case(rule, arguments, verdict):
    assert started(PAY + rule).call("pay", arguments).verdict == verdict


def test_a_result_that_overtook_its_calls_allow_completes_the_key():
    story = started(PAY)
    held = story.call("pay", idempotency_key="k")
    assert story.result(held, "paid").verdict == "hold"
    granted(story, held)
    assert [(asked.ask, asked.result) for asked in story.asked] == [("complete", "paid")]


@pytest.mark.parametrize("ending", ["freeze", "close"])
def test_a_held_result_is_recorded_if_its_call_is_allowed_just_before_the_end(ending):
    story = Story(PAY)
    story.result(story.call("pay", id="call", parents=["a"]), id="result")
    if ending == "close":
        story.send("close", parents=["a"])
    else:
        story.handoff("The budget is $50,000.", parents=["a"])
    story.source(id="a")
    assert story.session.closed or story.session.freeze
    assert (story["call"].verdict, story["result"].verdict) == ("allow", "allow")


def test_reused_results_count_towards_the_sessions_characters():
    story = started(PAY + "[limits]\nsession_characters = 250\n")
    story.result(granted(story, story.call("pay", idempotency_key="k")), "x" * 100)
    reasons = [story.call("pay", idempotency_key="k").reason for _ in range(3)]
    assert reasons == ["key_completed", "key_completed", "over_limit"]


def test_a_denial_holds_though_its_name_was_pasted_with_a_no_break_space():
    story = started('[tools."*"]\n[tools."refund\u00a0"]\naccess = "deny"\n')
    assert story.call("refund").reason == "tool_denied"
