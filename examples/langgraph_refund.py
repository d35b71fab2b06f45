"""A LangGraph agent whose refund waits for a reviewer, and whose wrong figure is stopped.

    pip install ".[langgraph]"
    python examples/langgraph_refund.py

The model is scripted, so it needs no API key.
"""

from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.types import Command

from handrail import Guard, Policy, Refused, Reviewer
from handrail.integrations.langgraph import GraphGuard

reviewer = Reviewer.generate()  # In production, only the reviewer has this key.
guard = Guard(
    Policy(f"""
        [reviewers]
        ops = "{reviewer.public_key}"
        [tools.lookup]
        [tools.refund]
        side_effect = true
        grounded = ["amount"]
    """)
)


@tool
def lookup(order_id: str) -> str:
    """Find an order."""
    return f"Order {order_id} came to $84.20."


@tool
def refund(amount: float) -> str:
    """Pay money back."""
    print(f"ran: refund of ${amount:.2f}")
    return f"The refund of ${amount:.2f} is paid."


script = [
    AIMessage("", tool_calls=[{"id": "1", "name": "lookup", "args": {"order_id": "A-17"}}]),
    AIMessage("", tool_calls=[{"id": "2", "name": "refund", "args": {"amount": 84.2}}]),
    AIMessage("The refund of $8,420 is paid."),
]
model = GenericFakeChatModel(messages=iter(script))


def clerk(state):
    return {"messages": [model.invoke(state["messages"])]}


rail = GraphGuard(guard)
builder = StateGraph(MessagesState)
builder.add_node("clerk", rail.agent(clerk))
builder.add_node("tools", rail.tools([lookup, refund]))
builder.add_edge(START, "clerk").add_edge("tools", "clerk")
graph = builder.add_conditional_edges("clerk", tools_condition).compile(InMemorySaver())

prompt, config = "Please refund order A-17.", {"configurable": {"thread_id": "ticket-1"}}
guard.session("ticket-1").source(prompt)
paused = graph.invoke({"messages": [("user", prompt)]}, config)
print("paused:", paused["__interrupt__"][0].value["message"])

token = reviewer.approve(guard.pending("ticket-1").calls[0])
try:
    graph.invoke(Command(resume=token), config)
except Refused as refusal:
    print("stopped:", refusal.decision.message)
