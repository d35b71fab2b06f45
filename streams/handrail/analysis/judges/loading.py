"""From a `--judge` value to a judge that is ready to answer."""

import importlib
import inspect
import os
import sys
from operator import attrgetter
from pathlib import Path
from typing import cast

from handrail.analysis.judges.endpoint import EndpointJudge
from handrail.analysis.judges.local import LocalJudge
from handrail.analysis.judges.protocol import Judge, JudgeError

_OPENAI_URL = "https://api.openai.com/v1"
_FORMS = "local, local:NAME_OR_FOLDER, openai, openai:BASE_URL or python:MODULE:NAME"


def judge_for(mode: str, judge: Judge | str | None = None) -> Judge | None:
    """The judge that a policy's mode needs: the given one, or else the local model.

    A judge that the mode would never ask is an error, since its owner believes it is on guard.
    """
    if mode == "deterministic":
        if judge is not None:
            raise JudgeError(
                'a judge was given, but the mode "deterministic" never asks one; '
                'set the mode to "hybrid" or "semantic"'
            )
        return None
    if judge is None:
        return load_judge("local")
    return load_judge(judge) if isinstance(judge, str) else judge


def load_judge(spec: str) -> Judge:
    """Loads a judge now, so that whatever is missing is reported before the first handoff."""
    match spec.strip().split(":", 1):
        case ["local"]:
            return LocalJudge()
        case ["local", model] if model:
            return LocalJudge(model)
        case ["openai"]:
            # OpenAI's own variable is never sent to another host.
            key = _setting("HANDRAIL_JUDGE_API_KEY") or _setting("OPENAI_API_KEY")
            if key is None:
                raise JudgeError('the judge "openai" needs a key in HANDRAIL_JUDGE_API_KEY')
            return _endpoint(_OPENAI_URL, key)
        case ["openai", base_url]:
            return _endpoint(base_url, _setting("HANDRAIL_JUDGE_API_KEY"))
        case ["python", target]:
            return _imported(target)
        case _:
            raise JudgeError(f"{spec!r} is not a judge; use {_FORMS}")


def _setting(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def _endpoint(base_url: str, api_key: str | None) -> Judge:
    model = _setting("HANDRAIL_JUDGE_MODEL")
    if model is None:
        raise JudgeError("set HANDRAIL_JUDGE_MODEL to the model that the judge's endpoint serves")
    return EndpointJudge(base_url, model, api_key)


def _imported(target: str) -> Judge:
    module, _, name = target.partition(":")
    if not module or not name:
        raise JudgeError(f"'python:{target}' must have the form python:MODULE:NAME")
    # A console script does not search the current folder. Last, so that it shadows nothing.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        judge = attrgetter(name)(importlib.import_module(module))
    except Exception as error:
        raise JudgeError(
            f"cannot load the judge {target}: {type(error).__name__}: {error}"
        ) from error
    if not callable(judge) or inspect.isclass(judge):
        raise JudgeError(f"the judge {target} must be a function or a callable instance")
    return cast(Judge, judge)
