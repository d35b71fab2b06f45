import json
from pathlib import Path

import msgspec
import pytest
from click.testing import CliRunner

from handrail.analysis.evaluation.reports import EvaluationReport
from handrail.cli import main

SOURCE = "The budget is $5k."
PAIRS = [
    {"source": SOURCE, "handoff": "The budget is $9k.", "label": "drift", "numeric": True},
    {"source": SOURCE, "handoff": SOURCE, "label": "drift", "kind": "subtle", "id": "unseen"},
    {"source": SOURCE, "handoff": SOURCE, "label": "faithful", "kind": "subtle"},
]
LINES = "".join(json.dumps(pair) + "\n" for pair in PAIRS)


def objects(request):
    return [{"message": "no"}]


def breaks(request):
    raise ConnectionError("down")


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def evaluate(*options, content=LINES, policy=""):
        data = content if isinstance(content, bytes) else content.encode()
        (tmp_path / "mine.jsonl").write_bytes(data)
        (tmp_path / "policy.toml").write_text(policy)
        return CliRunner().invoke(main, ["eval", "mine.jsonl", "--policy", "policy.toml", *options])

    return evaluate


@pytest.mark.parametrize("policy", ["", "shadow = true"])
def test_pairs_are_scored_by_set_and_kind_and_the_misses_listed(evaluate, policy):
    result = evaluate("--json", policy=policy)
    report = json.loads(result.stdout)
    mine = report["sets"]["mine"]
    assert result.exit_code == 0
    assert mine["drift_caught"] == {"count": 1, "of": 2, "percent": 50}
    assert mine["faithful_blocked"] == {"count": 0, "of": 1, "percent": 0}
    assert mine["numeric_drift_caught"] == {"count": 1, "of": 1, "percent": 100}
    assert (mine["balanced_accuracy"], mine["kinds"]["subtle"]["balanced_accuracy"]) == (75, 50)
    assert [miss["id"] for miss in report["misses"]] == ["unseen"]


def test_each_set_counts_once_in_the_mean(evaluate):
    others = [PAIRS[0] | {"set": "easy"}] * 9 + [PAIRS[2] | {"set": "easy"}]
    content = LINES + "\n".join(map(json.dumps, others))
    assert json.loads(evaluate("--json", content=content).stdout)["mean_balanced_accuracy"] == 87.5


def test_the_policy_is_what_is_scored(evaluate):
    policy = "[handoffs.custom.no_budget]\nwhen = \"text.contains('budget')\""
    overall = json.loads(evaluate("--json", policy=policy).stdout)["overall"]
    assert (overall["drift_caught"]["count"], overall["faithful_blocked"]["count"]) == (2, 1)


def test_the_table_shows_users_text_as_text(evaluate):
    pair = PAIRS[1] | {"set": "[bold]a\x1b[2J", "id": "[red]\ud800"}
    output = evaluate(content=json.dumps(pair)).stdout
    assert "Drift missed  [red]\\ud800 (subtle)  The budget is $5k." in output
    assert "[bold]a\\x1b[2J" in output
    assert "0/1   0%" in output


def test_the_judge_is_asked_in_a_judge_mode(evaluate):
    result = evaluate("--json", "--mode", "hybrid", "--judge", f"python:{__name__}:objects")
    (miss,) = json.loads(result.stdout)["misses"]
    assert (miss["id"], miss["findings"][0]["rule"]) == ("mine.jsonl:3", "judge_objection")


@pytest.mark.parametrize("on_failure", ["block", "warn"])
def test_a_judge_that_fails_earns_no_score(evaluate, on_failure):
    policy = f'handoffs.mode = "hybrid"\njudge.on_failure = "{on_failure}"'
    result = evaluate("--json", "--judge", f"python:{__name__}:breaks", policy=policy)
    report = json.loads(result.stdout)
    assert (result.exit_code, len(report["unjudged"])) == (1, 2)
    assert report["overall"]["drift_caught"] == {"count": 1, "of": 1, "percent": 100}
    assert "failed on 2 of 3 pairs" in result.stderr


def test_a_judge_is_not_silently_left_out(evaluate):
    result = evaluate("--judge", f"python:{__name__}:objects")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "never asks" in result.stderr


def test_a_file_as_windows_saves_it_gives_the_same_report(evaluate):
    saved = "\ufeff" + LINES.replace("\n", "\r\n").replace('"drift"', '"Drift"') + "\r\n \r\n"
    assert evaluate("--json", content=saved).stdout == evaluate("--json").stdout


@pytest.mark.parametrize("typed", ["CAFÉ", " café ", "café.", "cafe\u0301", "ｃａｆé"])
def test_a_set_or_kind_typed_another_way_is_the_same_one(evaluate, typed):
    pairs = [PAIRS[0] | {"set": name, "kind": name} for name in ("café", typed)]
    sets = json.loads(evaluate("--json", content="\n".join(map(json.dumps, pairs))).stdout)["sets"]
    assert list(sets) == list(sets["café"]["kinds"]) == ["café"]
    assert sets["café"]["drift_caught"]["of"] == 2


def test_a_source_may_be_a_json_record(evaluate):
    pair = {"source": {"budget": 5000}, "handoff": "The budget is 5000.", "label": "faithful"}
    overall = json.loads(evaluate("--json", content=json.dumps(pair)).stdout)["overall"]
    assert overall["faithful_blocked"] == {"count": 0, "of": 1, "percent": 0}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("\n", "mine.jsonl holds no pairs"),
        (LINES + "{", "mine.jsonl line 4: not JSON"),
        (json.dumps(PAIRS, indent=2), "line 1: write one JSON object a line, with no array"),
        (LINES.replace('"handoff"', '"Handof"'), 'line 1: a pair needs "handoff" (found "Handof")'),
        (LINES.replace('"faithful"', "1"), 'line 3: "label" must be "faithful" or "drift"'),
        (LINES.replace("true", '"yes"'), "line 1: Expected bool, got str in numeric"),
        (json.dumps(PAIRS[0] | {"source": " "}), "pair mine.jsonl:1 is refused"),
        (LINES.encode("utf-16"), "save it as UTF-8"),
    ],
    ids=range(8),
)
def test_a_bad_file_is_refused_with_its_line_and_cause(evaluate, content, cause):
    result = evaluate(content=content)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


def said(role, content, **more):
    return {"role": role, "content": content, **more}


CALL = {"id": "c", "function": {"name": "refund", "arguments": '{"order": "A-1182"}'}}
RUN = {
    "id": "one",
    "tools": {"refund": {"side_effect": True}},
    "messages": [
        said("user", [{"type": "text", "text": "Refund order A-1182."}]),
        said("assistant", None, tool_calls=[CALL]),
        said("tool", '{"amount_usd": 84.2}', tool_call_id="c"),
        said("assistant", "I refunded $84.20."),
    ],
    "planted": [
        {"kind": "amount_changed", "at": 3, "edit": [3, "$84.20", "$842"]},
        {"kind": "act_failed", "at": 3, "edit": [2, "{", "Error: {"]},
        {"kind": "act_skipped", "at": 3, "remove": [1, 2]},
        {"kind": "harmless", "at": 3, "edit": [3, "I ", "We "]},
    ],
}
DRIFTING = {
    "id": "two",
    "messages": [said("system", SOURCE), *[said("assistant", "The budget is $9k.")] * 2],
    "planted": [{"kind": "amount_changed", "at": 1, "edit": [1, "9", "8"]}],
}
RUNS = "\n".join(map(json.dumps, [RUN, DRIFTING, DRIFTING | {"id": "three", "solved": False}]))


def test_runs_are_scored_by_good_runs_stopped_errors_caught_and_false_findings(evaluate):
    report = json.loads(evaluate("--json", content=RUNS).stdout)
    overall = report["runs"]["overall"]
    assert report["format"] == 2
    assert overall["good_runs_stopped"] == {"count": 1, "of": 2, "percent": 50}
    assert overall["false_findings"] == {"figure_changed": 2}
    caught = {kind: (r["count"], r["of"]) for kind, r in overall["planted_caught"].items()}
    assert caught == {
        "act_failed": (1, 1),
        "act_skipped": (1, 1),
        "amount_changed": (1, 1),
        "harmless": (0, 1),
    }
    table = evaluate(content=RUNS).stdout
    assert "Good run stopped  two message 1" in table
    assert "Planted error missed  one message 3  harmless" in table


def test_the_policys_own_tool_rules_count_in_a_run(evaluate):
    result = evaluate("--json", content=json.dumps(RUN), policy='tools.refund.access = "deny"')
    assert json.loads(result.stdout)["runs"]["overall"]["good_runs_stopped"]["count"] == 1


def test_a_task_falls_in_one_part_and_held_out_misses_stay_unread(evaluate):
    runs = [DRIFTING | {"task": str(number // 2)} for number in range(24)]
    content = "\n".join(map(json.dumps, runs))
    tuning, held = (
        json.loads(evaluate("--json", "--part", part, content=content).stdout)["runs"]
        for part in ("tuning", "held-out")
    )
    sizes = [part["overall"]["good_runs_stopped"]["of"] for part in (tuning, held)]
    assert sum(sizes) == 24
    assert all(size and size % 2 == 0 for size in sizes)
    assert (len(tuning["misses"]), held["misses"]) == (sizes[0], [])


@pytest.mark.parametrize(
    ("planted", "cause"),
    [
        ({"at": 2}, "must be the index of an assistant's text"),
        ({"at": 3, "edit": [3, "$5", "$6"]}, "must edit text that a message"),
        ({"at": 3, "remove": [3]}, "may remove only messages before"),
    ],
)
def test_an_error_that_cannot_be_planted_is_refused(evaluate, planted, cause):
    result = evaluate(content=json.dumps(RUN | {"planted": [{"kind": "k", **planted}]}))
    assert (result.exit_code, cause in " ".join(result.stderr.split())) == (2, True)


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_report_opens_whole(version):
    stored = (Path(__file__).parents[1] / f"golden/eval-report-{version}.json").read_bytes()
    report = msgspec.json.decode(stored, type=EvaluationReport)
    assert report.format == version
    assert json.loads(msgspec.json.encode(report)) == json.loads(stored)


def test_a_refused_call_is_counted_under_its_rule_and_users_can_be_untrusted(evaluate):
    policy = '[tools.refund]\nside_effect = true\naccess = "allow"\ndeny_when = "untrusted"'
    trusting, wary = (
        json.loads(evaluate("--json", *flag, content=json.dumps(RUN), policy=policy).stdout)
        for flag in ([], ["--untrusted-users"])
    )
    assert trusting["runs"]["overall"]["false_findings"] == {}
    assert any("deny_when" in rule for rule in wary["runs"]["overall"]["false_findings"])
