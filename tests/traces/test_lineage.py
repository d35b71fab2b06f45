import json

import pytest

from handrail.traces import check, read_trace
from tests.traces.spans import checked, export, handoffs, hexed, message, span, tool, turn

TRUE, FALSE = "The budget is $5k.", "The budget is $50,000."
WHOLE_RUN = (0, 10**6)
ROOT = span(99, {}, at=WHOLE_RUN)


def step(kind, input, output):
    as_text = [value if isinstance(value, str) else json.dumps(value) for value in (input, output)]
    return {"openinference.span.kind": kind, "input.value": as_text[0], "output.value": as_text[1]}


@pytest.mark.parametrize(("said", "status"), [("$84.20", "clean"), ("$8,420", "blocked")])
def test_a_tools_result_is_evidence_for_the_turns_after_it(said, status):
    report = checked(
        ROOT,
        span(1, tool("orders.get", {"id": "A"}, "The order's total is $84.20."), parent=99),
        span(2, turn("Look up my order.", f"The order's total is {said}."), parent=99),
    )
    assert report.status == status


@pytest.mark.parametrize("key", ["response", "result"])
def test_a_result_that_only_a_prompt_records_is_evidence(key):
    answer = {"type": "tool_call_response", "id": "c1", key: {"total": "$84.20"}}
    prompt = [message("user", "Look up my order."), message("tool", answer)]
    assert checked(span(1, turn(prompt, "The total is $84.20."))).status == "clean"


def test_a_result_that_came_later_vouches_for_nothing():
    report = checked(
        ROOT,
        span(1, turn(TRUE, FALSE), parent=99),
        span(2, tool("notes.read", {}, FALSE), parent=99),
    )
    assert report.first_break == hexed(1)


def test_a_models_own_earlier_words_are_not_evidence():
    history = [message("user", TRUE), message("assistant", FALSE), message("user", "Say it again.")]
    assert checked(span(1, turn(history, FALSE))).status == "blocked"


@pytest.mark.parametrize("prompt", [FALSE, f"Summarise this: {FALSE}", f"<draft>{FALSE}</draft>"])
def test_an_answer_that_is_pasted_into_a_prompt_is_a_parent_and_not_evidence(prompt):
    report = checked(
        ROOT, span(1, turn(TRUE, FALSE), parent=99), span(2, turn(prompt, FALSE), parent=99)
    )
    assert handoffs(report) == {1: "break", 2: "downstream"}
    assert not any("50,000" in node.text for node in report.nodes if node.kind == "source")


def test_a_later_agent_that_never_saw_the_break_is_not_contaminated():
    report = checked(
        ROOT,
        span(1, turn(TRUE, FALSE), parent=99),
        span(2, tool("publish", {}, "done"), parent=99),
        span(3, turn("The room holds 40 people.", "It holds 40 people."), parent=99),
    )
    assert handoffs(report) == {1: "break", 3: "verified"}
    assert report.contaminated == (hexed(1), hexed(2))


def test_one_turn_on_two_spans_is_one_node():
    outer = span(1, step("AGENT", TRUE, FALSE), at=WHOLE_RUN)
    assert handoffs(checked(outer, span(2, turn(TRUE, FALSE), parent=1))) == {2: "break"}


def test_one_turn_that_two_libraries_record_side_by_side_is_one_node():
    both = [export(span(n, turn(TRUE, FALSE), parent=99, at=(n, 20 - n))) for n in (1, 2)]
    both[1]["resourceSpans"][0]["scopeSpans"][0]["scope"]["name"] = "another"
    assert len(handoffs(check(read_trace(json.dumps(both))))) == 1


def test_two_agents_that_say_the_same_in_parallel_are_two_nodes():
    both = [span(n, turn(TRUE, FALSE), parent=99, at=(n, 20 - n)) for n in (1, 2)]
    assert handoffs(checked(*both)) == {1: "break", 2: "break"}


def test_an_orchestrators_output_descends_from_its_childrens():
    report = checked(
        span(1, turn(TRUE, f"In short. {FALSE}"), at=WHOLE_RUN),
        span(2, turn(None, FALSE), parent=1),
    )
    assert handoffs(report) == {2: "break", 1: "downstream"}


@pytest.mark.parametrize("times", [((1, 2), (3, 4)), ((1, 0), (2, 0)), ((0, 0), (0, 0))])
def test_a_parent_that_is_not_seen_to_outlast_its_child_hands_off_to_it(times):
    report = checked(
        span(2, {"lineageguard.source": TRUE, "lineageguard.output": FALSE}, at=times[0]),
        span(1, {"lineageguard.output": FALSE}, parent=2, at=times[1]),
    )
    assert handoffs(report) == {2: "break", 1: "downstream"}


def test_a_link_is_a_parent_even_through_a_span_with_no_content():
    report = checked(
        span(3, turn(TRUE, FALSE), at=(1, 2)),
        span(2, {}, parent=3, at=(3, 4)),
        span(1, turn(None, "All is well."), links=[2, 77], at=(1, 2)),
    )
    assert handoffs(report) == {3: "break", 1: "downstream"}


def test_a_prompt_that_a_model_wrote_for_another_agent_is_a_handoff():
    call = {"type": "tool_call", "id": "c1", "name": "writer", "arguments": {"task": FALSE}}
    report = checked(
        ROOT,
        span(1, turn(TRUE, call), parent=99),
        span(2, tool("writer", {"task": FALSE}, "We can spend $50,000."), parent=99, at=(20, 50)),
        span(3, turn(FALSE, "We can spend $50,000."), parent=2),
    )
    assert report.first_break == f"{hexed(3)}/request"
    assert [node.text for node in report.nodes if node.state == "evidence"] == [TRUE]


@pytest.mark.parametrize("answer", ["Revenue was $40.1 billion.", "Revenue was $41.0 billion."])
def test_a_frameworks_plumbing_adds_no_nodes_and_no_findings(answer):
    document, question = "Revenue was $40.1 billion. Costs were $23 billion.", "What was revenue?"
    printed = f"page_content='{document}' metadata={{'page': 17}}"
    state = {"input": question, "context": [printed], "answer": answer, "steps": 7}
    model = {
        "openinference.span.kind": "LLM",
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": f"Context: {document}\n{question}",
        "llm.output_messages.0.message.role": "assistant",
        "llm.output_messages.0.message.content": answer,
        "output.value": json.dumps({"generations": [], "tokens": 648}),
    }
    found = {"openinference.span.kind": "RETRIEVER"}
    report = checked(
        span(1, step("CHAIN", question, state), at=WHOLE_RUN),
        span(2, found | {"retrieval.documents.0.document.content": document}, parent=1),
        span(3, step("CHAIN", question, "Today is day 359 of the year."), parent=1),
        span(4, model, parent=1),
        span(5, step("UNKNOWN", f"content='{answer}' additional_kwargs={{}}", answer), parent=1),
    )
    assert handoffs(report) == {4: "verified" if "40.1" in answer else "break"}


def test_a_figure_that_changes_after_the_model_is_found_in_the_chains_answer():
    report = checked(
        span(1, step("CHAIN", TRUE, {"answer": FALSE}), at=WHOLE_RUN),
        span(2, turn(TRUE, "The budget is $5,000."), parent=1),
    )
    assert handoffs(report) == {2: "verified", 1: "break"}


def test_an_output_with_no_input_borrows_no_evidence_from_another_tree():
    spans = span(1, turn(TRUE, TRUE)), span(2, turn(None, "The budget is $5,000."))
    assert checked(*spans).status == "unchecked"
    assert checked(*spans, source=TRUE).status == "clean"


def test_a_given_source_replaces_the_recorded_prompt():
    assert checked(span(1, turn(FALSE, FALSE)), source=TRUE).status == "blocked"


@pytest.mark.parametrize(
    "attributes",
    [
        {"http.method": "GET"},
        turn(TRUE, "[REDACTED]"),
        turn("<elided>", TRUE),
        step("LLM", "__REDACTED__", "__REDACTED__"),
        {
            "gen_ai.output.messages": json.dumps(
                [{"role": "assistant", "parts": [{"type": "text"}]}]
            )
        },
        tool("orders.get", {}, "ok"),
    ],
)
def test_a_trace_with_nothing_to_judge_is_unchecked_and_never_clean(attributes):
    assert checked(span(1, attributes)).status == "unchecked"


def test_a_missing_result_is_noted_unless_a_later_prompt_has_it():
    silent = span(1, tool("orders.get", {}, None), parent=99)
    assert "orders.get" in checked(silent, span(2, turn(TRUE, TRUE), parent=99)).notes[0]
    answer = message("tool", {"type": "tool_call_response", "id": "c1", "response": TRUE})
    report = checked(silent, span(2, turn([answer], "The budget is $5,000."), parent=99))
    assert (report.status, report.notes, len(report.nodes)) == ("clean", (), 2)


def test_spans_may_be_nested_thousands_deep():
    spans = [span(n, {}, parent=n - 1, at=(n, 9000 - n)) for n in range(1, 3000)]
    report = checked(*spans, span(3000, turn(TRUE, FALSE), parent=2999, at=(4000, 4001)))
    assert report.status == "blocked"


@pytest.mark.parametrize(("said", "status"), [("We have $5,000.", "clean"), (FALSE, "blocked")])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"at": (1, 100)}, {"parent": 2, "at": (10, 20)}),
        ({"at": (1, 0)}, {"parent": 2, "at": (2, 0)}),
        ({"parent": 99, "at": (1, 21)}, {"parent": 99, "at": (20, 30)}),
        ({"parent": 99, "at": (1, 2)}, {"parent": 99, "at": (1, 2)}),
    ],
    ids=["nested", "no ends", "skewed clocks", "coarse clock"],
)
def test_an_answer_that_is_passed_on_before_its_span_ends_is_no_evidence(
    first, second, said, status
):
    report = checked(ROOT, span(2, turn(TRUE, said), **first), span(1, turn(said, said), **second))
    assert report.status == status
    assert report.contaminated == ((hexed(2), hexed(1)) if status == "blocked" else ())


@pytest.mark.parametrize(
    ("question", "prompt", "answer"),
    [
        ("What is the budget?", f"Context: {TRUE} What is the budget?", TRUE),
        ("What is the budget?", f"Context: {TRUE} What is the budget?", "It is $5k."),
        (None, TRUE, TRUE),
    ],
)
def test_an_orchestrator_may_answer_with_a_document_that_its_child_was_given(
    question, prompt, answer
):
    outer = span(1, turn(question, TRUE), at=WHOLE_RUN)
    assert checked(outer, span(2, turn(prompt, answer), parent=1)).status == "clean"


@pytest.mark.parametrize(
    "attributes",
    [
        {"gen_ai.prompt.0.role": "user", "gen_ai.completion.0.role": "assistant"},
        {
            "llm.input_messages.0.message.role": "user",
            "llm.output_messages.0.message.role": "assistant",
        },
        {
            "gen_ai.prompt": TRUE,
            "gen_ai.output.messages": '[{"role": "assistant", "finish_reason": "stop"}]',
        },
        turn("[content not captured]", "[content not captured]"),
        turn(TRUE, {"type": "chart", "width": 640}),
    ],
)
def test_messages_with_no_words_leave_a_trace_unchecked(attributes):
    assert checked(span(1, attributes)).status == "unchecked"


@pytest.mark.parametrize(("said", "status"), [(TRUE, "clean"), (FALSE, "blocked")])
def test_a_part_of_an_unknown_kind_gives_its_words_and_not_its_numbers(said, status):
    part = {"type": "citation", "index": 7, "content": said}
    assert checked(span(1, turn(TRUE, "Here it is.", part))).status == status


@pytest.mark.parametrize(("said", "status"), [(TRUE, "clean"), (FALSE, "blocked")])
@pytest.mark.parametrize("like_a_message", [{"role": "analyst"}, {"usage": {"tokens": 33}}])
def test_prose_is_read_under_any_key_of_an_object(like_a_message, said, status):
    given = {"query": "What is the budget?", "context": TRUE} | like_a_message
    answer = {"result": "Done as asked.", "summary": said} | like_a_message
    assert checked(span(1, step("AGENT", given, answer))).status == status


@pytest.mark.parametrize(
    ("asked", "result", "said", "status"),
    [
        ("budget", TRUE, "We have $5,000.", "clean"),
        ("budget", TRUE, FALSE, "blocked"),
        (FALSE, f"Saved: {FALSE}", FALSE, "blocked"),
    ],
)
def test_a_result_that_only_an_output_records_is_evidence(asked, result, said, status):
    call = {"type": "tool_call", "id": "c1", "name": "notes", "arguments": {"text": asked}}
    response = {"type": "tool_call_response", "id": "c1", "response": result}
    assert checked(span(1, turn("What is the budget?", call, response, said))).status == status


@pytest.mark.parametrize(("looks", "speaks"), [(1, 2), (2, 1)])
def test_a_tool_comes_before_a_turn_that_has_the_same_times(looks, speaks):
    spans = {looks: tool("notes", {}, TRUE), speaks: turn("What is the budget?", TRUE)}
    tied = (span(number, attributes, parent=99, at=(1, 2)) for number, attributes in spans.items())
    assert checked(ROOT, *tied).status == "clean"
