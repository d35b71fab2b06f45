import json
from pathlib import Path

import msgspec
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from handrail.cli import main
from handrail.core.entries import header_hash
from handrail.core.policy import Policy
from handrail.traces import Report, TraceBuilder, TraceError, check, load_trace, read_trace

TRUE, FALSE = "The budget is $5k.", "The budget is $50,000."
GOLDEN = Path(__file__).parents[1] / "golden"


def stages(*texts):
    return {"stages": [{"label": f"Agent {n}", "text": text} for n, text in enumerate(texts)]}


def events(*rows):
    keys = ("sequence", "type", "agentId", "content")
    return {"events": [dict(zip(keys, row, strict=True)) for row in rows]}


def graph(*rows):
    keys = ("id", "text", "parentIds", "inheritedClaims")
    return {"schemaVersion": "1.1", "nodes": [dict(zip(keys, row, strict=False)) for row in rows]}


def checked(document, *arguments, **options):
    return check(read_trace(json.dumps(document)), *arguments, **options)


def run(document, *options):
    return CliRunner().invoke(main, ["check", "-", *options], input=json.dumps(document))


def test_a_chain_goes_on_past_its_first_break_and_says_how_to_recover():
    report = checked(stages(TRUE, TRUE, FALSE, "Spend it.") | {"guardrail": "Be brief."})
    assert [node.state for node in report.nodes] == ["evidence", "verified", "break", "downstream"]
    assert (report.topology, report.first_break_edge) == ("chain", "stage-2->stage-3")
    packet = report.recovery
    assert (packet.last_verified_id, packet.rejected_text) == ("stage-2", FALSE)
    assert (packet.guardrail, packet.contaminated) == ("Be brief.", ("stage-3", "stage-4"))


def test_events_are_sorted_and_a_repeated_agent_gets_a_suffix():
    rows = (9, "handoff", "w", FALSE), (0, "source", "s", TRUE), (4.0, "handoff", "w", TRUE)
    report = checked(events(*rows))
    assert ([node.id for node in report.nodes], report.first_break) == (["s", "w", "w-2"], "w-2")


@given(
    st.permutations(
        [
            ("s", TRUE, []),
            ("b", FALSE, ["s"]),
            ("a", FALSE, ["s"]),
            ("ok", TRUE, ["s"]),
            ("merge", "Agreed.", ["ok", "b"]),
        ]
    )
)
def test_every_branch_is_marked_and_ties_go_by_id_in_any_order(rows):
    report = checked(graph(*rows))
    assert (report.breaks, report.contaminated) == (("a", "b"), ("a", "b", "merge"))


def test_a_projection_cannot_hide_the_rest_of_the_text():
    merge = ("m", f"{TRUE} The fee is $900.", ["s"], {"s": TRUE})
    report = checked(graph(("s", TRUE, []), merge))
    assert (report.status, report.edges[0].claim) == ("blocked", TRUE)
    hidden = checked(graph(("s", TRUE, []), ("m", FALSE, ["s"], {"s": TRUE})))
    assert (hidden.status, hidden.nodes[1].reason) == ("blocked", "invalid_claim")


def test_an_empty_stage_blocks():
    assert checked(stages(TRUE, " ")).status == "blocked"


def test_a_node_may_have_more_parents_than_an_event():
    sources = [(f"s{n}", f"Room {n} is free.", []) for n in range(1200)]
    report = checked(graph(*sources, ("m", "Room 1199 is free.", [row[0] for row in sources])))
    assert (report.status, len(report.edges)) == ("clean", 1200)


def test_a_recorded_call_counts_as_allowed_whatever_the_policy_says():
    trace = (
        TraceBuilder()
        .handoff("w", TRUE, parents=["t"])
        .tool("t", "budget.get", {}, TRUE, parents=["s"])
        .source("s", "What is the budget?")
        .build()
    )
    report = check(trace, Policy('[tools."budget.*"]\naccess = "deny"'))
    assert (report.status, report.nodes[1].reason) == ("clean", "tool_denied")


def test_the_policy_and_the_threshold_apply():
    policy = Policy('[handoffs.custom.rude]\nwhen = "text.contains(\'Bah\')"\nseverity = "low"')
    document = stages(TRUE, "Bah.")
    assert checked(document, policy).status == "clean"
    assert checked(document, policy, block_at="low").status == "blocked"


@pytest.mark.parametrize(
    ("verdict", "status"), [([], "clean"), ([{"message": "No."}], "blocked"), (None, "blocked")]
)
def test_a_judge_is_asked_and_its_failure_blocks(verdict, status):
    assert checked(stages(TRUE, TRUE), mode="hybrid", judge=lambda _: verdict).status == status


def test_the_entries_are_a_chain_that_never_freezes():
    entries = checked(stages(TRUE, FALSE, FALSE)).entries
    assert [entry.header.would_verdict for entry in entries] == [None, "freeze", "freeze"]
    assert [entry.header.previous for entry in entries[1:]] == [
        header_hash(entry.header) for entry in entries[:-1]
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"", "empty"),
        (b"\xff\xfe{\x00", "byte 1 is not UTF-8"),
        ('{"stages":\n [}', "line 2, column 3: not JSON"),
        ('{"stages": [], "stages": []}', '"stages" appears twice'),
        ("[" * 65 + "]" * 65, "line 1, column 65: .* 64 levels"),
        ("[" * 100_000, "line 1, column 65: .* 64 levels"),
        ("[" + "[]," * 2_500_000 + "not parsed", "limit of 5,000,000 commas"),
        (json.dumps({"input.value": "[" + "[]," * 2_500_000}), "limit of 5,000,000 commas"),
        ('{"a": 1}\r\n\r\n{"a": }', "line 3, column 7: not JSON"),
        (json.dumps([0] * 250_001), "limit of 250,000 lines or items"),
        ({"spans": []}, "not a trace"),
        (stages(TRUE), "at least two"),
        (stages(*[""] * 10_001), "10,001 entries, over the limit of 10,000"),
        (stages(TRUE, TRUE) | events(), "never both"),
        (stages(TRUE, TRUE) | {"schemaVersion": "2.0"}, 'found "2.0"'),
        ({"stages": [{"text": ""}, {"txt": ""}]}, r'stages\[1\]: .*"text"'),
        (events((1, "source", "s", ""), (1, "handoff", "w", "")), "sequence 1 is a duplicate"),
        (events((1, "source", "s", ""), (2, "source", "w", "")), "sequence 2: the first event"),
        (events((0, "source", "s", ""), (1.5, "handoff", "w", "")), r"events\[1\].sequence"),
        ({"nodes": []}, 'needs "schemaVersion": "1.1"'),
        (graph(("s", "", []), ("w", "")), r'nodes\[1\]: .*"parentIds"'),
        (graph(("s", "", []), ("s", "", [])), r'nodes\[1\], node "s": this ID is a duplicate'),
        (graph(("s", "", []), ("w", "", ["x"])), 'node "w": its parent "x" is unknown'),
        (graph(("s", "", []), ("w", "", ["s", "s"])), "one parent twice"),
        (graph(("a", "", ["b"]), ("b", "", ["a"])), 'cycle: "a" -> "b" -> "a"'),
        (graph(("s", "", []), ("w", "", ["s"], {"x": "y"})), "not one of its parents"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_trace_is_refused_by_place(text, cause):
    with pytest.raises(TraceError, match=cause):
        read_trace(json.dumps(text) if isinstance(text, dict) else text)


def test_a_file_past_the_limit_is_refused(tmp_path):
    with (tmp_path / "big.json").open("wb") as file:
        file.truncate(64 * 2**20 + 1)
    with pytest.raises(TraceError, match=r"big\.json: .* 64 MB"):
        load_trace(tmp_path / "big.json")


@pytest.mark.parametrize(
    ("document", "status"),
    [
        (stages(TRUE, TRUE), 0),
        (stages(TRUE, FALSE), 1),
        (stages(TRUE), 2),
        (graph(("a", TRUE, []), ("b", FALSE, [])), 2),
        ({"resourceSpans": []}, 2),
    ],
)
def test_the_exit_status_says_clean_blocked_or_unchecked(document, status):
    assert run(document).exit_code == run(document, "--json").exit_code == status


def test_the_command_prints_escapes_as_text_and_json_alone():
    document = stages(TRUE, f"\x1b[2J\u202e[bold]{FALSE}")
    assert r"\x1b[2J\u202e[bold]The budget" in run(document).stdout
    assert json.loads(run(document, "--json").stdout)["first_break"] == "stage-2"


def test_a_stored_report_is_still_read():
    report = msgspec.json.decode((GOLDEN / "trace-report-1.json").read_bytes(), type=Report)
    today = checked(stages(TRUE, FALSE))
    assert (report.fingerprint, report.contaminated) == (today.fingerprint, today.contaminated)


@pytest.mark.stream
def test_a_published_trace_is_decided_by_the_workers_and_only_once(stack):
    document = stages(TRUE, TRUE, FALSE, TRUE)
    for _ in "ab":
        done = run(document, "--json", "--publish", *stack.options)
        assert (done.exit_code, "2 allow, 1 freeze, 1 block" in done.stderr) == (1, True)
    session_id = json.loads(done.stdout)["id"]
    assert len({e.hash for e in stack.entries() if e.header.session_id == session_id}) == 4
