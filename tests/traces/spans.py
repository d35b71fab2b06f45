"""Writes OTLP/JSON for tests."""

import json

from handrail.traces import check, read_trace

TRACE = "ab" * 16


def hexed(number):
    return f"{number:016x}"


def boxed(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [boxed(item) for item in value]}}
    if isinstance(value, int):
        return {"intValue": str(value)}
    return {"doubleValue" if isinstance(value, float) else "stringValue": value}


def pairs(table):
    return [{"key": key, "value": boxed(value)} for key, value in table.items()]


def span(number, attributes, *, parent=None, at=None, links=(), trace=TRACE):
    start, end = at or (10 * number, 10 * number + 5)
    return {
        "traceId": trace,
        "spanId": hexed(number),
        "parentSpanId": hexed(parent) if parent else "",
        "name": f"span {number}",
        "startTimeUnixNano": str(start),
        "endTimeUnixNano": str(end),
        "attributes": pairs(attributes),
        "links": [{"traceId": trace, "spanId": hexed(link)} for link in links],
    }


def message(role, *parts):
    parts = [{"type": "text", "content": part} if isinstance(part, str) else part for part in parts]
    return {"role": role, "parts": parts}


def turn(prompt, *answer):
    inputs = [message("user", prompt)] if isinstance(prompt, str) else prompt
    return {
        "gen_ai.operation.name": "chat",
        **({"gen_ai.input.messages": json.dumps(inputs)} if inputs else {}),
        "gen_ai.output.messages": json.dumps([message("assistant", *answer)]),
    }


def tool(name, arguments, result, call_id="c1"):
    return {
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.id": call_id,
        "gen_ai.tool.call.arguments": json.dumps(arguments),
        **({} if result is None else {"gen_ai.tool.call.result": result}),
    }


def export(*spans, resource=None):
    scopes = [{"scope": {"name": "tests"}, "spans": list(spans)}]
    batch = {"resource": {"attributes": pairs(resource or {})}, "scopeSpans": scopes}
    return {"resourceSpans": [batch]}


def checked(*spans, resource=None, **options):
    return check(read_trace(json.dumps(export(*spans, resource=resource)), **options))


def handoffs(report):
    return {int(node.id[:16], 16): node.state for node in report.nodes if node.kind == "handoff"}
