"""Finds every mistake in a policy at once, each with its key."""

import re
from collections.abc import Iterator
from enum import Enum
from typing import Any, Literal, get_args, get_origin

import msgspec

from handrail.core.conditions import ConditionError, Scope, compiled
from handrail.core.detector_rules import RULES
from handrail.core.limits import NAME_CHARACTERS
from handrail.core.policy_tables import Tables
from handrail.core.questions import JUDGE_RULES
from handrail.core.tokens import PUBLIC_KEY
from handrail.core.tool_rules import LOCK_FIELD, Access, ToolTable, combine
from handrail.core.wording import closest, quoted


def read_tables(document: dict[str, Any]) -> tuple[Tables, list[str]]:
    """What can be read of a parsed TOML document, and a line for each mistake."""
    mistakes: list[str] = []
    tables: Tables = _read(document, Tables, (), mistakes)
    mistakes += _mistakes_of_meaning(tables)
    return tables, mistakes


def warnings_of(tables: Tables) -> Iterator[str]:
    """Settings that are valid, but probably do not do what their author meant."""
    for pattern, table in tables.tools.items():
        rule, key = combine(tables.tools, tables.budgets, pattern), _key("tools", pattern)
        assert rule is not None
        if table.access is not None and rule.access is not table.access:
            yield f'{key}.access: another table also matches, and its "{rule.access}" is stricter'
        if table.approve_when and table.effective_access is Access.APPROVE:
            yield f'{key}.approve_when: every call needs approval unless access = "allow"'
        reviewed = rule.access is Access.APPROVE or table.approve_when
        if reviewed and rule.quorum > len(tables.reviewers):
            yield (
                f"{key}: a call needs {rule.quorum} of the {len(tables.reviewers)} reviewers "
                "listed, so it can only time out"
            )


def _read(value: Any, kind: Any, path: tuple[str, ...], mistakes: list[str]) -> Any:
    is_struct = isinstance(kind, type) and issubclass(kind, msgspec.Struct)
    if not is_struct and get_origin(kind) is not dict:
        return _read_value(value, kind, path, mistakes)
    if not isinstance(value, dict):
        mistakes.append(f"{_key(*path)}: expected a table")
        return None
    fields = {field.name: field for field in msgspec.structs.fields(kind)} if is_struct else {}
    found = {}
    for name, child in value.items():
        if is_struct and name not in fields:
            mistakes.append(_unknown(path, name, child, list(fields)))
        elif len(name) > NAME_CHARACTERS:
            mistakes.append(f"{_key(*path, name)}: longer than {NAME_CHARACTERS} characters")
        else:
            child_kind = fields[name].type if is_struct else get_args(kind)[1]
            if (read := _read(child, child_kind, (*path, name), mistakes)) is not None:
                found[name] = read
    missing = [name for name, field in fields.items() if field.required and name not in found]
    mistakes += [f"{_key(*path, name)}: missing" for name in missing if name not in value]
    if missing:
        return None
    return kind(**found) if is_struct else found


def _read_value(value: Any, kind: Any, path: tuple[str, ...], mistakes: list[str]) -> Any:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        choices = ", ".join(map(quoted, _choices(kind)))
        cause = str(error).replace("`", "").replace(" | null", "").replace("Expected", "expected")
        if choices:
            cause = f"expected one of {choices} (found {quoted(str(value))})"
        mistakes.append(f"{_key(*path)}: {cause}")
        return None


def _choices(kind: Any) -> list[str]:
    if get_origin(kind) is Literal:
        return list(get_args(kind))
    enums = [k for k in (kind, *get_args(kind)) if isinstance(k, type) and issubclass(k, Enum)]
    return [member.value for enum in enums for member in enum]


def _unknown(path: tuple[str, ...], name: str, value: Any, known: list[str]) -> str:
    if meant := closest(name, known):
        hint = f'did you mean "{meant}"?'
    elif path[:1] == ("tools",) and isinstance(value, dict):
        hint = f"a tool name with a dot needs quotes: [{_key('tools', f'{path[1]}.{name}')}]"
    elif path and name in Tables.__struct_fields__:
        hint = "it belongs at the top of the file, above every [table]"
    else:
        hint = f"the keys here are {', '.join(known)}"
    return f"{_key(*path, name)}: unknown key; {hint}"


def _mistakes_of_meaning(tables: Tables) -> Iterator[str]:
    rules = [*RULES, *JUDGE_RULES]
    for name in tables.handoffs.rules:
        if name not in rules:
            yield _unknown(("handoffs", "rules"), name, None, rules)
    for name, rule in tables.handoffs.custom.items():
        yield from _condition(rule.when, Scope.HANDOFF, _key("handoffs", "custom", name, "when"))
    owners: dict[str, str] = {}
    for name, key in tables.reviewers.items():
        if not PUBLIC_KEY.fullmatch(key):
            yield f"{_key('reviewers', name)}: not a public key as `handrail keygen` prints it"
        elif owners.setdefault(key, name) != name:
            yield f"{_key('reviewers', name)}: the same key as {quoted(owners[key])}"
    for pattern, table in tables.tools.items():
        yield from _tool_mistakes(table, _key("tools", pattern))


def _tool_mistakes(table: ToolTable, key: str) -> Iterator[str]:
    yield from _condition(table.approve_when, Scope.CALL, f"{key}.approve_when")
    yield from _condition(table.deny_when, Scope.CALL, f"{key}.deny_when")
    if table.lock and set("{}") & set(LOCK_FIELD.sub("", table.lock)):
        yield f'{key}.lock: braces must enclose an argument\'s name, as in "order:{{order_id}}"'
    for name, most in table.max_total.items():
        if not most.is_finite() or most < 0:
            yield f"{key}.max_total.{_key(name)}: expected a number, zero or more"


def _condition(expression: str | None, scope: Scope, key: str) -> Iterator[str]:
    if expression is not None:
        try:
            compiled(expression, scope)
        except ConditionError as error:
            yield f"{key}: {error}"


def _key(*names: str) -> str:
    return ".".join(n if re.fullmatch(r"[A-Za-z0-9_-]{1,80}", n) else quoted(n) for n in names)
