"""Judges read a handoff for what the rules cannot see. Importing this loads no model."""

from handrail.core.questions import JudgeRequest
from handrail.judges.endpoint import EndpointJudge
from handrail.judges.entailment import LocalJudge
from handrail.judges.loading import judge_for, load_judge
from handrail.judges.protocol import Judge, JudgeError
from handrail.judges.runner import JudgeRunner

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
