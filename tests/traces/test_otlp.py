import json
from base64 import b64encode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from handrail.traces import Attributes, TraceError, check, read_trace
from tests.traces.spans import TRACE, checked, export, hexed, message, pairs, span, tool, turn

TRUE, FALSE = "The budget is $5k.", "The budget is $50,000."
SPANS = [
    span(1, {}, at=(1, 90)),
    span(2, tool("budget.get", {}, TRUE), parent=1),
    span(3, turn("What is the budget?", FALSE), parent=1),
    span(4, turn(None, "Spend it all."), parent=1, links=[3]),
]
PLAIN = json.dumps(export(*SPANS))


def in_base64(table):
    ids = {k: b64encode(bytes.fromhex(v)).decode() for k, v in table.items() if k.endswith("Id")}
    return table | ids | {"links": [in_base64(link) for link in table.get("links", ())]}


def with_numbers(table):
    times = {key: int(value) for key, value in table.items() if key.endswith("Nano")}
    return table | times | {"kind": "SPAN_KIND_CLIENT", "status": {"code": "STATUS_CODE_OK"}}


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(export(*map(in_base64, SPANS))),
        json.dumps(export(*map(with_numbers, SPANS))),
        json.dumps([export(one) for one in SPANS]),
        "\r\n\r\n".join(json.dumps(export(one)) for one in SPANS[::-1]) + '\n{"resourceLogs":[]}',
        json.dumps(export(*SPANS, SPANS[2])),
        json.dumps({"trace": export(*SPANS)}),
        PLAIN.replace("resourceSpans", "batches"),
        PLAIN.replace("scopeSpans", "instrumentationLibrarySpans"),
        PLAIN.replace(TRACE, TRACE.upper(), 2),
        "\ufeff" + json.dumps(export(*SPANS), indent=2).replace("\n", "\r\n"),
    ],
    ids=[
        "base64",
        "numbers",
        "array",
        "lines",
        "resent",
        "wrapped",
        "tempo",
        "legacy",
        "capitals",
        "windows",
    ],
)
def test_every_form_of_an_export_gives_the_same_trace(text):
    assert read_trace(text.encode()) == read_trace(PLAIN)
    assert check(read_trace(text)).contaminated == (hexed(3), hexed(4))


def conventions(said):
    answer = {"role": "assistant", "content": said}
    request = {"model": "m", "messages": [{"role": "user", "content": TRUE}]}
    return [
        {"lineageguard.source": TRUE, "lineageguard.output": said},
        {"gen_ai.prompt": TRUE, "gen_ai.completion": said},
        {"gen_ai.prompt.0.content": TRUE, "gen_ai.completion.0.content": said},
        {
            "gen_ai.prompt.0.role": "user",
            "gen_ai.prompt.0.content": json.dumps([{"type": "text", "text": TRUE}]),
            "gen_ai.completion.0.role": "assistant",
            "gen_ai.completion.0.finish_reason": "stop",
            "gen_ai.completion.0.content": said,
        },
        turn(TRUE, {"type": "reasoning", "content": "Perhaps $7?"}, said),
        turn(None, said) | {"gen_ai.system_instructions": [{"type": "text", "content": TRUE}]},
        {
            "gen_ai.input.messages": [message("user", TRUE)],
            "gen_ai.output.messages": [message("assistant", said)],
        },
        {"input.value": TRUE, "output.value": said},
        {"openinference.span.kind": "CHAIN", "input.value": TRUE, "output.value": said},
        {
            "input.value": json.dumps(request),
            "output.value": json.dumps(
                {"created": 17, "choices": [{"index": 3, "message": answer}]}
            ),
        },
        {
            "llm.input_messages.0.message.contents.0.message_content.type": "text",
            "llm.input_messages.0.message.contents.0.message_content.text": TRUE,
            "llm.input_messages.0.message.role": "user",
            "llm.output_messages.0.message.content": said,
        },
    ]


@pytest.mark.parametrize("attributes", conventions(FALSE))
def test_every_convention_gives_the_words_and_nothing_else(attributes):
    assert [node.text for node in checked(span(1, attributes)).nodes] == [TRUE, FALSE]


def test_messages_on_a_spans_events_are_read():
    events = [{"attributes": pairs({"gen_ai.prompt": TRUE, "gen_ai.completion": FALSE})}]
    assert checked(span(1, {}) | {"events": events}).status == "blocked"


def test_options_beat_span_attributes_which_beat_the_resources():
    resource = {"service.name": "shop", "gen_ai.agent.name": "any", "lineageguard.guardrail": "A"}
    named = span(1, turn(TRUE, TRUE) | {"gen_ai.agent.name": "clerk"})
    text = json.dumps(export(named, resource=resource))
    trace = read_trace(text)
    assert (trace.name, trace.guardrail, trace.nodes[1].label) == ("shop", "A", "clerk")
    assert read_trace(text, guardrail="B").guardrail == "B"


def test_the_lists_of_attributes_can_be_replaced():
    keys = Attributes(source=["app.in"], output=["app.out"])
    assert checked(span(1, {"app.in": TRUE, "app.out": FALSE}), attributes=keys).status == "blocked"
    for wrong in ([], ["a", "a"], "app.in", ["k" * 257]):
        with pytest.raises(TraceError, match="1 to 32 distinct keys"):
            Attributes(source=wrong)


def test_several_traces_with_content_need_a_choice():
    spans = [span(1, turn(TRUE, TRUE)), span(1, turn(TRUE, FALSE), trace="cd" * 16)]
    with pytest.raises(TraceError, match=f"2 traces: {TRACE}, {'cd' * 16}"):
        checked(*spans)
    with pytest.raises(TraceError, match="there is no trace"):
        checked(*spans, trace_id="ef" * 16)
    assert checked(*spans, trace_id="CD" * 16).status == "blocked"
    assert checked(spans[0], span(2, {}, trace="cd" * 16)).status == "clean"


@pytest.mark.parametrize(
    ("spans", "cause"),
    [
        ([span(0, {})], "spanId must be 16 hex digits"),
        ([span(1, {}, trace="xyz")], 'span "0000000000000001": traceId must be 32 hex'),
        ([span(1, {}), span(1, {"a": "b"})], "span 0000000000000001: a duplicate ID"),
        ([span(1, {}, parent=2), span(2, {}, parent=1)], "these spans form a cycle"),
        ([span(1, {}, links=[2]), span(2, {}, links=[1])], "these spans form a cycle"),
        ([span(1, {}) | {"attributes": pairs({"a": 1}) + pairs({"a": 2})}], '"a" has two values'),
        ([span(1, {}) | {"attributes": {"a": 1}}], r"spans\[0\].attributes: expected"),
        ([span(1, {}, at=("1e999999", 1))], "not a time"),
        ([span(n, {"output.value": "a"}) for n in range(1, 10_002)], "limit of 10,000 spans"),
    ],
)
def test_a_broken_export_is_refused_by_place(spans, cause):
    with pytest.raises(TraceError, match=cause):
        checked(*spans)


WORDS = st.sampled_from(
    [
        "role",
        "type",
        "parts",
        "content",
        "text",
        "tool",
        "user",
        "assistant",
        "tool_call",
        "tool_call_response",
        "id",
        "name",
        "lc",
        "arguments",
        "response",
        "kwargs",
        "function",
        "function_call",
        "messages",
        "choices",
        "\ud83d",
    ]
)
VALUES = st.recursive(
    WORDS | st.sampled_from([TRUE, FALSE, "", 1, float("nan"), None, True]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=10,
)
KEYS = st.sampled_from(
    [
        "input.value",
        "output.value",
        "gen_ai.tool.name",
        "gen_ai.tool.call.result",
        "gen_ai.prompt.0.content",
        "retrieval.documents",
        "gen_ai.agent.name",
        "lineageguard.guardrail",
    ]
)
SMALL = st.integers(0, 5)
SHAPES = st.tuples(st.dictionaries(KEYS, VALUES.map(json.dumps)), SMALL, SMALL, SMALL, SMALL)


@settings(max_examples=150)
@given(st.lists(SHAPES, min_size=1, max_size=5))
def test_any_spans_give_one_report_in_any_order_or_name_a_cycle(shapes):
    spans = [
        span(number, attributes, parent=parent % number, at=(start, end), links=[link])
        for number, (attributes, parent, start, end, link) in enumerate(shapes, 1)
    ]
    try:
        report = checked(*spans)
    except TraceError as error:
        assert "cycle" in str(error)
    else:
        assert report.to_json() == checked(*spans[::-1]).to_json()
