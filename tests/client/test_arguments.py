"""The policy judges, and a reviewer signs, what the tool will really get."""

from decimal import Decimal
from enum import Enum
from functools import partial
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field, SecretStr, TypeAdapter, validate_call

from handrail import Guard, HandrailError, Policy, Refused
from handrail.client.json_schema import WrongArguments, fitted
from tests.client.test_formats import JSON

POLICY = Policy("""
[tools.refund]
side_effect = true
access = "allow"
approve_when = "has(input.amount) && input.amount > 100"
deny_when = "has(input.force) && input.force == true"
""")


class Speed(Enum):
    SLOW = "slow"


class Line(BaseModel):
    amount: int = 500
    note: str | None = None


class Gift(BaseModel):
    kind: Literal["gift"]
    wrapped: bool = True


class Loan(BaseModel):
    kind: Literal["loan"]
    days: int = 30


class Order(BaseModel):
    lines: list[Line]
    extra: Gift | Loan | None = None
    urgent: bool = False


def reviewed(function, arguments):
    """What the reviewer was shown, and what the tool returned."""
    shown = []
    guard = Guard(POLICY, on_approval=lambda call: shown.append(call.arguments) or True)
    guard.tool(function, name="refund")
    session = guard.session()
    session.source("Please refund it.")
    return shown, session.tools("clerk").call("refund", arguments)


def test_a_default_is_reviewed_and_the_function_keeps_its_own_object():
    client, secret = object(), SecretStr("key")

    def refund(amount=500, speed=Speed.SLOW, note=None, client=client, secret=secret, account=""):
        return amount, speed, client

    shown, got = reviewed(partial(refund, account="the host's"), {})
    assert (shown, got) == ([{"amount": 500, "speed": "slow"}], (500, Speed.SLOW, client))


def test_text_is_judged_and_passed_as_the_type_that_its_parameter_declares():
    @validate_call
    def refund(amount: Decimal = Field(500), force: bool = False):  # noqa: B008
        return amount

    assert reviewed(refund, {"amount": "200.50"}) == ([{"amount": 200.5, "force": False}], 200.5)
    assert reviewed(refund, {})[0] == [{"amount": 500, "force": False}]
    for truthy in ("true", "Yes", 1):
        with pytest.raises(Refused):
            reviewed(refund, {"amount": 1, "force": truthy})
    with pytest.raises(HandrailError, match='"force" must be of the type boolean'):
        reviewed(refund, {"force": "perhaps"})


def test_a_model_inside_the_input_is_reviewed_with_its_defaults():
    def refund(amount: int, line: Line):
        return Line(**line).amount

    assert reviewed(refund, {"amount": 200, "line": {}}) == (
        [{"amount": 200, "line": {"amount": 500}}],
        500,
    )


@pytest.mark.parametrize(
    "arguments",
    [
        {"lines": [{}, {"amount": "7"}], "urgent": "on"},
        {"lines": [], "extra": {"kind": "loan"}, "urgent": 0},
        {"lines": [], "extra": {"kind": "gift", "wrapped": "false"}},
    ],
)
def test_a_schema_gives_what_pydantic_would(arguments):
    expected = Order(**arguments).model_dump(exclude_none=True)
    assert fitted(arguments, Order.model_json_schema()) == expected


@pytest.mark.parametrize("arguments", [{}, {"lines": 3}, {"lines": [{"amount": "NaN"}]}])
def test_what_does_not_fit_a_schema_is_refused(arguments):
    with pytest.raises(WrongArguments):
        fitted(arguments, Order.model_json_schema())


def test_a_schema_is_read_as_servers_write_it():
    either = [{"properties": {"a": {"default": 1}}}, {"properties": {"b": {}, "c": {"default": 2}}}]
    members = {
        "blank": {"type": "integer", "default": ""},
        "maybe": {"type": "integer", "nullable": True},
        "either": {"anyOf": either},
    }
    given = {"maybe": None, "either": {"b": 0}}
    assert fitted(given, {"properties": members}) == {"maybe": None, "either": {"b": 0, "c": 2}}


@given(st.dictionaries(st.sampled_from(["amount", "note", "other"]), JSON))
def test_fitting_twice_changes_nothing(arguments):
    schema = TypeAdapter(Line).json_schema()
    try:
        once = fitted(arguments, schema)
    except WrongArguments:
        return
    assert fitted(once, schema) == once


@pytest.mark.parametrize(
    "schema",
    [{"$ref": "#"}, {"anyOf": [{"$ref": "#"}] * 9}, {"properties": 3, "required": {}, "type": 1}],
)
def test_a_circular_or_malformed_schema_says_nothing(schema):
    assert fitted({"a": ["1"]}, schema) == {"a": ["1"]}
