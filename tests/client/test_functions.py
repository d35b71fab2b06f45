"""The kinds of Python function that hosts register, and the types that their results keep."""

from dataclasses import dataclass
from datetime import date
from functools import cache, partial

import pytest
from pydantic import BaseModel, Field

from handrail import Guard, HandrailError
from tests.client.world import ORDER, POLICY


@dataclass
class Parcel:
    order: int


class Receipt(BaseModel, strict=True):
    order_id: int = Field(0, alias="orderId")
    day: date


class Courier:
    def __call__(self) -> "Parcel":
        return Parcel(17)

    def send(self) -> "Parcel":
        return Parcel(17)


def pack(order=17) -> "Parcel":
    return Parcel(order)


def unimported(order: "OnlyForMypy" = 17) -> Parcel:  # noqa: F821
    return Parcel(order)


def described(order: "the order's number" = 17) -> "a parcel, or so":  # noqa: F722
    return [order]


def receipt() -> Receipt:
    return Receipt(orderId=17, day=date(2026, 1, 2))


def tools_with(function):
    guard = Guard(POLICY)
    guard.tool(function, name="send", idempotency_key="one")
    session = guard.session()
    session.source(ORDER)
    return session.tools("clerk")


@pytest.mark.parametrize(
    "function",
    [Courier(), Courier().send, partial(pack, 17), cache(pack), unimported, described, receipt],
    ids=["object", "method", "partial", "wrapped", "unimported", "prose", "aliased and strict"],
)
def test_a_keyed_result_keeps_its_type(function):
    tools = tools_with(function)
    assert tools.call("send") == tools.call("send") == function()


def test_an_input_cannot_replace_what_the_host_has_bound():
    tools = tools_with(partial(pack, order=17))
    with pytest.raises(HandrailError, match="unexpected keyword argument 'order'"):
        tools.call("send", {"order": 18})
    assert tools.call("send") == Parcel(17)


def test_a_generator_would_run_outside_its_call_and_so_is_no_tool():
    def lazy():
        yield

    async def streaming():
        yield

    for function in (lazy, streaming, partial(lazy)):
        with pytest.raises(HandrailError, match="yields"):
            tools_with(function)
