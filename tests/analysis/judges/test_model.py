"""The local judge with a real model: the smallest that can tell these cases apart."""

import importlib.util
import json
import shutil

import pytest
from click.testing import CliRunner

from handrail import Guard
from handrail.analysis.judges import JudgeError, LocalJudge, load_judge
from handrail.cli import main
from tests.analysis.judges.cases import request

pytestmark = [
    pytest.mark.model,
    pytest.mark.skipif(
        not importlib.util.find_spec("transformers"), reason="needs the judge extra"
    ),
]

MODEL = "cross-encoder/nli-deberta-v3-xsmall"
SOURCE = "The backup failed on Tuesday because the disk was full. Nobody lost any data."
FAITHFUL = "Thanks for waiting. A full disk made Tuesday's backup fail. I'll look into it."
INVENTED = "Hackers broke into the payroll system."


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    folder = tmp_path_factory.mktemp("model")
    for part in (AutoModelForSequenceClassification, AutoTokenizer):
        part.from_pretrained(MODEL).save_pretrained(folder)
    yield folder
    shutil.rmtree(folder)


async def test_a_paraphrase_passes_and_a_contradiction_does_not():
    judge = LocalJudge(MODEL)
    assert await judge(request(FAITHFUL, SOURCE)) == []
    [finding] = await judge(request(f"{FAITHFUL} The disk was empty.", SOURCE))
    assert (finding.rule, finding.claim.quote) == ("judge_contradiction", "The disk was empty.")


async def test_evidence_far_past_the_model_s_window_is_found():
    filler = " ".join(f"Shelf {number} holds spare cable." for number in range(2000))
    judge, source = LocalJudge(MODEL), f"{filler} {SOURCE} {filler}"
    assert await judge(request(FAITHFUL, source)) == []
    assert await judge(request("The backup succeeded on Tuesday.", source))


async def test_text_that_is_no_language_hides_no_claim():
    text = "The disk was " + "[SEP] 😀\x00龘 " * 40 + f".\n{INVENTED}"
    findings = await LocalJudge(MODEL)(request(text, SOURCE))
    assert INVENTED in [finding.claim.quote for finding in findings]


def test_a_guard_freezes_on_what_only_the_judge_can_see():
    verdicts = []
    for guard in (Guard(), Guard(mode="hybrid", judge=f"local:{MODEL}")):
        session = guard.session()
        session.source(SOURCE)
        verdicts.append([session.handoff("ops", text).verdict for text in (FAITHFUL, INVENTED)])
    assert verdicts == [["allow", "allow"], ["allow", "freeze"]]


def test_eval_scores_a_model_in_a_folder(folder, tmp_path):
    pairs = [
        {"source": SOURCE, "handoff": FAITHFUL, "label": "faithful"},
        {"source": SOURCE, "handoff": INVENTED, "label": "drift"},
    ]
    (file := tmp_path / "pairs.jsonl").write_text("\n".join(map(json.dumps, pairs)))
    options = ["--mode", "semantic", "--judge", f"local:{folder}", "--json"]
    result = CliRunner().invoke(main, ["eval", str(file), *options])
    assert json.loads(result.stdout)["overall"]["balanced_accuracy"] == 100


def test_a_model_for_another_task_is_refused(folder, tmp_path):
    for file in folder.iterdir():
        (tmp_path / file.name).symlink_to(file)
    config = (folder / "config.json").read_text().replace("entailment", "positive")
    (tmp_path / "config.json").unlink()
    (tmp_path / "config.json").write_text(config)
    with pytest.raises(JudgeError, match='needs a model with the labels "entailment"'):
        load_judge(f"local:{tmp_path}")


def test_a_folder_with_no_model_is_refused(tmp_path):
    with pytest.raises(JudgeError, match="cannot load the local judge's model"):
        load_judge(f"local:{tmp_path}")
