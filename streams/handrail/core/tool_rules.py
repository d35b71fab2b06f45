"""The policy's `[tools]` and `[budgets]` tables, and how those that match one tool combine."""

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from enum import StrEnum
from fnmatch import fnmatchcase
from typing import Annotated
from unicodedata import category, normalize

from msgspec import Meta, Struct

from handrail.core.canonical import plain_number
from handrail.core.cel_tokens import argument_paths, tokens_of, uses_of
from handrail.core.limits import MESSAGE_CHARACTERS, Count
from handrail.core.wording import policy_key

Seconds = Annotated[float, Meta(ge=0.001, le=366 * 86_400)]
Text = Annotated[str, Meta(min_length=1)]
Names = tuple[Text, ...]

LOCK_FIELD = re.compile(r"\{([^{}]+)\}")
DEFAULT_LEASE_SECONDS = 300


class Access(StrEnum):
    """From the most lenient to the strictest."""

    ALLOW = "allow"
    APPROVE = "approve"
    DENY = "deny"


class Otherwise(StrEnum):
    DENY = "deny"
    APPROVE = "approve"


class Requirement(Struct, frozen=True):
    that: str
    message: Annotated[str, Meta(min_length=1, max_length=MESSAGE_CHARACTERS)] | None = None
    otherwise: Otherwise = Otherwise.DENY


class ToolTable(Struct, frozen=True):
    """One table, as written."""

    access: Access | None = None
    side_effect: bool = False
    approve_when: str | None = None
    deny_when: str | None = None
    require: tuple[Requirement, ...] = ()
    quorum: Annotated[int, Meta(ge=1, le=100)] | None = None
    approvers: Names | None = None
    grounded: tuple[str, ...] | dict[str, Names] = ()
    """Arguments, or for each argument the tools whose results it must come from."""
    lock: Text | None = None
    lease_seconds: Seconds | None = None
    evidence: bool = True
    trusted: bool = True
    max_calls: Annotated[int, Meta(ge=0)] | None = None
    max_total: dict[str, Decimal] = {}

    @property
    def effective_access(self) -> Access:
        return self.access or (Access.APPROVE if self.side_effect else Access.ALLOW)


class BudgetTable(Struct, frozen=True):
    tools: Annotated[Names, Meta(min_length=1)]
    limit: Decimal
    window_seconds: Seconds
    per: Text | None = None
    sum: Text | None = None
    otherwise: Otherwise = Otherwise.DENY


class Check(Struct, frozen=True):
    """A condition that refuses a call, or sends it to reviewers, when it gives `fires_on`."""

    key: str
    expression: str
    fires_on: bool = True
    message: str | None = None


class Grounding(Struct, frozen=True):
    key: str
    argument: str
    tools: tuple[str, ...]
    """Patterns of the tools that the value must come from. With none, any trusted evidence."""


class Cap(Struct, frozen=True):
    """A bound for one session on the calls to all tools that match `pattern`."""

    key: str
    pattern: str
    argument: str | None
    """The argument to add up, or None to count calls."""
    most: Decimal


class Budget(Struct, frozen=True, kw_only=True):
    """A bound across sessions, in a sliding window."""

    key: str
    name: str
    tools: tuple[str, ...]
    per: str | None
    sum: str | None
    limit: str
    window_ms: int
    otherwise: Otherwise


class ToolRule(Struct, frozen=True, kw_only=True):
    """Every table that matches one tool, taken together. No table loosens another."""

    access: Access
    access_key: str
    side_effect: bool
    denials: tuple[Check, ...]
    reviews: tuple[Check, ...]
    quorum: Count
    approvers: tuple[str, ...] | None
    """None is every reviewer."""
    grounded: tuple[Grounding, ...]
    lock: str | None
    lock_key: str | None
    lease_ms: int
    evidence: bool
    trusted: bool
    caps: tuple[Cap, ...]
    budgets: tuple[Budget, ...]
    reads_input: bool
    paths: tuple[str, ...]
    """The arguments that the tables name."""
    needs_session: bool
    """Whether a call could get past these rules by coming in a new session."""


def matches(pattern: str, tool: str) -> bool:
    """A host may tidy a name, so "refund " must not slip by a wildcard past the rule for it."""
    return _matches_as_sent(pattern, tool) or _matches_as_sent(tidied(pattern), tidied(tool))


def overlap(pattern: str, other: str) -> bool:
    """Whether some tool's name matches both patterns."""
    if "*" not in pattern or "*" not in other:
        return matches(pattern, other) or matches(other, pattern)
    # With a wildcard in each, a name can hold both middles, so only the ends can disagree.
    (start, *_, end), (other_start, *_, other_end) = (
        tidied(each).casefold().split("*") for each in (pattern, other)
    )
    return (start.startswith(other_start) or other_start.startswith(start)) and (
        end.endswith(other_end) or other_end.endswith(end)
    )


def tidied(name: str) -> str:
    if not (name.isascii() and name.isprintable()):
        name = "".join(c for c in normalize("NFKC", name) if category(c) not in ("Cc", "Cf"))
    return name.strip()


def _matches_as_sent(pattern: str, tool: str) -> bool:
    """Patterns ignore case, and `*` is the only wildcard."""
    literal = pattern.casefold().replace("[", "[[]").replace("?", "[?]")
    return fnmatchcase(tool.casefold(), literal)


def combine(
    tables: Mapping[str, ToolTable], budget_tables: Mapping[str, BudgetTable], tool: str
) -> ToolRule | None:
    patterns = sorted(
        (pattern for pattern in tables if matches(pattern, tool)),
        key=lambda pattern: ("*" in pattern, -len(pattern.replace("*", "")), pattern),
    )
    if not any(_matches_as_sent(pattern, tool) for pattern in patterns):
        return None
    # The most specific comes first, and wins where only one value can hold.
    found = [tables[pattern] for pattern in patterns]
    strictest = max(patterns, key=lambda p: list(Access).index(tables[p].effective_access))
    locking = next((pattern for pattern in patterns if tables[pattern].lock), None)
    lock = None if locking is None else tables[locking].lock
    lease_seconds = next((t.lease_seconds for t in found if t.lease_seconds), DEFAULT_LEASE_SECONDS)
    lists = [set(table.approvers) for table in found if table.approvers is not None]
    keyed_tables = [(policy_key("tools", pattern), tables[pattern]) for pattern in patterns]
    denials = tuple(c for key, t in keyed_tables for c in checks_of(key, t, Otherwise.DENY))
    reviews = tuple(c for key, t in keyed_tables for c in checks_of(key, t, Otherwise.APPROVE))
    grounded = tuple(g for key, table in keyed_tables for g in _groundings(key, table))
    caps = tuple(cap for pattern in patterns for cap in _caps(pattern, tables[pattern]))
    budgets = _budgets(budget_tables, tool)
    paths = [path for check in denials + reviews for path in _paths_in(check.expression)]
    paths += [grounding.argument for grounding in grounded]
    paths += [cap.argument for cap in caps if cap.argument]
    paths += [budget.sum for budget in budgets if budget.sum]
    for template in (*(table.lock for table in found), *(budget.per for budget in budgets)):
        paths += LOCK_FIELD.findall(template or "")
    return ToolRule(
        access=tables[strictest].effective_access,
        access_key=policy_key(
            "tools", strictest, "access" if tables[strictest].access else "side_effect"
        ),
        side_effect=any(table.side_effect for table in found),
        denials=denials,
        reviews=reviews,
        quorum=max(table.quorum or 1 for table in found),
        approvers=tuple(sorted(set.intersection(*lists))) if lists else None,
        grounded=grounded,
        lock=lock,
        lock_key=None if locking is None else policy_key("tools", locking, "lock"),
        lease_ms=round(lease_seconds * 1000),
        evidence=all(table.evidence for table in found),
        trusted=all(table.trusted for table in found),
        caps=caps,
        budgets=budgets,
        reads_input=bool(paths or denials or reviews),
        paths=tuple(dict.fromkeys(paths)),
        needs_session=bool(caps) or any(_reads_session(c.expression) for c in denials + reviews),
    )


def checks_of(key: str, table: ToolTable, effect: Otherwise) -> Iterator[Check]:
    expression = table.deny_when if effect is Otherwise.DENY else table.approve_when
    if expression is not None:
        yield Check(f"{key}.{effect}_when", expression)
    for number, requirement in enumerate(table.require):
        if requirement.otherwise is effect:
            yield Check(f"{key}.require[{number}]", requirement.that, False, requirement.message)


def _paths_in(expression: str) -> list[str]:
    return [".".join(path) for path, _, _ in argument_paths(tokens_of(expression))]


def _reads_session(expression: str) -> bool:
    tokens = tokens_of(expression)
    return any(True for name in ("history", "last", "untrusted") for _ in uses_of(name, tokens))


def _groundings(key: str, table: ToolTable) -> list[Grounding]:
    named = table.grounded
    sources = named if isinstance(named, dict) else dict.fromkeys(named, ())
    return [Grounding(f"{key}.grounded", path, tools) for path, tools in sources.items()]


def _caps(pattern: str, table: ToolTable) -> Iterator[Cap]:
    if table.max_calls is not None:
        key = policy_key("tools", pattern, "max_calls")
        yield Cap(key, pattern, None, Decimal(table.max_calls))
    for name, most in table.max_total.items():
        yield Cap(policy_key("tools", pattern, "max_total", name), pattern, name, most)


def _budgets(tables: Mapping[str, BudgetTable], tool: str) -> tuple[Budget, ...]:
    budgets = [
        Budget(
            key=policy_key("budgets", name),
            name=name,
            tools=table.tools,
            per=table.per,
            sum=table.sum,
            limit=plain_number(table.limit),
            window_ms=round(table.window_seconds * 1000),
            otherwise=table.otherwise,
        )
        for name, table in tables.items()
        if any(matches(pattern, tool) for pattern in table.tools)
    ]
    # Redis names the first that a call would pass, and reviewers are not asked about a lost cause.
    return tuple(sorted(budgets, key=lambda budget: budget.otherwise is Otherwise.APPROVE))
