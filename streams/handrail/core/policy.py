"""A checked policy, known by the digest of its text."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from hashlib import sha256
from os import PathLike
from pathlib import Path
from typing import Any

import tomli_w

from handrail.core.limits import POLICY_CHARACTERS
from handrail.core.policy_mistakes import read_tables
from handrail.core.policy_tables import Tables
from handrail.core.tokens import Order
from handrail.core.tool_rules import combine
from handrail.errors import HandrailError


class PolicyError(HandrailError):
    """A policy that cannot be used. `mistakes` has one line for each cause."""

    def __init__(self, mistakes: Sequence[str], name: str = "policy") -> None:
        super().__init__("\n".join(f"{name}: {mistake}" for mistake in mistakes))
        self.mistakes = tuple(mistakes)


class Policy:
    """The rules of a deployment. `Policy()` is the empty policy, under which no tool may run."""

    def __init__(self, text: str = "") -> None:
        """Read TOML text. Raises PolicyError."""
        tables = _tables_of(text)
        self.text = text
        self.digest = sha256(text.encode()).hexdigest()
        self.tables = tables
        self.limits = tables.limits
        self.reviewer_names = {key: name for name, key in tables.reviewers.items()}
        self.rule_for = lru_cache(maxsize=4096)(
            lambda tool: combine(tables.tools, tables.budgets, tool)
        )
        self._everyone = frozenset(tables.reviewers)

    def reviewers_for(self, order: Order, tool: str | None = None) -> frozenset[str]:
        """The names of those who may sign this order. An approval or a refusal is for a tool."""
        if order in (Order.APPROVE, Order.REJECT):
            rule = self.rule_for(tool or "")
            named = None if rule is None else rule.approvers
        else:
            named = getattr(self.tables.orders, order.value)
        return self._everyone if named is None else self._everyone.intersection(named)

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
        return Policy(tomli_w.dumps(_merged(tomllib.loads(self.text), changes)))

    def __repr__(self) -> str:
        return f"<Policy revision {self.tables.revision}, {self.digest[:12]}>"


stored_policy = lru_cache(maxsize=64)(Policy)
"""The policy for a text from the ledger, where many sessions carry the same few."""


def _tables_of(text: str) -> Tables:
    if len(text) > POLICY_CHARACTERS:
        raise PolicyError([f"a policy may have at most {POLICY_CHARACTERS:,} characters"])
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise PolicyError([f"not valid TOML: {error}{_line_at(error, text)}"]) from None
    tables, mistakes = read_tables(document)
    if mistakes:
        raise PolicyError(mistakes)
    return tables


def _line_at(error: Exception, text: str) -> str:
    """In ASCII, which shows the curly quotes and no-break spaces that pasted text brings."""
    place = re.search(r"at line (\d+)", str(error))
    line = place and text.split("\n")[int(place[1]) - 1][:200]
    return f": {line!a}" if line else ""


def _merged(table: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    return table | {
        key: _merged(table.get(key, {}), value) if isinstance(value, Mapping) else value
        for key, value in changes.items()
    }
