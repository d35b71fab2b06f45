"""Real graphs, with scripted messages in place of a model."""

import asyncio
import threading
from typing import Annotated, TypedDict

import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph, add_messages
from langgraph.prebuilt import InjectedState, tools_condition
from langgraph.types import Command, RetryPolicy, Send, interrupt

from handrail import Guard, Policy, Refused
from handrail.errors import HandrailError
from handrail.integrations.langgraph import GraphGuard
from tests.integrations.rig import POLICY, REVIEWER, story

CONFIG = {"configurable": {"thread_id": "s"}}
PROMPT = "The budget is $5k. Settle order A-17."
ASK = {"messages": [("user", PROMPT)]}
DRIFT = "The budget is $50,000."


def calls(*asked):
    numbered = enumerate(asked)
    return AIMessage(
        "", tool_calls=[{"name": t, "args": a, "id": f"c{n}"} for n, (t, a) in numbered]
    )


def refund_of(amount):
    return "refund", {"amount": amount}


def guarded(guard=None):
    guard = guard or Guard(POLICY)
    guard.session("s").source(PROMPT, id="prompt")
    return guard


class Shop:
    def __init__(self, guard, *script, saver=None, tools=(), retry=None, keys=None):
        self.guard, self.ran, script = guarded(guard), [], list(script)
        self.saver = saver or InMemorySaver()

        @tool(response_format="content_and_artifact")
        def lookup(state: Annotated[dict, InjectedState]):
            """Look the order up."""
            self.ran.append("lookup")
            return "Order A-17 came to $84.20.", {"seen": len(state["messages"])}

        @tool
        def refund(amount: int):
            """Pay money back."""
            self.ran.append(amount)
            return f"Refunded ${amount}."

        rail = GraphGuard(self.guard, idempotency_keys=keys)
        graph = StateGraph(MessagesState).add_edge(START, "clerk").add_edge("tools", "clerk")
        graph.add_node("clerk", rail.agent(lambda state: {"messages": [script.pop(0)]}))
        graph.add_node("tools", rail.tools([lookup, refund, *tools]), retry_policy=retry)
        self.graph = graph.add_conditional_edges("clerk", tools_condition).compile(self.saver)

    def held(self):
        return {call.arguments.get("amount"): call for call in self.guard.pending("s").calls}


@pytest.fixture(params=["invoke", "ainvoke"])
def run(request):
    if request.param == "invoke":
        return lambda graph, given, config=CONFIG: graph.invoke(given, config)
    return lambda graph, given, config=CONFIG: asyncio.run(graph.ainvoke(given, config))


def told(state):
    return [m.content for m in state["messages"] if isinstance(m, ToolMessage)]


def test_a_result_is_evidence_and_a_refusal_is_a_tool_error(run):
    answer = AIMessage("Order A-17 came to $84.20.")
    shop = Shop(None, calls(("lookup", {}), ("wipe", {})), answer)
    found, refused, last = run(shop.graph, ASK)["messages"][2:]
    assert (found.artifact, last.content, refused.status) == ({"seen": 2}, answer.content, "error")
    assert 'denies "wipe"' in refused.content


def test_a_drift_stops_the_graph_before_its_tools_and_a_reset_lets_the_node_retry(run):
    drifted = AIMessage(DRIFT, tool_calls=calls(refund_of(5)).tool_calls)
    shop = Shop(None, drifted, AIMessage("The budget is $5,000."))
    with pytest.raises(Refused) as refusal:
        run(shop.graph, ASK)
    assert (refusal.value.decision.verdict, shop.ran) == ("freeze", [])
    shop.guard.present(REVIEWER.reset(refusal.value.decision))
    assert [m.content for m in run(shop.graph, None)["messages"]][1:] == ["The budget is $5,000."]


def test_three_held_calls_resolve_separately_and_nothing_runs_twice(run):
    turn = calls(("lookup", {}), *map(refund_of, (200, 300, 400)))
    shop = Shop(None, turn, AIMessage("Done."))

    def paused(given):
        pauses = run(shop.graph, given)["__interrupt__"]
        return {pause.value["input"]["amount"]: pause.id for pause in pauses}

    pauses, held = paused(ASK), shop.held()
    assert (len(set(pauses.values())), shop.ran) == (3, ["lookup"])
    pauses = paused(Command(resume={pauses[400]: REVIEWER.approve(held[400]), pauses[200]: "yes"}))
    assert (set(pauses), shop.ran) == ({200, 300}, ["lookup", 400])
    shop.guard.present(REVIEWER.reject(held[200], note="too old"))
    assert set(paused(None)) == {300}
    state = run(shop.graph, Command(resume=REVIEWER.approve(held[300])))
    assert shop.ran == ["lookup", 400, 300]
    assert state["messages"][2].artifact == {"seen": 2}
    assert "too old" in told(state)[1] and told(state)[2:] == ["Refunded $300.", "Refunded $400."]


def test_going_back_to_a_checkpoint_gets_the_stored_result(run):
    shop = Shop(None, calls(refund_of(5)), AIMessage("Done."), AIMessage("Done."))
    run(shop.graph, ASK)
    before = next(s for s in shop.graph.get_state_history(CONFIG) if s.next == ("tools",))
    fork = shop.graph.update_state(before.config, {"messages": []}, as_node="clerk")
    assert (told(run(shop.graph, None, fork)), shop.ran) == (["Refunded $5."], [5])


def test_an_argument_edited_after_the_approval_needs_a_new_one(run):
    shop = Shop(None, calls(refund_of(200)))
    turn = run(shop.graph, ASK)["messages"][-1]
    shop.guard.present(REVIEWER.approve(shop.held()[200]))
    turn.tool_calls[0]["args"] = {"amount": 2000}
    shop.graph.update_state(CONFIG, {"messages": [turn]}, as_node="clerk")
    (pause,) = run(shop.graph, None)["__interrupt__"]
    assert (pause.value["input"], shop.ran) == ({"amount": 2000}, [])


@pytest.mark.parametrize(("keys", "ran"), [(None, [5, 5]), ({"refund": "r:{amount}"}, [5])])
def test_a_model_that_asks_twice_is_obeyed_unless_the_tool_has_a_key(keys, ran):
    shop = Shop(None, calls(refund_of(5)), calls(refund_of(5)), AIMessage("Done."), keys=keys)
    assert (told(shop.graph.invoke(ASK, CONFIG)), shop.ran) == (["Refunded $5."] * 2, ran)


def test_a_tool_may_fail_be_retried_ask_its_own_question_and_give_a_command(run):
    failures = [ConnectionError("busy")]

    @tool
    def flaky(call_id: Annotated[str, InjectedToolCallId]):
        """Fail once."""
        if failures:
            raise failures.pop()
        return Command(update={"messages": [ToolMessage(interrupt("Sure?"), tool_call_id=call_id)]})

    turn, retry = calls(refund_of(5), ("flaky", {})), RetryPolicy(initial_interval=0, jitter=False)
    shop = Shop(None, turn, AIMessage("Done."), tools=[flaky], retry=retry)
    assert [pause.value for pause in run(shop.graph, ASK)["__interrupt__"]] == ["Sure?"]
    assert (told(run(shop.graph, Command(resume="ok"))), shop.ran) == (["Refunded $5.", "ok"], [5])


def test_a_call_that_was_started_and_never_reported_is_not_run_again():
    shop = Shop(None, calls(refund_of(200)), AIMessage("Done."))
    (pause,) = shop.graph.invoke(ASK, CONFIG)["__interrupt__"]
    shop.guard.present(REVIEWER.approve(shop.held()[200]))
    shop.guard.session("s").pick_up(pause.value["call_id"]).start()
    assert "may have run" in told(shop.graph.invoke(None, CONFIG))[0]
    assert shop.ran == []


def test_an_approval_that_ran_out_before_the_resume_is_asked_for_again():
    text = f'[reviewers]\nann = "{REVIEWER.public_key}"\n[tools.refund]\nside_effect = true\n'
    shop = Shop(Guard(Policy(f"{text}lease_seconds = 0.001")), calls(refund_of(200)))
    (first,) = shop.graph.invoke(ASK, CONFIG)["__interrupt__"]
    shop.guard.present(REVIEWER.approve(shop.held()[200]))
    asyncio.run(asyncio.sleep(0.01))
    (second,) = shop.graph.invoke(None, CONFIG)["__interrupt__"]
    assert (second.value["call_id"] != first.value["call_id"], shop.ran) == (True, [])


def test_the_middleware_guards_a_prebuilt_agent(run):
    create_agent = pytest.importorskip("langchain.agents").create_agent
    guard, ran = guarded(), []

    class Model(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            return self

    def refund(amount: int):
        """Pay money back."""
        ran.append(amount)
        return f"Refunded ${amount}."

    model = Model(messages=iter([calls(*map(refund_of, (5, 200, 300))), AIMessage(DRIFT)]))
    options = {"middleware": [GraphGuard(guard).middleware()], "checkpointer": InMemorySaver()}
    agent = create_agent(model, [refund], name="clerk", **options)
    assert len({pause.id for pause in run(agent, ASK)["__interrupt__"]}) == 2
    held = {call.arguments["amount"]: call for call in guard.pending("s").calls}
    guard.present(REVIEWER.approve(held[300]))
    assert (len(run(agent, None)["__interrupt__"]), held[300].agent_id) == (1, "clerk")
    with pytest.raises(Refused, match="clerk"):
        run(agent, Command(resume=REVIEWER.reject(held[200])))
    assert ran == [5, 300]


async def test_parallel_branches_may_be_judged_at_once():
    waiting = threading.Barrier(2, timeout=60)

    def judge(request):
        waiting.wait()
        return []

    rail = GraphGuard(guarded(Guard(mode="semantic", judge=judge)))
    graph = StateGraph(MessagesState)
    for name in "ab":
        graph.add_node(name, rail.agent(lambda _: {"messages": ["Hello."]})).add_edge(START, name)
    assert len((await graph.compile().ainvoke(ASK, CONFIG))["messages"]) == 3


@pytest.mark.parametrize("sent", [False, True])
def test_the_tools_take_a_list_of_messages_or_calls_that_are_sent_to_them(sent):
    def refund(amount: int):
        """Pay money back."""
        return f"Refunded ${amount}."

    turn = calls(refund_of(5), ("wipe", {}))
    graph = StateGraph(MessagesState if sent else Annotated[list, add_messages])
    graph.add_node("tools", GraphGuard(guarded()).tools([refund]))
    if sent:
        graph.add_conditional_edges(START, lambda _: [Send("tools", [c]) for c in turn.tool_calls])
        messages = graph.compile().invoke({"messages": [turn]}, CONFIG)["messages"]
    else:
        messages = graph.add_edge(START, "tools").compile().invoke([turn], CONFIG)
    assert [message.status for message in messages[1:]] == ["success", "error"]


async def async_drift(state, config):
    return {"messages": [("ai", DRIFT)]}


def appends_in_place(state):
    state["messages"].append(AIMessage(DRIFT))
    return state


def rewrites_in_place(state):
    state["messages"][-1].content = DRIFT
    return {"messages": state["messages"][-1:]}


def subgraph():
    inner = StateGraph(MessagesState).add_node("inner", lambda _: {"messages": [AIMessage(DRIFT)]})
    return inner.add_edge(START, "inner").compile()


@pytest.mark.parametrize(
    "node",
    [
        async_drift,
        appends_in_place,
        rewrites_in_place,
        subgraph(),
        lambda state, runtime: {"messages": AIMessage([{"type": "text", "text": DRIFT}])},
        lambda state: {"messages": [*state["messages"], HumanMessage(DRIFT, name="writer")]},
        lambda state: Command(goto=END, update={"messages": [{"role": "ai", "content": DRIFT}]}),
        lambda state: Command(update=[("messages", [DRIFT])]),
        lambda state: Command(goto=[Send("writer", {"messages": [DRIFT]})]),
    ],
)
async def test_a_drift_is_found_however_a_node_writes_it(node):
    guard = guarded()
    graph = StateGraph(MessagesState).add_node("writer", GraphGuard(guard).agent(node))
    with pytest.raises(Refused, match="writer"):
        await graph.add_edge(START, "writer").compile().ainvoke(ASK, CONFIG)
    assert story(guard.entries("s")) == ["source allow", "handoff freeze"]


def test_other_state_is_checked_by_its_key_and_a_wrong_key_or_no_session_is_an_error():
    class State(TypedDict):
        draft: str

    def graph(**key):
        node = GraphGuard(guarded()).agent(lambda _: {"draft": DRIFT}, **key)
        return StateGraph(State).add_node("writer", node).add_edge(START, "writer").compile()

    with pytest.raises(Refused):
        graph(key="draft").invoke({}, {"configurable": {"handrail_session": "s"}})
    with pytest.raises(HandrailError, match="key="):
        graph().invoke({}, CONFIG)
    with pytest.raises(HandrailError, match="thread_id"):
        graph(key="draft").invoke({})


@pytest.mark.parametrize("start", [{}, {"draft": "A first try."}])
def test_a_value_set_in_place_is_checked_and_one_passed_on_is_not(run, start):
    class State(TypedDict):
        draft: str

    def writer(state):
        state["draft"] = "The budget is $5,000."
        return state

    guard = guarded()
    nodes = [("writer", writer), ("router", lambda state: state)]
    steps = [(name, GraphGuard(guard).agent(node, key="draft")) for name, node in nodes]
    run(StateGraph(State).add_sequence(steps).add_edge(START, "writer").compile(), start)
    assert story(guard.entries("s")) == ["source allow", "handoff allow"]


def test_a_resume_value_that_is_no_token_pauses_again_and_spoils_nothing(run):
    shop = Shop(None, calls(refund_of(200)), AIMessage("Done."))
    run(shop.graph, ASK)
    assert "__interrupt__" in run(shop.graph, Command(resume="Yes. Go ahead."))
    run(shop.graph, Command(resume=REVIEWER.approve(shop.held()[200])))
    assert shop.ran == [200]


def test_a_ledger_that_fails_after_the_tool_has_run_does_not_lose_its_value(run, fill_disk):
    @tool
    def pay():
        """Pay."""
        fill_disk()
        return "Paid."

    assert told(run(Shop(None, calls(("pay", {})), AIMessage(""), tools=[pay]).graph, ASK)) == [
        "Paid."
    ]


@pytest.mark.stream
def test_over_kafka_another_process_resumes_the_run(start_stack):
    connection = start_stack(POLICY).connection
    with Guard(brokers=connection) as guard:
        first = Shop(guard, calls(("lookup", {}), refund_of(200)))
        first.graph.invoke(ASK, CONFIG)
        token = REVIEWER.approve(first.held()[200])
    with Guard(brokers=connection) as guard:
        second = Shop(guard, AIMessage("Order A-17 came to $84.20."), saver=first.saver)
        state = second.graph.invoke(Command(resume=token), CONFIG)
    assert (first.ran, second.ran, len(state["messages"])) == (["lookup"], [200], 5)
