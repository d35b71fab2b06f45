import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handrail.core.admission import Unreadable, admit
from handrail.core.canonical import canonical, load_exact
from handrail.core.events import EVENT_TYPES, Invalid, event_digest
from handrail.core.limits import Limits

LIMITS = Limits()
IDS = {"session_id": "s", "id": "e"}
CALL = {"type": "tool_call", "agent_id": "a", "tool": "t", "input": {}} | IDS

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.floats(-1e300, 1e300),
    lambda children: st.lists(children) | st.dictionaries(st.text(), children),
    max_leaves=12,
)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"type": "handoff", "agent_id": "a", "txt": "x"}, 'a handoff needs "text" (found "txt")'),
        ({"type": "approval"}, 'an approval needs "token"'),
        ({"type": "hand-off"}, 'needs a "type", one of source, handoff'),
        ({"type": "source", "text": 5}, "text in this source: Expected str, got int"),
        ({"type": "source", "text": "\ud800"}, "surrogate"),
        ({"type": "source", "text": "x", "parents": ["e"]}, "its own parent"),
        ({"type": "source", "text": "x", "parent": "a"}, '"parents" (found "parent")'),
        ({"type": "source", "text": "x", "timestamp": "noon"}, "ISO 8601"),
        (CALL | {"idempotencyKey": "k"}, '"idempotency_key" (found "idempotencyKey")'),
        (CALL | {"dry-run": True}, '"dry_run" (found "dry-run")'),
        (CALL | {"dry_run": "no"}, "dry_run in this tool_call"),
        (CALL | {"input": [1]}, "must be a JSON object"),
        (CALL | {"input": '{"a": 1, "a": 2}'}, 'the key "a" appears twice'),
        (CALL | {"input": {"a": float("nan")}}, "not a JSON number"),
        (CALL | {"input": '{"a": 1e999999999}'}, "more than 400 digits"),
        (CALL | {"input": {"a": Decimal("0." + "3" * 401)}}, "more than 400 digits"),
        (CALL | {"input": {"a": {1, 2}}}, "cannot carry a set"),
        (CALL | {"input": {1: 2}}, "key must be text"),
    ],
)
def test_a_malformed_event_is_refused_with_its_cause(fields, message):
    refused = admit(IDS | fields, LIMITS)
    assert isinstance(refused, Invalid)
    assert message in refused.message


def test_input_that_holds_itself_is_over_the_depth_limit():
    arguments = {}
    arguments["self"] = arguments
    assert admit(CALL | {"input": arguments}, LIMITS).reason == "over_limit"


@pytest.mark.parametrize("id", [None, "", 7, "x" * 129, "\udc00"])
def test_an_event_without_usable_ids_is_unreadable(id):
    with pytest.raises(Unreadable, match='"id"'):
        admit(CALL | {"id": id}, LIMITS)


def test_a_topic_takes_only_its_own_types():
    assert "does not take tool_call" in admit(CALL, LIMITS, {"source"}).message


def test_fields_of_the_producers_own_are_ignored():
    own = {"tenant": "t", "model": "m", "service": "s", "timestamp_ms": 1}
    assert admit(CALL | own, LIMITS) == admit(CALL, LIMITS)


@pytest.mark.parametrize(
    "moment",
    ["2027-01-15T08:00:00Z", "2027-01-15T09:00:00+01:00", 1.8e12, 18 * 10**17, "1800000000000"],
)
def test_a_timestamp_is_kept_in_milliseconds(moment):
    assert admit(CALL | {"timestamp": moment}, LIMITS).timestamp == 1_800_000_000_000


@pytest.mark.parametrize("time", [-1, 10**30, float("nan"), Decimal("1e999999999")])
def test_a_time_that_no_header_can_carry_is_left_out_and_loses_no_result(time):
    result = {"type": "tool_result", "call_id": "c", "output": "ok"} | IDS
    assert admit(result | {"timestamp": time, "duration_ms": time}, LIMITS) == admit(result, LIMITS)


def test_the_zero_time_of_go_and_dotnet_is_left_out():
    assert admit(CALL | {"timestamp": "0001-01-01T00:00:00Z"}, LIMITS) == admit(CALL, LIMITS)


def test_equal_numbers_have_one_form_and_unequal_ones_do_not():
    text = '{"b": [1.0, 1e2, -0.0, 84.20, 1E-3, 9007199254740993], "a": "é\\n"}'
    expected = '{"a":"é\\n","b":[1,100,0,84.2,0.001,9007199254740993]}'
    assert canonical(load_exact(text), LIMITS) == expected


@given(json_values)
def test_the_canonical_form_keeps_the_value_and_is_its_own_canonical_form(value):
    text = canonical(value, LIMITS)
    assert load_exact(text) == json.loads(json.dumps(value), parse_float=Decimal)
    assert canonical(load_exact(text), LIMITS) == text


@given(
    st.sampled_from(sorted(EVENT_TYPES)),
    st.dictionaries(
        st.sampled_from(
            sorted({f for kind in EVENT_TYPES.values() for f in kind.__struct_fields__} - set(IDS))
        ),
        json_values,
    ),
)
def test_any_fields_with_readable_ids_are_admitted_or_refused(kind, fields):
    assert len(event_digest(admit(fields | IDS | {"type": kind}, LIMITS))) == 64
