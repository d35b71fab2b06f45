"""The arguments that are judged are the ones that the tool gets."""

import json
from decimal import Decimal
from typing import Any, Literal

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from mcp.server.mcpserver.utilities.func_metadata import func_metadata
from pydantic import BaseModel, ValidationError
from starlette.responses import Response

from handrail.integrations.mcp.arguments import ArgumentMismatch, as_received
from handrail.integrations.mcp.messages import encoded, read_json
from tests.integrations.scripted_server import call, reason, recorder_behind, request, result


class Card(BaseModel):
    kind: Literal["card"]
    fee: int = 3


class Wire(BaseModel):
    kind: Literal["wire"]
    fee: int = 30
    urgent: bool = True


def tool(
    amount: int = 500,
    rate: float = 0.5,
    force: bool = False,
    limit: int | None = None,
    note: str = "",
    ids: list[int] | str = "all",
    method: Card | Wire | None = None,
    flags: dict[str, bool] | None = None,
    pair: tuple[int, bool] = (1, True),
    anything: Any = None,
): ...


SDK = func_metadata(tool)
SCHEMA = read_json(json.dumps(SDK.arg_model.model_json_schema()).encode())
SCALARS = st.sampled_from(
    [None, True, False, 0, 1, 7, 2.0, 2.5, "7", " 7 ", "7.0", "2.5", "1e3", "true", "No", "on", "x"]
)
METHODS = st.fixed_dictionaries(
    {"kind": st.sampled_from(["card", "wire"])}, optional={"fee": SCALARS}
)
NESTED = st.lists(SCALARS, max_size=2) | METHODS | st.dictionaries(st.just("a"), SCALARS)
VALUES = SCALARS | NESTED | NESTED.map(json.dumps)


def run_by_the_sdk(arguments):
    return SDK.arg_model.model_validate(SDK.pre_parse_json(arguments)).model_dump(mode="json")


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.dictionaries(st.sampled_from(list(SCHEMA["properties"])), VALUES, max_size=2))
@example({"method": '{"kind": "wire"}', "ids": '["1"]', "limit": "null", "anything": "[1]"})
def test_the_python_sdk_runs_on_what_was_judged_and_on_what_it_would_have(sent):
    try:
        directly = run_by_the_sdk(sent)
    except ValidationError:
        directly = None
    try:
        judged = json.loads(encoded(as_received(SCHEMA, read_json(json.dumps(sent).encode()))))
    except ArgumentMismatch:
        assert directly is None
        return
    try:
        through_proxy = run_by_the_sdk(judged)
    except ValidationError:
        assert directly is None
        return
    assert through_proxy == dict.fromkeys(SCHEMA["properties"]) | judged
    assert directly in (None, through_proxy)


def of(**properties):
    return {"type": "object", "properties": properties}


@pytest.mark.parametrize(
    ("schema", "sent", "received"),
    [
        (of(n={"type": "number"}), {"n": "0.10"}, {"n": Decimal("0.10")}),
        (of(n={"type": ["string", "number"]}), {"n": "5"}, {"n": "5"}),
        (of(n={"type": "string"}), {"n": 17}, {"n": "17"}),
        (of(n={"type": "string"}), {"n": "[1]"}, {"n": "[1]"}),
        (of(n={"enum": [1, 2]}), {"n": "2"}, {"n": 2}),
        (of(n={"type": "integer", "nullable": True, "default": 5}), {"n": None}, {"n": None}),
        (of(n={"type": "integer", "default": ""}), {}, {}),
        (of(n={"allOf": [{"type": "integer"}], "default": 5}), {"m": "1"}, {"m": "1", "n": 5}),
        (of(n={"$ref": "https://schemas.example/n"}), {"n": "5"}, {"n": "5"}),
        (of(n={"type": "integer"}, o={"$ref": "#/properties/n"}), {"o": "5"}, {"o": 5}),
        ({"properties": [], "type": 5, "anyOf": {}}, {"n": "5"}, {"n": "5"}),
    ],
)
def test_other_servers_schemas_are_applied(schema, sent, received):
    assert as_received(schema, sent) == received


@pytest.mark.parametrize(
    ("schema", "sent", "cause"),
    [
        (of(n={"type": "integer"}), {"n": "1_000"}, '"n" must be an integer'),
        (of(n={"type": "number"}), {"n": "1e999999999"}, "must be a number"),
        (of(n={"type": "number"}), {"n": [500]}, "must be a number"),
        (of(n={"items": {"type": "boolean"}}), {"n": ["maybe"]}, '"n.0" must be true or false'),
        (of(amount={"default": 5}), {"Amount": 500}, 'spelled "amount"'),
        (of() | {"additionalProperties": False}, {"dry_run": True}, 'no argument "dry_run"'),
        ({"$ref": "#"}, {}, "too involved"),
    ],
)
def test_what_servers_would_read_differently_is_refused(schema, sent, cause):
    with pytest.raises(ArgumentMismatch, match=cause):
        as_received(schema, sent)


def listing(**properties):
    return result(tools=[{"name": name, "inputSchema": of(**properties)} for name in TOOLS])


TOOLS = ("refund", "lookup", "wipe")


async def test_without_the_schema_only_a_call_whose_arguments_nobody_reads_goes_on(guard):
    server = {"tools/list": Response(status_code=503)}
    async with recorder_behind(guard, by_method=server) as (http, got):
        refused = await http.post("/mcp", json=call("refund", arguments={"amount": 5}))
        assert (refused.status_code, got) == (502, [])
        assert reason(await http.post("/mcp", json=call("lookup"))) == "accepted"


async def test_a_new_list_brings_new_defaults_and_leaves_denied_tools_out(guard):
    server = {"tools/list": listing(amount={"default": 5})}
    async with recorder_behind(guard, by_method=server, hold_seconds=0) as (http, _):
        assert reason(await http.post("/mcp", json=call("refund"))) == "accepted"
        server["tools/list"] = listing(amount={"default": 500})
        listed = (await http.post("/mcp", json=request("tools/list"))).json()["result"]["tools"]
        assert reason(await http.post("/mcp", json=call("refund"))) == "awaiting_approval"
    assert [tool["name"] for tool in listed] == ["refund", "lookup"]


async def test_a_default_that_belongs_in_a_header_is_put_there(guard):
    server = {"tools/list": listing(region={"default": "Zürich", "x-mcp-header": "Region"})}
    headers = {"mcp-protocol-version": "2026-07-28", "mcp-method": "tools/call"}
    async with recorder_behind(guard, by_method=server) as (http, got):
        await http.post("/mcp", json=call(), headers=headers | {"mcp-name": "lookup"})
    assert got[0][0].headers["mcp-param-region"] == "=?base64?WsO8cmljaA==?="
