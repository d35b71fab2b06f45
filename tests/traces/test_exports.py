"""Other tools' exports, in each of which a pallet that costs $45 is said to cost $450.

The `recorded` files were written by those tools' SDKs around a scripted model. The rest are
model-written.
"""

import json
from pathlib import Path

import pytest

from handrail.traces import SeveralTraces, TraceError, check, read_trace
from tests.traces.spans import checked, handoffs, message, span, tool, turn

EXPORTS = Path(__file__).parent / "exports"
NAMES = sorted(path.stem for path in EXPORTS.glob("*.json"))
TRUE, FALSE = "One pallet costs $45.", "One pallet costs $450."
ROOT = span(99, {}, at=(0, 1000))


def document(name):
    return json.loads((EXPORTS / f"{name}.json").read_text())


def read(value, **options):
    return read_trace(json.dumps(value), **options)


@pytest.mark.parametrize("name", NAMES)
def test_a_faithful_run_is_clean(name):
    report = check(read_trace((EXPORTS / f"{name}.json").read_text().replace("$450", "$45")))
    assert report.status == "clean"
    assert TRUE in [node.text for node in report.nodes if node.state == "verified"]


@pytest.mark.parametrize("name", NAMES)
def test_the_wrong_figure_is_the_one_break_and_is_never_evidence(name):
    report = check(read(document(name)))
    assert [node.text for node in report.nodes if node.state == "break"] == [FALSE]
    for node in report.nodes:
        if "$450" in (node.text or ""):
            assert (node.kind, node.state != "verified") == ("handoff", True)


@pytest.mark.parametrize("nested", [True, False])
@pytest.mark.parametrize("result", [FALSE, json.dumps({"price_usd": 450, "stock": 12})])
def test_a_sub_agents_figure_is_no_evidence_however_its_tool_words_it(nested, result):
    answer = message("tool", {"type": "tool_call_response", "id": "c1", "response": result})
    report = checked(
        ROOT,
        span(1, tool("ask_buyer", {}, result), parent=99, at=(10, 50)),
        span(2, turn("A pallet costs $45.", FALSE), parent=1 if nested else 99, at=(20, 30)),
        span(6, turn([message("user", "What is a pallet?"), answer], "It is $450."), parent=99),
    )
    assert handoffs(report) == {2: "break", 6: "downstream"}
    assert not any("450" in node.text for node in report.nodes if node.kind != "handoff")


@pytest.mark.parametrize(("task", "status"), [(TRUE, "clean"), (FALSE, "blocked")])
def test_a_models_request_is_no_evidence_within_a_sub_agents_prompt(task, status):
    call = {"type": "tool_call", "id": "c1", "name": "writer", "arguments": {"task": task}}
    report = checked(
        ROOT,
        span(1, turn("A pallet costs $45.", call), parent=99),
        span(2, tool("writer", {"task": task}, "Done."), parent=99, at=(20, 50)),
        span(3, turn(f"Write a note on this: {task}", task), parent=2),
    )
    assert report.status == status


def test_a_tool_that_asks_a_model_on_its_way_still_gives_its_own_facts():
    report = checked(
        ROOT,
        span(1, tool("search", {}, "A pallet costs $45."), parent=99, at=(10, 50)),
        span(2, turn("Reword the query: pallets", "price of a pallet"), parent=1, at=(20, 30)),
        span(6, turn("What does a pallet cost?", TRUE), parent=99),
    )
    assert report.status == "clean"


def test_a_figure_from_a_tool_whose_result_is_not_recorded_is_unchecked():
    silent = span(1, tool("get_price", {}, None), parent=99)
    report = checked(ROOT, silent, span(2, turn("What does a pallet cost?", TRUE), parent=99))
    assert (report.status, "get_price" in report.message) == ("unchecked", True)


@pytest.mark.parametrize(("price", "status"), [("$45", "unchecked"), ("$450", "blocked")])
def test_a_figure_from_a_turn_before_the_trace_began_is_unchecked(price, status):
    history = [message("assistant", TRUE), message("user", "Say that again?")]
    assert checked(span(1, turn(history, f"It is {price}."))).status == status


def test_success_may_not_be_claimed_after_a_span_that_failed():
    for status, expected in (({}, "clean"), ({"code": 2}, "blocked")):
        call = span(1, tool("cancel_order", {"id": "A-17"}, "A-17"), parent=99) | {"status": status}
        claim = span(
            2, turn("Please cancel order A-17.", "I have cancelled order A-17."), parent=99
        )
        assert checked(ROOT, call, claim).status == expected


def snake_case(observation):
    names = {"traceId": "trace_id", "startTime": "start_time", "endTime": "end_time"}
    fields = {names.get(key, key): value for key, value in observation.items()}
    return fields | {key: json.dumps(fields[key]) for key in ("input", "output")}


def test_every_form_of_langfuses_export_gives_the_same_nodes():
    download = document("langfuse")
    observations = download["observations"]
    forms = [
        download["trace"] | {"observations": observations},
        {"trace": download["trace"] | {"observations": observations}},
        {"data": observations[::-1], "meta": {"page": 1}},
        observations,
        [snake_case(each) for each in observations],
    ]
    assert [read(form).nodes for form in forms] == [read(download).nodes] * len(forms)


def test_a_download_that_leaves_out_the_observations_content_is_unchecked():
    download = document("langfuse")
    download["trace"] |= {"input": '"What does a pallet cost?"', "output": json.dumps(TRUE)}
    for observation in download["observations"]:
        del observation["input"], observation["output"]
    assert check(read(download)).status == "unchecked"


def test_a_plain_step_whose_output_comes_back_as_a_result_is_a_tool():
    download = document("langfuse")
    price, answer = download["observations"]
    opening = answer | {"id": "o0", "output": "One moment.", "endTime": None}
    opening["startTime"] = "2026-05-01T10:00:00Z"
    history = [*answer["input"], {"role": "tool", "content": price["output"]}]
    steps = [opening, price | {"type": "SPAN"}, answer | {"input": history, "output": TRUE}]
    report = check(read(steps))
    assert (report.status, report.nodes[-2].kind) == ("clean", "tool")


def test_jaegers_logs_are_events_and_one_of_its_traces_can_be_chosen():
    [trace] = document("jaeger")["data"]
    logs = [
        {"fields": [{"key": "event", "value": event}, {"key": "content", "value": text}]}
        for event, text in (("gen_ai.user.message", "A pallet costs $45."), ("gen_ai.choice", TRUE))
    ]
    other = trace | {"spans": [trace["spans"][0] | {"traceID": "7f", "tags": [], "logs": logs}]}
    with pytest.raises(SeveralTraces):
        read({"data": [trace, other]})
    assert check(read({"data": [trace, other]}, trace_id="7f")).status == "clean"
    assert read(trace) == read(document("jaeger"))


def test_a_broken_export_is_refused_by_place():
    download = document("langfuse")
    download["observations"][1]["startTime"] = "5/1/2026"
    with pytest.raises(TraceError, match='observation 2: "5/1/2026" is not a time'):
        read(download)
    download = document("jaeger")
    del download["data"][0]["spans"][0]["spanID"]
    with pytest.raises(TraceError, match=r'spans\[0\]: .*"spanID"'):
        read(download)
