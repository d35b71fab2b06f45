"""A node or a model that drifts is given the findings, and what users say is not trusted."""

from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.types import Command, Send
from pydantic import BaseModel

from handrail import Guard, Policy, Refused
from handrail.integrations.langgraph import GraphGuard
from tests.integrations.rig import story
from tests.integrations.test_langgraph import ASK, DRIFT, PROMPT, calls, guarded, run  # noqa: F401

RIGHT = "The budget is $5,000."
REPAIRING = Policy('handoffs.retries = 2\n[tools.credit]\ngrounded = ["amount"]\n[tools.lookup]')


class Model(GenericFakeChatModel):
    inputs: list = []  # noqa: RUF012

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *more, **options):
        self.inputs.append(list(messages))
        return super()._generate(messages, *more, **options)


def model_saying(*turns):
    return Model(messages=iter(turns))


class Typed(BaseModel):
    messages: Annotated[list, add_messages]


def one_node(state_type, node):
    return StateGraph(state_type).add_node("writer", node).add_edge(START, "writer").compile()


def in_place(model, state):
    state["messages"].append(model.invoke(state["messages"]))
    return state


@pytest.mark.parametrize(
    ("state_type", "node"),
    [
        (MessagesState, lambda model, state: {"messages": [model.invoke(state["messages"])]}),
        (MessagesState, in_place),
        (Typed, lambda m, s: Command(update={"messages": [*s.messages, m.invoke(s.messages)]})),
    ],
)
def test_a_node_corrects_itself_and_the_graph_never_sees_the_draft(run, state_type, node):  # noqa: F811
    guard, model = guarded(Guard(REPAIRING)), model_saying(DRIFT, RIGHT)
    graph = one_node(state_type, GraphGuard(guard).agent(lambda state: node(model, state)))
    assert [message.text for message in run(graph, ASK)["messages"]] == [PROMPT, RIGHT]
    _, draft, feedback = model.inputs[1]
    assert draft.text == DRIFT and "$50,000" in feedback.text and "$5k" in feedback.text
    assert story(guard.entries("s")) == ["source allow", "handoff block", "handoff allow"]


def test_a_subgraph_is_shown_the_tools_that_it_has_already_run(run):  # noqa: F811
    def lookup():
        """Look it up."""
        return "Found."

    model = model_saying(calls(("lookup", {})), DRIFT, RIGHT)
    node = GraphGuard(guarded(Guard(REPAIRING))).agent(create_agent(model, [lookup]))
    said = [message.text for message in run(one_node(MessagesState, node), ASK)["messages"]]
    assert said == [PROMPT, "", "Found.", RIGHT]
    assert [message.text for message in model.inputs[2]][2:4] == ["Found.", DRIFT]


def test_a_node_with_no_messages_finds_the_feedback_in_its_state(run):  # noqa: F811
    class State(TypedDict):
        draft: str

    def writer(state):
        return state | {"draft": RIGHT if "$5k" in state.get("handrail_feedback", "") else DRIFT}

    node = GraphGuard(guarded(Guard(REPAIRING))).agent(writer, key="draft")
    assert run(one_node(State, node), {}) == {"draft": RIGHT}


def test_a_sound_message_beside_the_drift_does_not_buy_more_tries(run):  # noqa: F811
    guard = guarded(Guard(REPAIRING))
    node = GraphGuard(guard).agent(lambda state: {"messages": [AIMessage(RIGHT), AIMessage(DRIFT)]})
    with pytest.raises(Refused):
        run(one_node(MessagesState, node), ASK)
    assert story(guard.entries("s"))[2:] == ["handoff block", "handoff block", "handoff freeze"]


def test_the_middleware_asks_the_model_again_and_runs_no_tool_of_the_draft(run):  # noqa: F811
    def lookup():
        """Look it up."""
        pytest.fail("it ran")

    model = model_saying(AIMessage(DRIFT, tool_calls=calls(("lookup", {})).tool_calls), RIGHT)
    rail = GraphGuard(guarded(Guard(REPAIRING)), untrusted_prompts=True)
    state = run(create_agent(model, [lookup], middleware=[rail.middleware()]), ASK)
    assert [message.text for message in state["messages"]] == [PROMPT, RIGHT]
    assert "$5k" in model.inputs[1][-1].text


def test_an_untrusted_prompt_may_be_quoted_and_grounds_no_argument(run):  # noqa: F811
    def credit(amount: int):
        """Pay."""
        pytest.fail("it ran")

    turn = AIMessage(
        "You say it was $900.", tool_calls=calls(("credit", {"amount": 900})).tool_calls
    )
    guard = guarded(Guard(REPAIRING))
    rail = GraphGuard(guard, untrusted_prompts=True)
    agent = create_agent(model_saying(turn, "Sorry."), [credit], middleware=[rail.middleware()])
    assert "ungrounded" in run(agent, {"messages": [("user", "It was $900.")]})["messages"][2].text
    assert [e.trusted for e in guard.entries("s") if e.header.type == "source"] == [True, False]


@pytest.mark.parametrize("sent", [{"topic": DRIFT}, DRIFT, {"brief": {"notes": [DRIFT]}}])
def test_a_send_without_the_key_is_checked_whole(run, sent):  # noqa: F811
    node = GraphGuard(guarded()).agent(lambda state: Command(goto=[Send("writer", sent)]))
    with pytest.raises(Refused):
        run(one_node(MessagesState, node), ASK)


def test_a_send_of_what_the_state_held_or_of_a_tool_call_is_no_handoff(run):  # noqa: F811
    def router(state):
        (call,) = calls(("credit", {"amount": 900})).tool_calls
        return Command(goto=[Send("next", {"asked": state["messages"][0]}), Send("next", [call])])

    guard = guarded()
    graph = StateGraph(MessagesState).add_node("router", GraphGuard(guard).agent(router))
    run(graph.add_node("next", lambda _: None).add_edge(START, "router").compile(), ASK)
    assert story(guard.entries("s")) == ["source allow"]
