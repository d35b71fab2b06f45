"""The policy's `[tools]` tables, and how several that match one tool combine."""

import re
from collections.abc import Mapping
from decimal import Decimal
from enum import StrEnum
from fnmatch import fnmatchcase
from typing import Annotated
from unicodedata import category, normalize

from msgspec import Meta, Struct

from handrail.core.limits import Count

Seconds = Annotated[float, Meta(ge=0.001, le=366 * 86_400)]

LOCK_FIELD = re.compile(r"\{([^{}]+)\}")
DEFAULT_LEASE_SECONDS = 300

_CEL_PATH = re.compile(r"""\binput((?:\.\w+\b(?!\()|\[["'][\w-]+["']\])+)""")


class Access(StrEnum):
    """From the most lenient to the strictest."""

    ALLOW = "allow"
    APPROVE = "approve"
    DENY = "deny"


class ToolTable(Struct, frozen=True):
    """One table, as written."""

    access: Access | None = None
    side_effect: bool = False
    approve_when: str | None = None
    deny_when: str | None = None
    quorum: Annotated[int, Meta(ge=1, le=100)] = 1
    grounded: tuple[str, ...] = ()
    lock: Annotated[str, Meta(min_length=1)] | None = None
    lease_seconds: Seconds | None = None
    evidence: bool = True
    max_calls: Annotated[int, Meta(ge=0)] | None = None
    max_total: dict[str, Decimal] = {}

    @property
    def effective_access(self) -> Access:
        return self.access or (Access.APPROVE if self.side_effect else Access.ALLOW)


class Cap(Struct, frozen=True):
    """A bound for one session on the calls to all tools that match `pattern`."""

    pattern: str
    argument: str | None
    """The argument to add up, or None to count calls."""
    most: Decimal


class ToolRule(Struct, frozen=True, kw_only=True):
    """Every table that matches one tool, taken together. No table loosens another."""

    access: Access
    side_effect: bool
    approve_when: tuple[str, ...]
    deny_when: tuple[str, ...]
    quorum: Count
    grounded: tuple[str, ...]
    lock: str | None
    lease_ms: int
    evidence: bool
    caps: tuple[Cap, ...]
    reads_input: bool
    paths: tuple[str, ...]
    """The arguments that the tables name."""


def matches(pattern: str, tool: str) -> bool:
    """A host may tidy a name, so "refund " must not slip by a wildcard past the rule for it."""
    return _matches_as_sent(pattern, tool) or _matches_as_sent(_tidied(pattern), _tidied(tool))


def _tidied(name: str) -> str:
    if not (name.isascii() and name.isprintable()):
        name = "".join(c for c in normalize("NFKC", name) if category(c) not in ("Cc", "Cf"))
    return name.strip()


def _matches_as_sent(pattern: str, tool: str) -> bool:
    """Patterns ignore context, and `*` is the only wildcard."""
    literal = pattern.casefold().replace("[", "[[]").replace("?", "[?]")
    return fnmatchcase(tool.casefold(), literal)


def combine(tables: Mapping[str, ToolTable], tool: str) -> ToolRule | None:
    patterns = sorted(
        (pattern for pattern in tables if matches(pattern, tool)),
        key=lambda pattern: ("*" in pattern, -len(pattern.replace("*", "")), pattern),
    )
    if not any(_matches_as_sent(pattern, tool) for pattern in patterns):
        return None
    # The most specific comes first, and wins where only one value can hold.
    found = [tables[pattern] for pattern in patterns]
    lease_seconds = next((t.lease_seconds for t in found if t.lease_seconds), DEFAULT_LEASE_SECONDS)
    return ToolRule(
        access=max((t.effective_access for t in found), key=list(Access).index),
        side_effect=any(t.side_effect for t in found),
        approve_when=tuple(t.approve_when for t in found if t.approve_when),
        deny_when=tuple(t.deny_when for t in found if t.deny_when),
        quorum=max(t.quorum for t in found),
        grounded=tuple(dict.fromkeys(path for t in found for path in t.grounded)),
        lock=next((t.lock for t in found if t.lock), None),
        lease_ms=round(lease_seconds * 1000),
        evidence=all(t.evidence for t in found),
        caps=tuple(cap for pattern in patterns for cap in _caps(pattern, tables[pattern])),
        reads_input=any(
            t.approve_when or t.deny_when or t.grounded or t.lock or t.max_total for t in found
        ),
        paths=tuple(dict.fromkeys(path for t in found for path in _paths(t))),
    )


def _paths(table: ToolTable) -> list[str]:
    selected = _CEL_PATH.findall(f"{table.approve_when or ''} {table.deny_when or ''}")
    in_conditions = [".".join(re.findall(r"[\w-]+", path)) for path in selected]
    locked = LOCK_FIELD.findall(table.lock or "")
    return [*in_conditions, *table.grounded, *table.max_total, *locked]


def _caps(pattern: str, table: ToolTable) -> list[Cap]:
    counted = [] if table.max_calls is None else [Cap(pattern, None, Decimal(table.max_calls))]
    return counted + [Cap(pattern, name, most) for name, most in table.max_total.items()]
