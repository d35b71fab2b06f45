import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from handrail import Reviewer, audit
from tests.web.serving import OPS, POLICY, served, until

JSON = {"Content-Type": "application/json"}


def test_the_three_events_give_allow_freeze_and_block(story):
    decisions = [
        story.source(),
        story.handoff("b", "The budget is $50,000."),
        story.call("c", "publish", {"title": "Budget"}, "b"),
    ]
    assert [decision["verdict"] for decision in decisions] == ["allow", "freeze", "block"]
    assert decisions[1]["findings"][0]["evidence"]["quote"] == "$5k"


def test_the_same_event_repeats_its_decision_and_another_conflicts(story):
    assert story.source() == story.source()
    other = story.post("source", "a", text="The budget is $6k.")
    assert (other.status_code, other.json()["error"]) == (409, "id_conflict")


@pytest.mark.parametrize("wait", [0, 1])
def test_a_call_that_is_still_held_gets_202(story, wait):
    story.source()
    answer = story.post("tool_call", "c", wait=wait, agent_id="x", tool="refund", input={})
    assert (answer.status_code, answer.json()["verdict"]) == (202, "hold")


def test_a_waiting_call_is_answered_when_a_reviewer_approves(story):
    story.held()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(story.call, "c", "refund", {"amount": 840}, wait=100)
        assert story.approve("refund", {"amount": 840}).json()["verdict"] == "allow"
        assert waiting.result()["reason"] == "approved"


def test_a_reviewers_api_key_approves_nothing_without_a_listed_signature(story):
    story.held()
    refused = story.approve("refund", {"amount": 840}, Reviewer.generate())
    assert refused.json()["reason"] == "invalid_token"
    assert story.call("c", "refund", {"amount": 840})["verdict"] == "hold"


def test_numbers_reach_the_ledger_exactly(server, story):
    story.source()
    head = json.dumps({"type": "tool_call", "session_id": story.id, "id": "c", "agent_id": "x"})
    exact = '{"cents":0.10000000000000000001,"id":9007199254740993}'
    body = f'{head[:-1]}, "tool": "orders.get", "input": {exact}}}'
    server.client("agent").post("/api/events", content=body, headers=JSON).raise_for_status()
    assert story.view(2)["events"][1]["text"] == exact


def test_a_malformed_event_with_its_ids_is_blocked_as_on_kafka(story):
    decision = story.send("handoff", "b", agent_id="writer", txt="Hello")
    assert (decision["verdict"], decision["reason"]) == ("block", "invalid_event")
    assert '"text"' in decision["message"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "not JSON"),
        (b"{'a': 1}", "not JSON"),
        (b"[]", "one event"),
        (b'{"type": "source", "id": "a"}', '"session_id"'),
        (b'{"type": ["source"], "session_id": 1, "id": "a"}', '"session_id"'),
        (b'{"session_id": "\\ud800", "id": "a"}', '"session_id"'),
        (b'{"type": "source", "type": "reset"}', "type"),
        (b'{"\\ud800": 1, "\\ud800": 2}', "twice"),
        (b'{"input": NaN}', "NaN"),
        (b"[" * 100_000, "nested"),
        ('{"text": "é"}'.encode("utf-16"), "UTF-8"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_an_unreadable_body_gets_400_with_its_cause(server, body, cause):
    answer = server.client("agent").post("/api/events", content=body, headers=JSON)
    assert answer.status_code == 400
    assert cause in answer.json()["message"]


def test_a_text_at_the_limit_fits_the_default_body_however_it_is_escaped(server, story):
    event = {"type": "source", "session_id": story.id, "id": "a", "text": "🧾" * 500_000}
    body = b"\xef\xbb\xbf" + json.dumps(event).encode()
    answer = server.client("agent").post("/api/events", content=body, headers=JSON)
    assert answer.json()["verdict"] == "allow"


def test_a_ledger_file_carries_held_calls_over_a_restart(tmp_path):
    with served(ledger=tmp_path / "ledger.jsonl") as first:
        first.story("kept").held()
    with served(ledger=tmp_path / "ledger.jsonl") as second:
        assert second.client("reviewer").get("/api/queue").json()["held_calls_total"] == 1
        second.story("kept").approve("refund", {"amount": 840})
        assert second.story("kept").call("c", "refund", {"amount": 840})["verdict"] == "allow"


@pytest.mark.stream
def test_over_kafka_the_worker_decides_and_every_server_sees_it(start_stack, start):
    stack = start_stack(POLICY)
    first = start(brokers=stack.connection)
    story = first.story().held()
    first.story().frozen()

    second = start(brokers=stack.connection)
    reviewer = second.client("reviewer")
    assert until(lambda: reviewer.get("/api/health").is_success)
    queue = reviewer.get("/api/queue").json()
    assert (queue["held_calls_total"], queue["freezes_total"]) == (1, 1)
    assert set(reviewer.get("/api/me").json()["reviewers"].values()) == {"ops", "finance"}

    second.story(story.id).approve("refund", {"amount": 840})
    assert story.call("c", "refund", {"amount": 840}, wait=100)["reason"] == "approved"
    assert story.post("source", "a", text="Other.", wait=100).status_code == 409
    assert story.view(4)["events"][1]["reviewers"] == ["ops"]
    assert story.read("verification").json()["ok"]
    assert story.read("export").json()["nodeCount"] == 3


def test_an_order_to_erase_that_is_refused_or_names_no_session_reports_no_erasure(server, story):
    refused = story.frozen().order("erase", Reviewer.generate().erase(story.id)).json()
    assert (refused["verdict"], "erasure" in refused) == ("block", False)
    absent = server.story()
    assert absent.order("erase", OPS.erase(absent.id)).status_code == 404


@pytest.mark.stream
def test_an_archived_session_opens_by_its_id_and_is_erased_in_its_archive(
    start_stack, start, tmp_path
):
    stack = start_stack(POLICY)
    story = start(brokers=stack.connection).story()
    story.source(), story.send("close", "z")
    audit.archive(stack.connection, str(tmp_path / "archive"), timedelta(0))

    story = start(brokers=stack.connection).story(story.id)
    assert story.view(3)["events"][0]["text"] == "The budget is $5k."
    assert story.erase()["archive"]
    assert story.view(4)["erased_by"] == "ops" and "$5k" not in story.read().text
    assert story.read("verification").json()["ok"]
    assert story.served.client("auditor").get("/api/queue").json()["damaged"] == []
