"""An Agents SDK run whose refund waits for a reviewer, and whose wrong figure is stopped.

    pip install ".[openai-agents]"
    python examples/openai_agents_refund.py

The models are scripted, so it needs no API key.
"""

import asyncio

from agents import Agent, Runner, function_tool, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call

from handrail import AsyncGuard, Policy, Refused, Reviewer
from handrail.integrations.openai_agents import protect, release

set_tracing_disabled(True)
reviewer = Reviewer.generate()  # In production, only the reviewer has this key.
policy = Policy(f"""
    [reviewers]
    ops = "{reviewer.public_key}"
    [tools.lookup]
    [tools.refund]
    side_effect = true
    grounded = ["amount"]
""")


@function_tool
def lookup(order_id: str) -> str:
    """Find an order."""
    return f"Order {order_id} came to $84.20."


@function_tool
def refund(amount: float) -> str:
    """Pay money back."""
    print(f"ran: refund of ${amount:.2f}")
    return f"The refund of ${amount:.2f} is paid."


clerk_says = [
    [function_call("refund", {"amount": 84.2}, call_id="3")],
    [assistant_message("The refund of $8,420 is paid.")],
]
triage_says = [
    [function_call("lookup", {"order_id": "A-17"}, call_id="1")],
    [
        assistant_message("Order A-17 came to $84.20."),
        function_call("transfer_to_clerk", {}, call_id="2"),
    ],
]
clerk = Agent("clerk", model=ScriptedModel(clerk_says), tools=[refund])
triage = Agent("triage", model=ScriptedModel(triage_says), tools=[lookup], handoffs=[clerk])


async def main():
    guard = AsyncGuard(policy)
    protect(triage, guard)

    prompt = "Please refund order A-17."
    await guard.session("ticket-1").source(prompt)
    paused = await Runner.run(triage, prompt, context={"session_id": "ticket-1"})
    print("paused:", paused.interruptions[0].name, paused.interruptions[0].arguments)

    (call,) = (await guard.pending("ticket-1")).calls
    await guard.present(reviewer.approve(call))
    state = paused.to_state()
    await release(state)
    try:
        await Runner.run(triage, state)
    except Refused as refusal:
        print("stopped:", refusal.decision.message)


asyncio.run(main())
