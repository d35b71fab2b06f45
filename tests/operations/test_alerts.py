"""The alerts and the dashboard are held to the worker's metrics, and run by Prometheus's tool."""

import json
import re
import shutil
import subprocess

import pytest
import yaml

from handrail.core.verdicts import Reason, Verdict
from handrail.runtime.worker import metrics
from tests.operations.servers import DEPLOY

(GROUP,) = yaml.safe_load((DEPLOY / "alerts.yml").read_text())["groups"]
PANELS = json.loads((DEPLOY / "dashboard.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]
EXPRESSIONS = [rule["expr"] for rule in GROUP["rules"]] + QUERIES
MANUAL = (DEPLOY.parent / "docs" / "operations.md").read_text()

needs_promtool = pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool")


def decisions(verdict, reason):
    return f'handrail_decisions_total{{verdict="{verdict}",reason="{reason}"}}'


# Each series has a value a minute, in promtool's notation.
STILL, RISING = "0x40", "0+1x40"
HEALTHY = {
    "up": "1x40",
    "handrail_ready": "1x40",
    "handrail_leases_ready": "1x40",
    "handrail_policy_revision": "2x40",
    "handrail_lag_records": "50x40",
    "process_start_time_seconds": "1x20 2x20",
    'handrail_decision_seconds_bucket{le="1.0"}': "0+1000x40",
    'handrail_decision_seconds_bucket{le="2.5"}': "0+1000x40",
    'handrail_decision_seconds_bucket{le="+Inf"}': "0+1000x40",
    decisions("allow", "accepted"): "0+1000x40",
    decisions("freeze", "drift"): RISING,
}
TROUBLES = {
    "NoWorker WorkerNotReady": {"handrail_ready": STILL},
    "WorkerNotReady": {'up{instance="b"}': STILL},
    "WorkerRestarting": {"process_start_time_seconds": RISING},
    "FallingBehind": {"handrail_lag_records": "0+1000x40"},
    "SlowDecisions": {'handrail_decision_seconds_bucket{le="1.0"}': "0+900x40"},
    "EventsExpired": {"handrail_expired_records_total": "0x30 5x10"},
    "DeadLetters": {"handrail_dead_letters_total": "0x30 1x10"},
    "RedisNotReady": {"handrail_leases_ready": STILL},
    "LeasesUnavailable RedisNotReady": {
        "handrail_leases_ready": STILL,
        decisions("block", "leases_unavailable"): RISING,
    },
    "LeaseInDoubt": {decisions("block", "in_doubt"): "0x30 1x10"},
    "ChecksFailing": {decisions("block", "judge_failed"): RISING},
    "ApprovalsTimingOut": {decisions("block", "approval_timeout"): "0x30 1x10"},
    "InvalidTokens": {decisions("block", "invalid_token"): "0x30 1x10"},
    "FreezeSurge": {decisions("freeze", "drift"): "0+100x40"},
    "PoliciesDiffer": {'handrail_policy_revision{instance="b"}': "1x40"},
    "": {},
}


def offered():
    suffixes = {"counter": "_total", "histogram": "_bucket"}
    return {each.name + suffixes.get(each.type, "") for each in metrics.REGISTRY.collect()}


def test_only_metrics_that_a_worker_has_are_named():
    named = set(re.findall(r"\bhandrail_\w+", " ".join(EXPRESSIONS)))
    assert named == {name for name in offered() if name.startswith("handrail_")}


def test_only_labels_and_codes_that_a_worker_gives_are_named():
    labels = {"job", "le"}
    for metric in vars(metrics).values():
        labels.update(getattr(metric, "_labelnames", ()))
    text = " ".join(EXPRESSIONS)
    assert set(", ".join(re.findall(r"by \((.*?)\)", text)).split(", ")) <= labels
    for label, codes in (("reason", Reason), ("verdict", Verdict)):
        assert set("|".join(re.findall(rf'{label}=~?"(.*?)"', text)).split("|")) <= set(codes)


def test_a_reason_that_an_alert_counts_is_served_from_zero():
    metrics.start_at_zero([])
    served = {sample.labels["reason"] for sample in metrics.DECISIONS.collect()[0].samples}
    counted = re.findall(r'reason=~?"(.*?)"', " ".join(rule["expr"] for rule in GROUP["rules"]))
    assert set("|".join(counted).split("|")) <= served


def test_every_alert_says_what_to_do():
    assert not [rule["alert"] for rule in GROUP["rules"] if not rule["annotations"]["description"]]


def test_the_manual_explains_every_metric():
    names = [name.removesuffix("_bucket") for name in offered() if name.startswith("handrail_")]
    assert not [name for name in names if f"`{name}`" not in MANUAL]


def promtool(folder, command, content):
    (folder / "input.yml").write_text(yaml.safe_dump(content))
    words = ["promtool", command, "rules", folder / "input.yml"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def scraped(series):
    name, _, labels = series.rstrip("}").partition("{")
    return f'{name}{{job="handrail",{labels}}}'


@needs_promtool
def test_each_alert_fires_on_its_trouble_and_on_no_other(tmp_path):
    assert {f"Handrail{name}" for names in TROUBLES for name in names.split()} == {
        rule["alert"] for rule in GROUP["rules"]
    }
    firing = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "40m"}
    cases = [(names, HEALTHY | trouble) for names, trouble in TROUBLES.items()] + [("NoWorker", {})]
    tests = []
    for names, series in cases:
        alerts = [{"labels": f'{{alertname="Handrail{n}"}}', "value": 1} for n in names.split()]
        inputs = [{"series": scraped(name), "values": values} for name, values in series.items()]
        tests.append(
            {"input_series": inputs, "promql_expr_test": [firing | {"exp_samples": alerts}]}
        )
    tests = [test | {"interval": "1m"} for test in tests]
    promtool(tmp_path, "test", {"rule_files": [str(DEPLOY / "alerts.yml")], "tests": tests})


@needs_promtool
def test_every_query_of_the_dashboard_is_valid(tmp_path):
    rules = [
        {"record": f"query_{number}", "expr": re.sub(r"\$__\w+", "5m", query)}
        for number, query in enumerate(QUERIES)
    ]
    promtool(tmp_path, "check", {"groups": [{"name": "dashboard", "rules": rules}]})
