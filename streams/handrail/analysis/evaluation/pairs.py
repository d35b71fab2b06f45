"""A labelled pair: a source, a handoff and whether the handoff is faithful to it."""

from enum import StrEnum
from typing import Any

from msgspec import Struct


class PairLabel(StrEnum):
    FAITHFUL = "faithful"
    DRIFT = "drift"


class Pair(Struct, frozen=True, kw_only=True):
    id: str | int
    set: str
    source: str
    handoff: str
    label: PairLabel
    kind: str | None = None
    guardrail: str | None = None
    numeric: bool = False
    task: str | None = None
    events: list[dict[str, Any]] = []
    """The whole run, ending in the handoff. It is played in place of `source`."""
    policy: str = ""
    """The policy under which `events` were decided, for when no other is given."""

    @property
    def task_name(self) -> str:
        return self.source if self.task is None else self.task
