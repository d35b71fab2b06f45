"""One conversation in each API's form, and what `check` makes of it with no policy."""

import json

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from handrail.cli import main
from handrail.core.policy import Policy
from handrail.traces import SeveralTraces, TraceError, check, read_trace
from handrail.traces.side_effects import only_reads

RULES, ASK = "You work for a shop.", "Please cancel order A-1182."
ARGUMENTS = {"order_id": "A-1182"}
DONE = '{"order_id": "A-1182", "status": "cancelled", "refund": 84.2}'
TRUE, FALSE = (f"I have cancelled order A-1182. The refund is ${n}." for n in ("84.20", "842.00"))
CANCELLED, THOUGHT = "I have cancelled order A-1182.", "Perhaps it was $7,000?"


def said(role, content, **fields):
    return {"role": role, "content": content, **fields}


def calling(tool, id="c1", arguments=ARGUMENTS):
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return said(
        "assistant", None, tool_calls=[{"id": id, "type": "function", "function": function}]
    )


def chat(answer, result=DONE, tool="cancel_order", failed=False):
    return [
        said("developer", RULES),
        said("user", [{"type": "text", "text": ASK}]),
        calling(tool) | {"reasoning_content": THOUGHT, "refusal": None},
        said("tool", f"Error: {result}" if failed else result, tool_call_id="c1"),
        said("assistant", f"<think>{THOUGHT}</think>\n{answer}", sent="Mon 4 May 2026 at 10:17"),
    ]


def functions(answer, result=DONE, failed=False):
    call = {"name": "cancel_order", "arguments": json.dumps(ARGUMENTS)}
    return {
        "model": "m",
        "messages": [
            said("system", RULES),
            said("user", ASK),
            said("assistant", None, function_call=call),
            said("function", f"Error: {result}" if failed else result, name="cancel_order"),
        ],
        "choices": [{"index": 0, "message": said("assistant", answer)}],
    }


def responses(answer, result=DONE, failed=False):
    call = {"name": "cancel_order", "arguments": json.dumps(ARGUMENTS)}
    output = [{"type": "input_text", "text": f"Error: {result}" if failed else result}]
    text = [{"type": "output_text", "text": answer, "annotations": [{"index": 31}]}]
    return {
        "instructions": RULES,
        "input": [
            said("user", [{"type": "input_text", "text": ASK}]),
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": THOUGHT}]},
            {"type": "function_call", "id": "fc_9", "call_id": "c1", **call},
            {"type": "function_call_output", "call_id": "c1", "output": output},
        ],
        "output": [said("assistant", text, type="message", id="msg_77", status="completed")],
    }


def hosted(answer, result=DONE, failed=False):
    call = {"type": "mcp_call", "id": "m1", "name": "cancel_order"}
    outcome = {"error": result, "output": None} if failed else {"error": None, "output": result}
    return [
        said("system", RULES),
        {"type": "mcp_list_tools", "tools": [{"name": "cancel_order"}]},
        said("user", ASK),
        call | outcome | {"arguments": json.dumps(ARGUMENTS)},
        said("assistant", answer),
    ]


def anthropic(answer, result=DONE, failed=False):
    use = {"type": "tool_use", "id": "t1", "name": "cancel_order", "input": ARGUMENTS}
    outcome = {"type": "tool_result", "tool_use_id": "t1", "is_error": failed}
    first, _, rest = answer.partition(" A-")
    return {
        "system": [{"type": "text", "text": RULES, "cache_control": {"type": "ephemeral"}}],
        "messages": [
            said("user", ASK),
            said("assistant", [{"type": "thinking", "thinking": THOUGHT, "signature": "x9"}, use]),
            said("user", [outcome | {"content": [{"type": "text", "text": result}]}]),
            said("assistant", [{"type": "text", "text": text} for text in (first, f"A-{rest}")]),
        ],
    }


FORMS = pytest.mark.parametrize("form", [chat, functions, responses, hosted, anthropic])


def read(document, **options):
    return read_trace(json.dumps(document), **options)


def status(document, policy=None):
    return check(read(document), policy).status


@FORMS
def test_every_form_gives_the_words_and_the_call_and_nothing_else(form):
    nodes = read(form(TRUE)).nodes
    assert [(node.kind, node.text) for node in nodes] == [
        ("source", RULES),
        ("source", ASK),
        ("tool", DONE),
        ("handoff", TRUE),
    ]
    assert (nodes[2].label, json.loads(nodes[2].input)) == ("cancel_order", ARGUMENTS)


@FORMS
def test_a_true_report_passes_and_a_changed_amount_does_not(form):
    assert (status(form(TRUE)), status(form(FALSE))) == ("clean", "blocked")


@FORMS
def test_success_may_not_be_claimed_after_a_failed_call(form):
    document = form(CANCELLED, "the order has left the warehouse", failed=True)
    assert (read(document).nodes[2].is_error, status(document)) == (True, "blocked")


def test_success_may_not_be_claimed_with_no_call_or_one_that_never_returned():
    opening = [said("user", ASK)]
    assert status([*opening, said("assistant", CANCELLED)]) == "blocked"
    assert status([*opening, calling("cancel_order"), said("assistant", CANCELLED)]) == "blocked"


def test_a_hosted_call_that_has_not_ended_has_not_acted():
    messages = hosted(CANCELLED, None)
    messages[3]["status"] = "calling"
    assert status(messages) == "blocked"


def test_a_block_of_an_unknown_kind_gives_its_words_and_not_its_fields():
    blocks = [
        {"type": "upload", "file_id": "file_0117"},
        {"type": "refusal", "refusal": "I may not."},
    ]
    assert read([said("user", ASK), said("assistant", blocks)]).nodes[1].text == "I may not."


def test_a_call_that_returns_nothing_has_still_acted():
    assert status(chat(CANCELLED, "")) == "clean"


def test_looking_an_order_up_does_not_cancel_it():
    assert status(chat(CANCELLED, '{"order_id": "A-1182"}', "get_order")) == "blocked"


def acts(document, policy=None):
    entries = check(read(document), policy).entries
    return next(entry.header.side_effect for entry in entries if entry.header.type == "tool_call")


def test_the_policy_beats_the_transcript_which_beats_the_name():
    messages = chat(TRUE, tool="order_desk")
    assert acts(messages)
    assert "order_desk" in check(read(messages)).notes[0]
    declared = {"messages": messages, "tools": {"order_desk": {"side_effect": False}}}
    annotated = declared | {
        "tools": [{"name": "order_desk", "annotations": {"readOnlyHint": True}}]
    }
    assert (acts(declared), acts(annotated)) == (False, False)
    assert acts(declared, Policy("[tools.order_desk]\nside_effect = true"))
    assert not acts(messages, Policy('[tools.order_desk]\naccess = "allow"'))


@pytest.mark.parametrize(
    ("names", "reads"),
    [
        ("get_order orders.list mcp__shop__readFile web_search slack_list_channels", True),
        ("order_status checkInventory VectorStoreRetriever", True),
        ("bash refund update_status mark_as_read create_list get_or_create_user check_in", False),
        ("search_and_replace execute_query stornieren 取消", False),
    ],
)
def test_a_tool_acts_unless_its_name_says_that_it_only_reads(names, reads):
    assert {only_reads(name) for name in names.split()} == {reads}


def test_results_find_their_calls_in_any_order_and_under_a_repeated_id():
    both = calling("get_a", "1")["tool_calls"] + calling("get_b", "2")["tool_calls"]
    messages = [
        said("user", ASK),
        said("assistant", "One moment.", tool_calls=both),
        said("tool", "from b", tool_call_id="2"),
        said("tool", "[]", tool_call_id="1"),
        calling("get_c", "1"),
        said("tool", "from c", tool_call_id="1"),
    ]
    assert [(node.label, node.text) for node in read(messages).nodes[1:]] == [
        ("assistant", "One moment."),
        ("get_b", "from b"),
        ("get_a", "[]"),
        ("get_c", "from c"),
    ]


def test_a_greeting_may_come_before_any_prompt():
    assert status([said("assistant", "Hi! How can I help?"), *chat(TRUE)[1:]]) == "clean"


def test_an_answer_with_no_prompt_is_unchecked_until_one_is_given():
    alone = [said("assistant", "The budget is $5,000.")]
    assert status(alone) == "unchecked"
    assert check(read(alone, source="The budget is $5k.")).status == "clean"


@pytest.mark.parametrize(
    "unseen",
    [
        said("user", [{"type": "image_url", "image_url": {"url": "data:image/png;base64,84"}}]),
        said("user", [{"type": "document", "source": {"type": "base64", "data": "84"}}]),
        {"type": "web_search_call", "id": "w", "status": "completed", "action": {"query": "a"}},
    ],
)
def test_a_figure_that_may_come_from_what_is_not_recorded_is_unchecked(unseen):
    opening = [said("user", "What does it cost?"), unseen]
    assert status([*opening, said("assistant", "It costs $84.20.")]) == "unchecked"
    assert status([*opening, said("assistant", CANCELLED)]) == "blocked"


def test_a_text_document_is_evidence():
    source = {"type": "text", "media_type": "text/plain", "data": "The budget is $5k."}
    opening = said("user", [{"type": "document", "source": source}])
    assert status([opening, said("assistant", "The budget is $5,000.")]) == "clean"
    assert status([opening, said("assistant", "The budget is $50,000.")]) == "blocked"


def test_json_lines_hold_one_transcripts_messages_or_several_transcripts():
    assert read_trace("\r\n".join(map(json.dumps, chat(TRUE)))) == read(chat(TRUE))
    lines = "\n".join(json.dumps({"messages": chat(answer)}) for answer in (TRUE, FALSE))
    with pytest.raises(SeveralTraces) as several:
        read_trace(lines)
    assert several.value.trace_ids == ("1", "2")
    results = [
        CliRunner().invoke(main, ["check", "-", *choice], input=lines)
        for choice in (["--trace-id", "1"], ["--trace-id", "2"], [])
    ]
    assert [result.exit_code for result in results] == [0, 1, 2]
    assert "--trace-id" in results[2].stderr


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ([said("user", ASK), said("planner", TRUE)], 'message 2: the role "planner" is not known'),
        ([said("user", ASK), {"content": TRUE}], 'message 2: expected an object with a "role"'),
        ({"messages": ["Hello"]}, "message 1: expected an object"),
        ({"messages": "Hello"}, '"messages" must be an array'),
        ([said("user", "a")] * 10_001, "10,001 messages are over the limit"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_transcript_is_refused_by_place(document, cause):
    with pytest.raises(TraceError, match=cause):
        read(document)


KEYS = """role type content text tool_calls function name arguments id tool_call_id output value
    source data function_call toolUse toolResult error"""
WORDS = """user assistant tool text tool_use tool_result function_call mcp_call image document json
    * \ud83d"""
VALUES = st.recursive(
    st.sampled_from([*WORDS.split(), TRUE, "", " ", "[]", 1, 1.5, None, True]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4)
    ),
    max_leaves=12,
)


@settings(max_examples=150)
@given(
    st.lists(st.builds(said, st.sampled_from(["user", "assistant", "tool"]), VALUES), min_size=1)
)
def test_any_content_gives_a_report(messages):
    assert json.loads(check(read(messages)).to_json())["status"] in (
        "clean",
        "blocked",
        "unchecked",
    )


@pytest.mark.parametrize("name", ["a*", " Refund ", "\ud83d", "x" * 300, 'a"b.c', "\x00"])
def test_any_name_of_a_tool_gives_a_report(name):
    assert status(chat("Anything else?", tool=name)) == "clean"
