"""What a LangChain tool really gets, and how its failures are recorded."""

from typing import Annotated
from uuid import uuid4

import pytest
from langchain_core.tools import StructuredTool, ToolException, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState
from langgraph.types import Command, RetryPolicy
from pydantic import BaseModel, Field, field_validator

from handrail import Guard, Policy
from handrail.integrations.langgraph import GraphGuard
from tests.integrations.rig import REVIEWER
from tests.integrations.test_langgraph import CONFIG, calls, guarded, run, told  # noqa: F401

POLICY = Policy(f"""
reviewers.ann = "{REVIEWER.public_key}"
[tools.pay]
side_effect = true
access = "allow"
approve_when = "has(input.amount) && input.amount > 100"
deny_when = "has(input.force) && input.force == true"
""")


def graph_of(guard, pay, keys=None, retry=None, **options):
    node = GraphGuard(guard, idempotency_keys=keys).tools([pay], **options)
    graph = StateGraph(MessagesState).add_node("tools", node, retry_policy=retry)
    return graph.add_edge(START, "tools").compile(InMemorySaver())


def asking(arguments):
    return {"messages": [calls(("pay", arguments))]}


def typed(ran):
    @tool
    def pay(state: Annotated[dict, InjectedState], amount: int = 500, force: bool = False):
        """Pay."""
        ran.append({"amount": amount, "force": force})

    return pay


def by_json_schema(ran):
    members = {"amount": {"type": "integer", "default": 500}, "force": {"type": "boolean"}}

    def pay(amount=500, force=False):
        ran.append({"amount": amount, "force": force})

    schema = {"type": "object", "properties": members}
    return StructuredTool(name="pay", description="Pay.", func=pay, args_schema=schema)


@pytest.mark.parametrize("make", [typed, by_json_schema])
@pytest.mark.parametrize("arguments", [{}, {"amount": "500", "force": "no"}])
def test_the_reviewer_signs_what_the_tool_gets(run, make, arguments):  # noqa: F811
    guard, ran = guarded(Guard(POLICY)), []
    graph = graph_of(guard, make(ran))
    (pause,) = run(graph, asking(arguments))["__interrupt__"]
    (held,) = guard.pending().calls
    run(graph, Command(resume=REVIEWER.approve(held)))
    assert ran == [held.arguments] == [pause.value["input"]] == [{"amount": 500, "force": False}]
    assert "tool_denied" in told(run(graph, asking({"amount": 1, "force": "true"})))[-1]
    assert "amount" in told(run(graph, asking({"amount": "much"})))[-1] and len(ran) == 1


def test_a_validator_runs_once_and_a_fresh_default_is_the_one_that_was_signed():
    class Payment(BaseModel):
        amount: int
        reference: str = Field(default_factory=lambda: uuid4().hex)

        @field_validator("amount")
        @classmethod
        def in_cents(cls, dollars):
            return dollars * 100

    @tool(args_schema=Payment)
    def pay(amount, reference):
        """Pay."""
        ran.append({"amount": amount, "reference": reference})

    guard, ran = guarded(Guard(POLICY)), []
    graph = graph_of(guard, pay)
    graph.invoke(asking({"amount": 5}), CONFIG)
    (held,) = guard.pending().calls
    graph.invoke(Command(resume=REVIEWER.approve(held)), CONFIG)
    assert ran == [held.arguments] and held.arguments["amount"] == 500


def test_a_default_that_changed_during_the_pause_runs_as_it_was_signed():
    guard, ran = guarded(Guard(POLICY)), []

    def with_default(amount):
        return tool("pay", description="Pay.")(lambda amount=amount: ran.append(amount))

    pay = with_default(200)
    graph = graph_of(guard, pay)
    graph.invoke(asking({}), CONFIG)
    token = REVIEWER.approve(guard.pending().calls[0])
    pay.args_schema = with_default(900).args_schema
    graph.invoke(Command(resume=token), CONFIG)
    assert ran == [200]


@pytest.mark.parametrize("handler", ["node", "tool", "retry"])
def test_a_tool_that_pays_and_times_out_pays_once_however_its_error_is_handled(run, handler):  # noqa: F811
    guard, ran = guarded(Guard(POLICY)), []

    @tool
    def pay():
        """Pay."""
        ran.append(1)
        try:
            raise TimeoutError
        except TimeoutError as error:
            raise ToolException("no answer") from error

    pay.handle_tool_error = handler == "tool"
    retry = RetryPolicy(initial_interval=0, jitter=False, retry_on=ToolException)
    graph = graph_of(guard, pay, {"pay": "one"}, retry, handle_tool_errors=handler == "node")
    run(graph, asking({}))
    assert "in_doubt" in told(run(graph, asking({})))[-1] and ran == [1]


def test_a_tool_that_acts_and_returns_the_wrong_shape_keeps_its_key():
    @tool(response_format="content_and_artifact")
    def pay():
        """Pay."""
        return "Paid."

    graph = graph_of(guarded(Guard(POLICY)), pay, {"pay": "one"}, handle_tool_errors=True)
    graph.invoke(asking({}), CONFIG)
    assert "in_doubt" in told(graph.invoke(asking({}), CONFIG))[-1]


def test_the_model_reads_a_rules_own_message():
    rule = '[[tools.pay.require]]\nthat = \'last("lookup") != null\'\nmessage = "Look it up first."'
    graph = graph_of(guarded(Guard(Policy(rule))), typed([]))
    (text,) = told(graph.invoke(asking({}), CONFIG))
    assert "Look it up first." in text and "last(" not in text
