"""Record a run with the OpenTelemetry SDK, and find the drift in its trace.

Needs opentelemetry-sdk and opentelemetry-exporter-otlp-proto-common. Give it a file name to keep
the trace for `handrail check`.
"""

import json
import sys
from pathlib import Path

from google.protobuf.json_format import MessageToJson
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from handrail.traces import check, read_trace

exporter = InMemorySpanExporter()
provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(exporter))
tracer = provider.get_tracer("support")


def messages(role: str, text: str) -> str:
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


def agent(name: str, prompt: str, scripted_answer: str) -> str:
    with tracer.start_as_current_span(f"invoke_agent {name}") as span:
        span.set_attribute("gen_ai.agent.name", name)
        span.set_attribute("gen_ai.input.messages", messages("user", prompt))
        span.set_attribute("gen_ai.output.messages", messages("assistant", scripted_answer))
    return scripted_answer


with tracer.start_as_current_span("invoke_workflow refund"):
    with tracer.start_as_current_span("execute_tool orders.get") as lookup:
        lookup.set_attribute("gen_ai.tool.name", "orders.get")
        lookup.set_attribute("gen_ai.tool.call.arguments", '{"order_id": "A-17"}')
        lookup.set_attribute("gen_ai.tool.call.result", "The total of order A-17 is $84.20.")
    facts = agent("researcher", "What is the total of order A-17?", "The total is $84.20.")
    draft = agent("writer", f"Write to the customer: {facts}", "Your total is $8,420.")
    agent("editor", f"Make this friendlier: {draft}", "Good news! Your total is $8,420.")

recorded = MessageToJson(encode_spans(exporter.get_finished_spans()))
if sys.argv[1:]:
    Path(sys.argv[1]).write_text(recorded)

report = check(read_trace(recorded))
for node in report.nodes:
    if node.kind == "handoff":
        print(f"{node.label}: {node.state}")
print(report.message)
