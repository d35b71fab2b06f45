"""Exports that other people's instrumentation wrote. They are kept outside the project."""

from pathlib import Path

import pytest

from handrail.traces import check, read_trace

FOLDER = Path(__file__).parents[3] / "shared" / "data" / "traces"

pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="needs ../shared/data/traces")


@pytest.mark.parametrize(
    ("name", "answer"),
    [("genai-adk.json", "I am a helpful assistant"), ("openinference-rag.json", "$40.1 billion")],
)
def test_the_one_answer_is_found_and_is_clean(name, answer):
    report = check(read_trace((FOLDER / name).read_bytes()))
    (verified,) = [node for node in report.nodes if node.state == "verified"]
    assert (report.status, answer in verified.text) == ("clean", True)


def test_a_figure_that_is_changed_in_the_answer_is_found():
    text = (FOLDER / "openinference-rag.json").read_text(encoding="utf-8")
    changed = text.replace("Q4 2023 was $40.1 billion", "Q4 2023 was $47.3 billion")
    assert check(read_trace(changed)).status == "blocked"
