"""The local judge's decisions, with a model whose scores the test chooses."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handrail.analysis.judges import JudgeError, JudgeRunner, LocalJudge, local
from handrail.analysis.judges.model import EntailmentScores
from handrail.core.documents import Document, Kind
from handrail.core.findings import Severity, Span
from tests.analysis.judges.cases import request

SUPPORTED, UNSURE = EntailmentScores(0.99, 0), EntailmentScores(0.05, 0.1)
UNSUPPORTED, DENIED = EntailmentScores(0.001, 0), EntailmentScores(0.001, 0.99)
SOURCE = "The lab is in Oslo. Ana runs it."
FILLER = " ".join(f"Shelf {number} holds spare cable." for number in range(100))


def judge_scoring(score):
    model = SimpleNamespace(
        thread=ThreadPoolExecutor(1), score=lambda pairs: [score(*pair) for pair in pairs]
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(local, "load_model", lambda name: model)
        return LocalJudge()


def objections(score, text, source=SOURCE, **fields):
    judge = judge_scoring(score if callable(score) else lambda premise, claim: score)
    return asyncio.run(judge(request(text, source, **fields)))


def many_claims(count):
    return " ".join(f"The lab has room {number}." for number in range(count))


def test_a_contradiction_quotes_both_sides():
    [finding] = objections(DENIED, "Hello! The lab is in Rome.")
    assert (finding.rule, finding.severity) == ("judge_contradiction", Severity.HIGH)
    assert finding.claim == Span("b", 7, 26, "The lab is in Rome.")
    assert finding.evidence == Span("a", 0, 19, "The lab is in Oslo.")


def test_a_claim_on_another_subject_is_unsupported_and_quotes_no_evidence():
    [finding] = objections(UNSUPPORTED, "Prices fell.")
    assert (finding.rule, finding.severity) == ("judge_unsupported", Severity.MEDIUM)
    assert finding.evidence is None


@given(st.lists(st.sampled_from([*'{}[]":,.|\n ', "lab", "Oslo", "is", "7"])).map("".join))
def test_a_text_never_drifts_from_itself(text):
    assert objections(DENIED, text, text) == []


def test_an_earlier_handoff_vouches_for_nothing():
    parent = Document("p", Kind.HANDOFF, "researcher", "The lab is in Rome.")
    assert objections(DENIED, parent.text, parents=(parent,))


def test_an_opinion_needs_no_support_but_may_not_deny_the_evidence():
    assert not objections(UNSUPPORTED, "I think the lab that Ana runs is in Rome.")
    assert objections(DENIED, "I think the lab that Ana runs is in Rome.")


def test_a_wide_excerpt_can_clear_what_a_short_one_did_not_support():
    def score(premise, claim):
        return SUPPORTED if len(premise) > 1000 else UNSURE

    assert objections(UNSURE, "Ana leads the lab.", f"{SOURCE} {FILLER}")
    assert not objections(score, "Ana leads the lab.", f"{SOURCE} {FILLER}")


def test_a_later_result_supersedes_an_earlier_one():
    def score(premise, claim):
        return DENIED if "pending" in premise else SUPPORTED

    old = Document("1", Kind.RESULT, "status", "The refund is pending.")
    new = Document("2", Kind.RESULT, "status", "The refund is complete.")
    assert not objections(score, "The refund went through.", evidence=(old, new))
    assert objections(score, "The refund went through.", evidence=(new, old))


def test_arithmetic_is_left_to_the_rules():
    source = "The crate weighs 2,500 kg."
    assert not objections(DENIED, "The crate weighs 2.5 tonnes.", source)
    assert objections(DENIED, "The crate weighs 3.5 tonnes.", source)


def test_a_record_too_long_to_see_whole_can_only_contradict():
    short = '{"lab": "Oslo"}'
    long = short + "".join(f'\n{{"shelf": "cable {number}"}}' for number in range(200))
    assert objections(UNSUPPORTED, "The lab is popular.", short)
    assert not objections(UNSUPPORTED, "The lab is popular.", long)
    assert objections(DENIED, "The lab is in Rome.", long)


def test_a_long_handoff_may_hold_mild_doubts_but_padding_hides_no_invention():
    assert objections(UNSURE, many_claims(1), f"{SOURCE} {FILLER}")
    assert not objections(UNSURE, many_claims(10), f"{SOURCE} {FILLER}")

    def score(premise, claim):
        return UNSUPPORTED if "fire" in claim else SUPPORTED

    [finding] = objections(score, f"{many_claims(99)} A fire broke out.", f"{SOURCE} {FILLER}")
    assert finding.claim.quote == "A fire broke out."


POLICY = Document(
    "p",
    Kind.SOURCE,
    "Policy",
    "You should greet the customer. Opened boxes cannot be returned for a refund. " * 30,
)
CUSTOMER = Document("u", Kind.SOURCE, "User", "I bought my blue kettle in March. Can you help me?")
ORDER = Document("r", Kind.RESULT, "get_order", '{"item": "kettle", "opened": false}', asked="{}")
CONVERSATION = (POLICY, CUSTOMER, ORDER)


@pytest.mark.parametrize(
    "text",
    [
        "Your kettle is unopened, so it qualifies.",
        "You bought the blue kettle in April.",
        "The customer was greeted.",
        "The opened boxes were returned for a refund.",
    ],
)
def test_what_an_agent_draws_from_records_rules_and_a_users_words_is_not_read(text):
    assert not objections(DENIED, text, evidence=CONVERSATION)


def test_a_sentence_that_closely_follows_a_passage_may_not_contradict_it():
    text = "Opened boxes can be returned for a refund."
    [finding] = objections(DENIED, text, evidence=CONVERSATION)
    assert finding.evidence.quote == "Opened boxes cannot be returned for a refund."
    assert not objections(UNSUPPORTED, text, evidence=CONVERSATION)


def test_long_instructions_alone_are_not_a_document_to_retell():
    assert not objections(UNSUPPORTED, "Kettles are on sale.", evidence=(POLICY,))


@pytest.mark.parametrize("wrapping", ["{}", '[{{"page": "{}"}}]'])
def test_an_answer_from_a_retrieved_document_needs_its_support(wrapping):
    page = f"{SOURCE} The lab studies sea ice and polar weather. " * 4
    found = Document("r", Kind.RESULT, "search", wrapping.format(page), asked="{}")
    text = "The lab that Ana runs studies sea ice. The lab is closing."
    findings = objections(
        lambda _, claim: UNSUPPORTED if "closing" in claim else SUPPORTED,
        text,
        evidence=(POLICY, CUSTOMER, found),
    )
    assert [finding.claim.quote for finding in findings] == ["The lab is closing."]


@pytest.mark.parametrize(
    "other",
    ["Das Labor ist in Oslo und wird von Ana geleitet.", "实验室在奥斯陆，由安娜管理。"],
)
def test_a_language_that_the_model_does_not_know_is_not_read(other):
    assert not objections(UNSUPPORTED, other, SOURCE)
    assert not objections(UNSUPPORTED, "Ana leads a lab in Oslo.", other)


def test_too_many_claims_are_a_failure_and_never_a_pass():
    with pytest.raises(JudgeError, match="at most 500 claims"):
        objections(SUPPORTED, many_claims(501))


async def test_the_model_runs_off_the_loop_and_stops_when_cancelled():
    started, resume, read = threading.Event(), threading.Event(), []

    def score(premise, claim):
        started.set()
        resume.wait(60)
        read.append(claim)
        return SUPPORTED

    judge = judge_scoring(score)
    judging = asyncio.create_task(judge(request(many_claims(40), SOURCE)))
    await asyncio.to_thread(started.wait, 60)
    judging.cancel()
    resume.set()
    await asyncio.wait([judging])
    await JudgeRunner(judge).run(request("Prices fell.", SOURCE), 60)
    assert read[4:] == ["Prices fell."]
