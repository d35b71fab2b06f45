import subprocess
import sys

import pytest

from handrail.analysis.judges import JudgeError, judge_for, load_judge
from handrail.analysis.judges.model import load_model


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for name in ("HANDRAIL_JUDGE_MODEL", "HANDRAIL_JUDGE_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(sys, "path", sys.path[:])


def test_importing_the_judges_loads_no_model_library():
    code = "import sys, handrail.judges; print({'torch', 'transformers'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_python_judge_is_found_in_the_current_folder(tmp_path, monkeypatch):
    (tmp_path / "house_judge.py").write_text("def strict(request):\n    return ['loaded']\n")
    monkeypatch.chdir(tmp_path)
    assert load_judge("python:house_judge:strict")(None) == ["loaded"]


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("", "is not a judge"),
        ("gpt", "is not a judge"),
        ("local:", "is not a judge"),
        ("local:./no-such-folder", "does not exist"),
        ("openai", "HANDRAIL_JUDGE_API_KEY"),
        ("openai:http://127.0.0.1/v1", "HANDRAIL_JUDGE_MODEL"),
        ("python:json", "python:MODULE:NAME"),
        ("python:no_such_module:judge", "ModuleNotFoundError"),
        ("python:json:nothing", "AttributeError"),
        ("python:json:JSONDecoder", "callable instance"),
        ("python:math:pi", "callable instance"),
    ],
)
def test_a_judge_that_cannot_answer_fails_when_loaded(spec, cause):
    with pytest.raises(JudgeError, match=cause):
        load_judge(spec)


@pytest.mark.parametrize("url", ["", "localhost:8000", "ftp://host/v1", "http://host:port"])
def test_an_endpoint_must_be_a_web_address(url, monkeypatch):
    monkeypatch.setenv("HANDRAIL_JUDGE_MODEL", "small")
    with pytest.raises(JudgeError, match="must be a URL"):
        load_judge(f"openai:{url}")


@pytest.mark.parametrize("mode", ["hybrid", "semantic"])
def test_a_judge_mode_without_the_extra_does_not_start(mode, monkeypatch):
    load_model.cache_clear()
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(JudgeError, match=r'pip install "\.\[judge\]"'):
        judge_for(mode)


def test_a_judge_that_the_mode_would_never_ask_is_refused():
    assert judge_for("deterministic") is None
    assert judge_for("hybrid", print) is print
    with pytest.raises(JudgeError, match="never asks"):
        judge_for("deterministic", print)
