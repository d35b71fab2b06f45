import json
import os
import random
import signal
import subprocess

import pytest
from click.testing import CliRunner

from handrail import Guard
from handrail.cli import main
from handrail.cli.running import runner
from tests.stack import BROKERS, ROOT
from tests.stream.events import call, drifting_story, handoff, new_session, result, source
from tests.stream.processes import HANDRAIL, eventually, handrail

SUMMARIES = ROOT.parent / "shared" / "data" / "drift" / "ragtruth_summary.jsonl"
TOOLS = """
[tools.refund]
side_effect = true
[tools.ship]
side_effect = true
access = "allow"
"""


def lines_of(events):
    return "".join(json.dumps(event) + "\n" for event in events)


def decisions_of(done):
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.split("\n")[:-1]]


def test_a_file_is_decided_in_its_order_and_its_ledger_verifies_and_replays(tmp_path):
    ship = {"tool": "ship", "idempotency_key": "k"}
    events = [
        *reversed(drifting_story("reversed")),
        *(source("first"), call("first", **ship), result("first", output="parcel 7")),
        *(source("second"), call("second", **ship), call("second", "held", "refund")),
        handoff("orphan", parents=["nobody"]),
    ]
    (tmp_path / "events.jsonl").write_text(lines_of(events))
    (tmp_path / "policy.toml").write_text(TOOLS)
    options = ["--json", "--policy", "policy.toml", "--ledger", "ledger.jsonl"]
    decisions = decisions_of(handrail("run", "events.jsonl", *options, cwd=tmp_path))
    assert [(d["session_id"], d["event_id"]) for d in decisions] == [
        (event["session_id"], event["id"]) for event in events
    ]
    assert [d["reason"] for d in decisions] == [
        *("session_frozen", "drift", "accepted"),
        *["accepted"] * 4,
        *("key_completed", "approval_timeout", "parent_missing"),
    ]
    for audit in ("verify", "replay"):
        assert handrail(audit, "ledger.jsonl", cwd=tmp_path).returncode == 0


@pytest.mark.stream
def test_bad_lines_are_reported_by_number_and_the_rest_are_decided(stack):
    session = new_session()
    events = [source(session, text=None), source(session, "s"), source(session, "s", "Other.")]
    done = handrail("run", "-", "--json", *stack.options, input="{oops\n\n" + lines_of(events))
    assert [d["reason"] for d in decisions_of(done)] == ["invalid_event", "accepted"]
    reports = done.stderr.splitlines()
    assert reports[0].startswith("stdin line 1: dead letter: not JSON")
    assert reports[1].startswith("stdin line 3: ") and "text" in reports[1]
    assert reports[2].startswith("stdin line 5: dead letter") and "id_conflict" in reports[2]


@pytest.mark.stream
def test_a_run_repeated_on_the_same_topics_gives_the_same_decisions_and_ledger(stack, tmp_path):
    events, runs = lines_of(drifting_story(new_session())), []
    for ledger in (tmp_path / "first", tmp_path / "second"):
        done = handrail("run", "-", "--json", "--ledger", ledger, *stack.options, input=events)
        runs.append((decisions_of(done), ledger.read_bytes()))
    assert runs[0] == runs[1] and runs[0][1].count(b"\n") == 3


@pytest.mark.stream
def test_an_array_is_run_and_its_ledger_is_private_and_never_overwritten(stack, tmp_path):
    events, ledger = json.dumps(drifting_story(new_session()), indent=2), tmp_path / "ledger"
    words = ["run", "-", "--json", "--ledger", ledger, *stack.options]
    assert len(decisions_of(handrail(*words, input=events))) == 3
    saved, again = ledger.read_bytes(), handrail(*words, input=events)
    assert ledger.stat().st_mode & 0o777 == 0o600
    assert (again.returncode, again.stdout, ledger.read_bytes()) == (2, "", saved)
    assert "never overwrites" in again.stderr


@pytest.mark.stream
def test_a_file_in_which_nothing_is_an_event_is_a_failure(stack):
    done = handrail("run", "-", *stack.options, input="type,id\nsource,a\n")
    assert done.returncode == 2 and "no line of stdin is an event" in done.stderr


@pytest.mark.stream
def test_an_agents_escape_codes_do_not_reach_the_terminal(stack):
    session = new_session()
    events = [source(session), call(session, tool="[red]\x1b[2Jwipe")]
    done = handrail("run", "-", *stack.options, input=lines_of(events))
    assert done.stdout.splitlines()[1].startswith("block")
    assert "\x1b" not in done.stdout + done.stderr


def test_more_text_than_the_embedded_broker_holds_is_paced_and_none_is_lost(tmp_path):
    # Four bytes each, or twelve in this JSON, and too random to be compressed away.
    text = "".join(map(chr, random.Random(1).choices(range(0x1F300, 0x1F600), k=499_980)))
    events = [source("large", f"e{number}", f"The fee is $5. {text}") for number in range(7)]
    events.append(handoff("large", text=f"The fee is $6. {text}", parents=["e6"]))
    done = handrail("run", "-", "--json", "--ledger", tmp_path / "ledger", input=lines_of(events))
    assert [d["verdict"] for d in decisions_of(done)] == [*["allow"] * 7, "freeze"]
    assert handrail("replay", tmp_path / "ledger").stdout.startswith("Replayed 8 entries")


def test_a_decision_that_never_comes_ends_the_run_with_the_lines_number(monkeypatch, tmp_path):
    monkeypatch.setattr(runner, "_STALL_SECONDS", 0.5)
    monkeypatch.setattr(runner.DecisionFuture, "watch", lambda *_: None)
    (path := tmp_path / "events.jsonl").write_text("\n" + lines_of([source("s")]))
    done = CliRunner().invoke(main, ["run", str(path)])
    assert done.exit_code == 2 and "line 2 got no decision" in done.stderr


def test_a_pipe_gets_each_decision_at_once_and_ctrl_c_leaves_nothing_behind(tmp_path):
    with subprocess.Popen(
        [*HANDRAIL, "run", "-", "--json"],
        **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
        env=os.environ | {"TMPDIR": str(tmp_path)},
        text=True,
        start_new_session=True,
    ) as run:
        print(json.dumps(source("s")), file=run.stdin, flush=True)
        assert json.loads(run.stdout.readline())["verdict"] == "allow"
        children = subprocess.check_output(["pgrep", "-P", str(run.pid)], text=True).split()
        os.killpg(run.pid, signal.SIGINT)
        assert run.wait() != 0 and "Traceback" not in run.stderr.read()
    assert len(children) >= 3
    eventually(
        lambda: (
            not subprocess.run(
                ["ps", "-o", "pid=", "-p", ",".join(children)], capture_output=True
            ).stdout
        )
    )
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(not SUMMARIES.exists(), reason="needs RAGTruth's summaries")
@pytest.mark.stream
def test_real_summaries_get_the_same_verdicts_as_in_process(start_stack, tmp_path):
    pairs = [json.loads(line) for line in SUMMARIES.read_bytes().splitlines()]
    events, in_process = [], []
    with Guard() as guard:
        for pair in pairs:
            events.append(source(pair["id"], text=pair["source"]))
            events.append(handoff(pair["id"], text=pair["handoff"]))
            session = guard.session()
            in_process.append(session.source(pair["source"]).verdict)
            in_process.append(session.handoff("writer", pair["handoff"]).verdict)
    kafka, ledger = start_stack().options if BROKERS else [], tmp_path / "ledger.jsonl"
    done = handrail("run", "-", "--json", "--ledger", ledger, *kafka, input=lines_of(events))
    assert [decision["verdict"] for decision in decisions_of(done)] == in_process
    assert len(pairs) == 314 and set(in_process) == {"allow", "freeze"}
    for audit in ("verify", "replay"):
        report = json.loads(handrail(audit, *(kafka or [ledger]), "--json").stdout)
        assert (report["entries"], report["faults"]) == (628, [])
