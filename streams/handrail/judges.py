"""Judges read a handoff for what the rules cannot see. Importing this loads no model."""

from handrail.analysis.judges import EndpointJudge, Judge, JudgeError, JudgeRequest, LocalJudge

__all__ = ["EndpointJudge", "Judge", "JudgeError", "JudgeRequest", "LocalJudge"]
