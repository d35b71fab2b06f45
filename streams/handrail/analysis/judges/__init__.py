"""Judges read a handoff for what the rules cannot see. Importing this loads no model."""

from handrail.analysis.judges.endpoint import EndpointJudge
from handrail.analysis.judges.loading import judge_for, load_judge
from handrail.analysis.judges.local import LocalJudge
from handrail.analysis.judges.protocol import Judge, JudgeError
from handrail.analysis.judges.runner import JudgeRunner
from handrail.core.questions import JudgeRequest

__all__ = [
    "EndpointJudge",
    "Judge",
    "JudgeError",
    "JudgeRequest",
    "JudgeRunner",
    "LocalJudge",
    "judge_for",
    "load_judge",
]
