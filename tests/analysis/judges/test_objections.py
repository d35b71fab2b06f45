import msgspec
import pytest

from handrail.analysis.judges import JudgeError
from handrail.analysis.judges.objections import read_objections
from handrail.core.findings import Finding, Severity, Span
from tests.analysis.judges.cases import request

FINDING = Finding(
    "judge_objection", Severity.HIGH, "changed", Span("b", 14, 17, "$9k"), Span("a", 14, 17, "$5k")
)


@pytest.mark.parametrize(
    "item",
    [
        FINDING,
        msgspec.to_builtins(FINDING),
        {"message": "changed", "claim": "$9k", "evidence": " $5k "},
        {"message": "changed", "severity": "HIGH", "claim": "$9k", "evidence": "$5k", "why": 1},
        {
            "message": "changed",
            "severity": Severity.HIGH,
            "claim": FINDING.claim,
            "evidence": "$5k",
        },
    ],
)
def test_a_finding_may_be_given_as_a_struct_or_a_dict(item):
    assert read_objections([item], request()) == (FINDING,)


@pytest.mark.parametrize(
    "answer",
    [
        None,
        False,
        True,
        "",
        "looks fine",
        {},
        {"findings": []},
        [None],
        ["wrong"],
        [{}],
        [{"message": 3}],
        [{"message": "x", "severity": "fatal"}],
        [{"message": "x", "claim": 3}],
        [{"message": "x"}] * 30 + [7],
    ],
)
def test_an_answer_that_is_not_a_list_of_findings_is_never_a_pass(answer):
    with pytest.raises(JudgeError, match="the judge returned"):
        read_objections(answer, request())


def test_a_misquoting_objection_stands_without_its_quotation():
    (finding,) = read_objections([{"message": "x", "claim": "never said"}], request())
    assert (finding.severity, finding.claim) == (Severity.HIGH, None)


def test_wrong_offsets_are_mended_and_right_ones_kept():
    spans = [Span("b", 1, 2, "ab"), Span("b", 3, 5, "ab"), Span("b", -2, 0, "ab")]
    answer = [Finding("r", Severity.LOW, "x", span) for span in spans]
    found = read_objections(answer, request("ab ab"))
    assert [finding.claim.start for finding in found] == [0, 3, 0]


def test_a_flood_of_notes_cannot_push_out_a_grave_finding():
    answer = [{"message": "x", "severity": "low"}] * 100 + [{"message": "grave"}]
    found = read_objections(answer, request())
    assert (len(found), found[0].message) == (20, "grave")
