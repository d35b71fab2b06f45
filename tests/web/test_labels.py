import json
import shutil
from datetime import timedelta
from pathlib import Path

import pytest
from click.testing import CliRunner

from handrail import Guard, audit
from handrail.cli import main
from handrail.web.labels import LabelStore
from tests.stack import needs_kafka
from tests.web.serving import OPS, POLICY, served, until

TRACE = {"stages": [{"text": "The budget is $5k."}, {"text": "The budget is $50,000."}]}


def mark(story, event_id="b", key="reviewer", **query):
    params = {"session_id": story.id, "event_id": event_id, **query}
    return story.served.client(key).put("/api/label", params=params)


def listed(server, key="auditor"):
    return server.client(key).get("/api/labels").json()["labels"]


def test_two_reviewers_marks_add_up_and_a_repeat_changes_nothing(start):
    story = start().story()
    story.source("The budget is $5k. The order is A-1042.")
    findings = story.handoff("b", "The budget is $50,000. The order is A-9977.")["findings"]
    first = mark(story, finding=0, mark="faithful").json()
    assert first["label"] is None
    for number in [*range(1, len(findings))] * 2:
        mark(story, key="auditor", finding=number, mark="faithful")
    (label,) = listed(story.served)
    assert (label["label"], label["marked_by"]) == ("faithful", ["auditor", "reviewer"])
    assert mark(story, finding=0, mark="drift").json()["label"] == "drift"
    assert mark(story, finding=len(findings), mark="drift").status_code == 400


def test_a_trace_that_is_checked_again_keeps_its_one_label(start):
    server = start()
    longer = {"stages": [*TRACE["stages"], {"text": "Noted."}]}
    for trace, query in [(TRACE, {}), (TRACE, {"block_at": "low"}), (longer, {})]:
        answer = server.client("reviewer").post(
            "/api/evaluate", json=trace, params=query | {"view": 1}
        )
        view = answer.json()["view"]
        place = {"event_id": view["events"][1]["id"], "trace": view["head"]}
        mark(server.story(view["session_id"]), finding=0, mark="drift", **place).raise_for_status()
    assert len(listed(server)) == 1


def test_tenants_neither_see_nor_remove_each_others_labels(start):
    server = start()
    theirs = mark(server.story("globex/1").frozen(), mark="drift").json()
    assert mark(server.story("globex/1"), key="acme-reviewer", mark="faithful").status_code == 403
    server.client("acme-reviewer").delete("/api/label", params={"id": theirs["id"]})
    assert (listed(server, "acme-reviewer"), len(listed(server))) == ([], 1)
    assert server.client("acme-reviewer").get("/api/labels/export").content == b""


def test_labels_lie_beside_the_ledger_for_its_owner_alone_and_outlast_the_server(
    start, ledger_file
):
    mark(start(ledger=ledger_file).story("edited"), mark="drift").raise_for_status()
    assert ledger_file.with_name("ledger.jsonl.labels").stat().st_mode & 0o777 == 0o600
    assert [each["label"] for each in listed(start(ledger=ledger_file, read_only=True))] == [
        "drift"
    ]


def test_a_file_that_holds_no_labels_is_named_and_left_alone(start, ledger_file):
    before = ledger_file.read_bytes()
    refusal = mark(start(labels=ledger_file).story().frozen(), mark="drift")
    assert refusal.status_code == 503 and "ledger.jsonl" in refusal.json()["message"]
    assert ledger_file.read_bytes() == before


def test_a_file_of_the_first_format_opens(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "golden/labels-1.sqlite", tmp_path / "labels")
    store = LabelStore(tmp_path / "labels")
    (label,) = store.all("")
    assert (label.label, json.loads(store.run_of(label.id))["events"][-1]["id"]) == ("drift", "b")
    store.close()


def after_a_call(story, tool="orders.get", **result):
    story.source("Refund $840 on order A-17.")
    if story.call("c", tool, {"amount": 840})["verdict"] == "hold":
        story.approve(tool, {"amount": 840})
    story.send("tool_result", "r", call_id="c", **{"output": "Done: $84.20."} | result)
    return ("r",)


def on_one_branch(story):
    story.source("The budget is $5k.")
    story.source("The old budget was $50,000.", id="other")
    return ("a",)


def with_two_large_sources(story):
    for id in ("a", "other"):
        story.source("Filler words here. " * 20_000 + "The budget is $5k.", id=id)
    return ("a", "other")


RUNS = [
    (after_a_call, "The total is $84.20."),
    (after_a_call, "The total is $8,420."),
    (after_a_call, "I have refunded $840 on order A-17."),
    (lambda story: after_a_call(story, "refund"), "I have refunded $840 on order A-17."),
    (lambda story: after_a_call(story, "refund"), "The refund of $840 was approved."),
    (lambda story: after_a_call(story, "refund", is_error=True), "I have refunded $840."),
    (on_one_branch, "The budget is $50,000."),
    (with_two_large_sources, "The budget is $5,000."),
]


@pytest.mark.parametrize("given_policy", [False, True])
def test_eval_repeats_the_live_verdict_on_every_exported_run(start, tmp_path, given_policy):
    server, live = start(), []
    for before, text in RUNS:
        story = server.story()
        decision = story.handoff("b", text, *before(story))
        story.view(decision["seq"] + 1)
        live.append("faithful" if decision["verdict"] == "allow" else "drift")
        mark(story, mark=live[-1]).raise_for_status()
    assert min(live.count("drift"), live.count("faithful")) >= 3
    (tmp_path / "labels.jsonl").write_bytes(
        server.client("auditor").get("/api/labels/export").content
    )
    (tmp_path / "policy.toml").write_text(POLICY)
    options = ["--policy", str(tmp_path / "policy.toml")] if given_policy else []
    done = CliRunner().invoke(main, ["eval", str(tmp_path / "labels.jsonl"), "--json", *options])
    report = json.loads(done.stdout)
    assert report["misses"] == report["unjudged"] == []
    assert report["overall"]["balanced_accuracy"] == 100


@pytest.mark.stream
@needs_kafka
def test_labels_go_with_a_session_that_was_erased_and_trimmed_while_no_server_ran(
    start_stack, start, tmp_path
):
    stack = start_stack(POLICY)
    options = {"brokers": stack.connection, "labels": tmp_path / "labels"}
    with served(**options) as server:
        for name in ("erased", "kept"):
            story = server.story(name).frozen()
            story.view(2)
            mark(story, mark="drift").raise_for_status()
    audit.archive(stack.connection, tmp_path / "archive", timedelta(0), close_idle=True)
    with Guard(brokers=stack.brokers, prefix=stack.connection.prefix) as guard:
        guard.erase(OPS.erase("erased"))
    audit.archive(stack.connection, tmp_path / "archive", timedelta(0))

    server = start(**options)
    until(lambda: len(listed(server)) < 2)
    assert [label["session_id"] for label in listed(server)] == ["kept"]
