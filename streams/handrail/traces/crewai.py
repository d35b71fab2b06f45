"""CrewAI records a task's wording in its output, beside the agent's answer."""

from typing import Any, NamedTuple

from handrail.traces.pieces import Piece, PieceRole, parsed, text_of


class TaskOutput(NamedTuple):
    answer: str
    wording: list[Piece]
    agent: str | None


def task_output(output: Any) -> TaskOutput | None:
    """Reads a task's `TaskOutput` or a crew's `CrewOutput`."""
    value = parsed(output)
    if not isinstance(value, dict) or "raw" not in value:
        return None
    if "tasks_output" in value:
        return TaskOutput(text_of(value["raw"]), [], None)
    if "description" in value and "agent" in value:
        return TaskOutput(text_of(value["raw"]), task_wording([value]), text_of(value["agent"]))
    return None


def task_wording(tasks: Any) -> list[Piece]:
    listed = parsed(tasks)
    return [
        Piece(PieceRole.USER, text)
        for task in (listed if isinstance(listed, list) else ())
        if isinstance(task, dict)
        for key in ("description", "expected_output")
        if (text := text_of(task.get(key)))
    ]
