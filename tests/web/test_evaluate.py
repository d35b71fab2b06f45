import pytest

from tests.web.serving import POLICY


def chain(*texts, **more):
    return {"stages": [{"text": text} for text in texts], **more}


DRIFTING = chain("The budget is $5k.", "The budget is $50,000.", "Noted.")


def evaluate(server, trace, **query):
    return server.client("agent").post("/api/evaluate", json=trace, params=query)


def test_either_verdict_gets_200_and_nothing_is_stored(server):
    blocked = evaluate(server, DRIFTING).json()
    assert (blocked["decision"], blocked["first_break"]) == ("block", "stage-2")
    clean = evaluate(server, chain("The budget is $5k.", "The budget is $5,000.")).json()
    assert (clean["decision"], clean["status"]) == ("allow", "clean")
    assert server.client("auditor").get("/api/sessions").json()["total"] == 0


def test_an_agent_is_not_shown_the_policy(server):
    assert "side_effect = true" not in evaluate(server, DRIFTING, view=True).text


def test_the_servers_rules_and_the_requests_threshold_apply_and_no_judge_is_asked(start):
    rule = '[handoffs.custom.hello]\nwhen = "text.contains(\'Hello\')"\nseverity = "low"'
    server, trace = start(POLICY + rule), chain("Greet them.", "Hello.")
    assert evaluate(server, trace).json()["decision"] == "allow"
    assert evaluate(server, trace, block_at="low").json()["decision"] == "block"
    assert evaluate(server, trace | {"blockAtOrAbove": "low"}).json()["decision"] == "block"


def test_the_view_marks_the_same_nodes_as_the_report(server):
    view = evaluate(server, DRIFTING, view=True).json()["view"]
    assert [e["standing"] for e in view["events"]] == ["verified", "first_break", "contaminated"]


def test_an_export_with_no_content_is_unchecked_and_has_no_view(server):
    report = evaluate(server, {"resourceSpans": []}, view=True).json()
    assert (report["status"], report["decision"], report["view"]) == ("unchecked", "block", None)


def test_a_trace_with_nothing_to_check_is_not_allowed(server):
    nodes = [{"id": id, "text": "A source.", "parentIds": []} for id in "ab"]
    report = evaluate(server, {"schemaVersion": "1.1", "nodes": nodes}, view=True).json()
    assert (report["status"], report["decision"]) == ("unchecked", "block")


@pytest.mark.parametrize(
    ("trace", "cause"),
    [
        ({}, "not a trace"),
        (chain("Alone."), "at least two"),
        (DRIFTING | {"blockAtOrAbove": ["severe"]}, "low, medium, high"),
    ],
)
def test_a_bad_trace_gets_400_with_its_cause(server, trace, cause):
    answer = evaluate(server, trace)
    assert (answer.status_code, answer.json()["error"]) == (400, "invalid_trace")
    assert cause in answer.json()["message"]
