"""The shape of a policy file: one struct for each TOML table. docs/policy.md explains each key."""

from enum import StrEnum
from typing import Annotated, Literal

from msgspec import Meta, Struct

from handrail.core.findings import Severity
from handrail.core.limits import MESSAGE_CHARACTERS, Count, Limits
from handrail.core.tool_rules import BudgetTable, Names, Seconds, ToolTable


class Mode(StrEnum):
    DETERMINISTIC = "deterministic"
    HYBRID = "hybrid"
    SEMANTIC = "semantic"


class CustomRule(Struct, frozen=True):
    when: str
    severity: Severity = Severity.HIGH
    message: Annotated[str, Meta(max_length=MESSAGE_CHARACTERS)] | None = None


class Handoffs(Struct, frozen=True):
    mode: Mode = Mode.DETERMINISTIC
    block_at: Severity = Severity.MEDIUM
    rules: dict[str, Literal["off", "low", "medium", "high"]] = {}
    custom: dict[str, CustomRule] = {}
    retries: Annotated[int, Meta(ge=0, le=100)] = 0
    shadow: bool = False


class JudgeTable(Struct, frozen=True):
    timeout_seconds: Seconds = 30
    on_failure: Literal["block", "warn"] = "block"


class Timeouts(Struct, frozen=True):
    parent_seconds: Seconds = 30
    approval_seconds: Seconds = 900
    lease_wait_seconds: Seconds = 60


class Orders(Struct, frozen=True):
    """Who may sign each order. None is every reviewer."""

    reset: Names | None = None
    freeze: Names | None = None
    settle: Names | None = None
    erase: Names | None = None


class Retention(Struct, frozen=True):
    archive_after_days: Annotated[float, Meta(gt=0, le=36_600)] | None = None
    legal_holds: frozenset[str] = frozenset()
    """The IDs of the sessions that may not be erased."""


class Tables(Struct, frozen=True):
    revision: Count = 1
    deployment: Annotated[str, Meta(min_length=1, max_length=128)] = "default"
    shadow: bool = False
    handoffs: Handoffs = Handoffs()
    judge: JudgeTable = JudgeTable()
    timeouts: Timeouts = Timeouts()
    limits: Limits = Limits()
    reviewers: dict[str, str] = {}
    orders: Orders = Orders()
    retention: Retention = Retention()
    conditions: dict[str, str] = {}
    tools: dict[str, ToolTable] = {}
    budgets: dict[str, BudgetTable] = {}
