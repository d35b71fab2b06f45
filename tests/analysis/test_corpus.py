"""What holds for every check: bounds, severities, projections and the same bytes everywhere."""

import decimal
import json
import os
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from handrail.analysis.evaluation.datasets import read_pairs
from handrail.core.detector_rules import RULES
from handrail.core.documents import Context, Document, Kind
from tests.analysis.asking import broken, corpus_of, findings

ROOT = Path(__file__).parents[2]
PAIRS = read_pairs(ROOT / "benchmarks/detector_pairs.jsonl")


def all_findings():
    found = (findings(pair.source, pair.handoff, pair.guardrail) for pair in PAIRS)
    return b"".join(msgspec.json.encode(each) + b"\n" for each in found if each)


def handoff(text):
    return Document("h", Kind.HANDOFF, "writer", text)


@pytest.mark.parametrize(("label", "least", "most"), [("faithful", 0, 0.08), ("drift", 0.55, 1)])
def test_tricky_handoffs_are_mostly_judged_as_labelled(label, least, most):
    pairs = [pair for pair in PAIRS if pair.label == label]
    blocked = [p.id for p in pairs if broken(p.source, p.handoff, guardrail=p.guardrail)]
    assert least <= len(blocked) / len(pairs) <= most, blocked


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n") + "\r\n",
        lambda text: text.replace("'s", "’s").replace("n't", "n’t").replace(", ", ",\xa0"),
        lambda text: json.dumps(json.loads(text), indent=2) if text.startswith('{"') else text,
    ],
    ids=["windows", "word-processor", "indented"],
)
def test_a_source_as_it_is_really_saved_gives_the_same_verdicts(saved):
    for pair in PAIRS:
        expected = broken(pair.source, pair.handoff)
        assert broken(saved(pair.source), pair.handoff) == expected, pair.id


def test_findings_do_not_depend_on_the_hash_seed_or_the_locale():
    script = (
        "import sys, tests.analysis.test_corpus as t; sys.stdout.buffer.write(t.all_findings())"
    )
    environment = os.environ | {"PYTHONHASHSEED": "7", "LC_ALL": "C", "PYTHONUTF8": "0"}
    command = [sys.executable, "-c", script]
    assert subprocess.check_output(command, cwd=ROOT, env=environment) == all_findings()


def test_findings_do_not_depend_on_the_hosts_decimal_context():
    expected = all_findings()
    with decimal.localcontext(prec=2, rounding=decimal.ROUND_UP, traps=[decimal.Inexact]):
        assert all_findings() == expected


def test_findings_do_not_depend_on_what_was_checked_before():
    sources = list(dict.fromkeys(pair.source for pair in PAIRS))
    shared, _ = corpus_of(*sources)
    for pair in PAIRS * 2:
        number = sources.index(pair.source)
        context = Context(parents=(number,), evidence=1 << number)
        assert shared.check(handoff(pair.handoff), context) == findings(pair.source, pair.handoff)


def test_a_sentence_that_passed_on_other_evidence_is_checked_again():
    corpus, _ = corpus_of("The fee is $40.", "The fee is $60.")
    assert not corpus.check(handoff("We charge $40."), Context(evidence=0b01))
    assert corpus.check(handoff("We charge $40."), Context(evidence=0b10))


def test_old_evidence_is_found_in_a_long_session():
    filler = [f"Parcel P-{number} weighs {1000 + number} kg." for number in range(300)]
    given = ["The budget is $5k. The launch may slip.", *filler]
    assert not broken(given, "We have a $5,000 budget. P-7 weighs 1007 kg.")
    found = broken(given, "The budget is $9k. The launch will slip. Parcel P-7 weighs 1008 kg.")
    assert found == {"figure_changed", "hedge_dropped", "figure_swapped"}


def test_a_projection_is_held_to_its_own_parent_and_hides_nothing():
    given = ["Lisbon sold 40 units.", "Porto sold 60 units."]
    claims = {"claims": {0: "We sold 60 units"}, "claims_evidence": {0: 0b01}}
    assert not broken(given, "We sold 60 units.")
    assert broken(given, "We sold 60 units.", **claims)
    claims["claims"] = {0: "Lisbon sold 40"}
    assert broken(given, "Lisbon sold 4000 units.", **claims)


def test_the_policy_can_change_a_severity_or_switch_a_rule_off():
    pair = ("The fee is $40.", "The fee is $60.")
    assert findings(*pair, severities={"figure_changed": "low"})[0].severity == "low"
    assert not findings(*pair, severities={"figure_changed": "off"})


def test_findings_are_bounded_and_notes_crowd_out_no_grave_one():
    notes = "".join(f"I suggest waiting {number} hours. " for number in range(11, 99))
    found = findings("The fee is $40.", f"{notes} The fee is $60{'0' * 900}. The fee is $70.")
    assert len(found) == 20
    assert found[0].severity == "high"
    assert all(len(f.message) <= 1000 and len(f.claim.quote) <= 300 for f in found)


def test_the_manual_lists_every_rule_with_its_severity():
    manual = (ROOT / "docs/detector.md").read_text()
    assert [rule for rule, level in RULES.items() if f"| `{rule}` | {level} |" not in manual] == []
