"""Events for the stream tests, each in a session of its own unless one is given."""

import uuid


def new_session():
    return uuid.uuid4().hex[:12]


def source(session, id="a", text="The budget is $5k.", **fields):
    return {"type": "source", "session_id": session, "id": id, "text": text, **fields}


def handoff(session, id="b", text="The budget is $5,000.", parents=("a",), **fields):
    event = {"type": "handoff", "session_id": session, "id": id, "parents": list(parents)}
    return event | {"agent_id": "writer", "text": text, **fields}


def call(session, id="c", tool="publish", parents=("a",), input=None, **fields):
    event = {"type": "tool_call", "session_id": session, "id": id, "parents": list(parents)}
    return event | {"agent_id": "writer", "tool": tool, "input": input or {}, **fields}


def result(session, id="r", call_id="c", output="done", **fields):
    event = {"type": "tool_result", "session_id": session, "id": id, "call_id": call_id}
    return event | {"output": output, **fields}


def drifting_story(session):
    """Gives allow, freeze and block."""
    return [
        source(session),
        handoff(session, text="The budget is $50,000."),
        call(session, parents=["b"], input={"title": "Budget"}),
    ]
