"""A checked policy, known by the digest of its text."""

import tomllib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from hashlib import sha256
from os import PathLike
from pathlib import Path
from typing import Any

import tomli_w

from handrail.core.conditions import Subject, condition
from handrail.core.limits import POLICY_CHARACTERS
from handrail.core.named_conditions import NamedConditions
from handrail.core.policy_mistakes import loopholes_of, mistakes_of
from handrail.core.policy_reading import parse_toml, read_tables
from handrail.core.policy_tables import Tables
from handrail.core.tokens import Order
from handrail.core.tool_rules import Otherwise, checks_of, combine
from handrail.errors import HandrailError


class PolicyError(HandrailError):
    """A policy that cannot be used. `mistakes` has one line for each cause."""

    def __init__(self, mistakes: Sequence[str], name: str = "policy") -> None:
        super().__init__("\n".join(f"{name}: {mistake}" for mistake in mistakes))
        self.mistakes = tuple(mistakes)


class Policy:
    """The rules of a deployment. `Policy()` is the empty policy, under which no tool may run."""

    def __init__(self, text: str = "", *, stored: bool = False) -> None:
        """Read TOML text. Raises PolicyError.

        A `stored` text comes from a ledger or a topic. It was once accepted and has decided events,
        so it is not refused for keys that have no effect.
        """
        tables = _tables_of(text, stored)
        named = NamedConditions(tables.conditions)
        tools = {pattern: named.expand_table(table) for pattern, table in tables.tools.items()}
        self._stored = stored
        self.text = text
        self.digest = sha256(text.encode()).hexdigest()
        self.tables = tables
        self.limits = tables.limits
        self.reviewer_names = {key: name for name, key in tables.reviewers.items()}
        self.rule_for = lru_cache(maxsize=4096)(lambda tool: combine(tools, tables.budgets, tool))
        self.matched_arguments = {
            (query.tool, query.by_argument.field[1:])
            for table in tools.values()
            for effect in Otherwise
            for check in checks_of("", table, effect)
            for query in condition(check.expression, Subject.CALL).queries
            if query.by_argument
        }
        """The tools and arguments by which rules look for calls in the history."""
        self._everyone = frozenset(tables.reviewers)
        self._stand_ins: frozenset[str] = frozenset()

    def reviewers_for(self, order: Order, tool: str | None = None) -> frozenset[str]:
        """The names of those who may sign this order. An approval or a refusal is for a tool."""
        if order in (Order.APPROVE, Order.REJECT):
            rule = self.rule_for(tool or "")
            named = None if rule is None else rule.approvers
        else:
            named = getattr(self.tables.orders, order.value)
        entitled = self._everyone if named is None else self._everyone.intersection(named)
        return entitled | self._stand_ins

    def add_stand_in(self, name: str) -> None:
        """For a replay that must suppose an approval: a reviewer whose key is its name."""
        self.reviewer_names[name] = name
        self._stand_ins |= {name}

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Policy":
        """Read a TOML file. Raises PolicyError."""
        try:
            with Path(path).open(encoding="utf-8-sig") as file:
                return cls(file.read(POLICY_CHARACTERS + 1))
        except PolicyError as error:
            raise PolicyError(error.mistakes, str(path)) from None
        except UnicodeDecodeError:
            raise PolicyError(["the file is not UTF-8; save it as UTF-8"], str(path)) from None
        except OSError as error:
            raise PolicyError([error.strerror or "cannot be read"], str(path)) from None

    def amended(self, changes: Mapping[str, Any]) -> "Policy":
        """A copy with some keys set, such as `{"handoffs": {"mode": "hybrid"}}`."""
        return Policy(
            tomli_w.dumps(_merged(tomllib.loads(self.text), changes)), stored=self._stored
        )

    def __repr__(self) -> str:
        return f"<Policy revision {self.tables.revision}, {self.digest[:12]}>"


@lru_cache(maxsize=64)
def stored_policy(text: str) -> Policy:
    """The policy for a text from the ledger, where many sessions carry the same few."""
    return Policy(text, stored=True)


def _tables_of(text: str, stored: bool) -> Tables:
    if len(text) > POLICY_CHARACTERS:
        raise PolicyError([f"a policy may have at most {POLICY_CHARACTERS:,} characters"])
    try:
        document = parse_toml(text)
    except ValueError as error:
        raise PolicyError([str(error)]) from None
    tables, mistakes = read_tables(document, Tables)
    # A key that could not be read may be the very one that gives another its effect.
    well_formed = not mistakes
    mistakes += mistakes_of(tables)
    if well_formed and not stored:
        mistakes += loopholes_of(tables)
    if mistakes:
        raise PolicyError(mistakes)
    return tables


def _merged(table: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    return table | {
        key: _merged(table.get(key, {}), value) if isinstance(value, Mapping) else value
        for key, value in changes.items()
    }
