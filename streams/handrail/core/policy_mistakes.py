"""What can be wrong with a policy that is well formed. Each line names its key.

- `mistakes_of`: it cannot be applied.
- `loopholes_of`: a key promises a check that would never be made. A new policy is refused for
  this, but one that a ledger already holds must still load.
- `idle_keys_of`: a key has no effect, but no call gets through for it. `policy check` fails, and a
  guard still starts, so that adding `access = "deny"` to a table is always a safe edit.
- `warnings_of`: it may be meant.
"""

from collections.abc import Iterator
from contextlib import suppress

from handrail.core.canonical import AmbiguousJson, plain_number
from handrail.core.cel_tokens import NAME, argument_paths, is_string, token_at, tokens_of
from handrail.core.conditions import (
    VARIABLES,
    Condition,
    ConditionError,
    Subject,
    compile_cel,
    condition,
)
from handrail.core.detector_rules import RULES
from handrail.core.history_queries import FIELDS
from handrail.core.named_conditions import NamedConditions
from handrail.core.policy_reading import misspelt
from handrail.core.policy_tables import Tables
from handrail.core.questions import JUDGE_RULES
from handrail.core.tokens import CALLBACK_REVIEWER, PUBLIC_KEY
from handrail.core.tool_rules import (
    LOCK_FIELD,
    Access,
    BudgetTable,
    Otherwise,
    ToolTable,
    checks_of,
    combine,
    matches,
    overlap,
)
from handrail.core.wording import policy_key, quoted

_MOST_BUDGETS = 20
_RESERVED = {*VARIABLES[Subject.CALL], "true", "false", "null", "in", "math", "strings", "last"}
_TYPE_NAMES = {"bool", "bytes", "double", "int", "list", "map", "string", "type", "uint"}
_ONLY_IF_ALLOWED = (
    *("approve_when", "deny_when", "require", "quorum", "approvers"),
    *("grounded", "lock", "lease_seconds", "max_calls", "max_total"),
)


def mistakes_of(tables: Tables) -> Iterator[str]:
    rules = [*RULES, *JUDGE_RULES]
    for name in tables.handoffs.rules:
        if name not in rules:
            meant = misspelt(name, rules)
            hint = f'did you mean "{meant}"?' if meant else f"the keys here are {', '.join(rules)}"
            yield f"{policy_key('handoffs', 'rules', name)}: unknown key; {hint}"
    owners: dict[str, str] = {}
    for name, public_key in tables.reviewers.items():
        key = policy_key("reviewers", name)
        if not PUBLIC_KEY.fullmatch(public_key):
            yield f"{key}: not a public key as `handrail keygen` prints it"
        elif owners.setdefault(public_key, name) != name:
            yield f"{key}: the same key as {quoted(owners[public_key])}"
    for order in tables.orders.__struct_fields__:
        yield from _unknown_reviewers(tables, getattr(tables.orders, order), f"orders.{order}")
    yield from _condition_mistakes(tables)
    for pattern, table in tables.tools.items():
        key = policy_key("tools", pattern)
        yield from _template_mistakes(table.lock, f"{key}.lock")
        yield from _unknown_reviewers(tables, table.approvers, f"{key}.approvers")
        for name, most in table.max_total.items():
            if not most.is_finite() or most < 0:
                yield f"{key}.max_total.{policy_key(name)}: expected a number, zero or more"
    if len(tables.budgets) > _MOST_BUDGETS:
        yield f"budgets: a policy may have at most {_MOST_BUDGETS}"
    for name, budget in tables.budgets.items():
        yield from _budget_mistakes(budget, policy_key("budgets", name))


def loopholes_of(tables: Tables) -> Iterator[str]:
    reviewed = _reviewed_patterns(tables)
    for key, compiled in _conditions_of(tables):
        yield from (f"{key}: {mistake}" for mistake in _mistakes_in(compiled))
    for pattern, table in tables.tools.items():
        named = [name for name in ("quorum", "approvers") if getattr(table, name) is not None]
        if table.quorum == 1:
            named.remove("quorum")
        if named and table.access is not Access.DENY and not _is_reviewed(reviewed, pattern):
            yield (
                f"{policy_key('tools', pattern, named[0])}: has no effect, since nothing sends "
                'these calls to reviewers; say when with access = "approve" or approve_when'
            )
    for name, budget in tables.budgets.items():
        for pattern in budget.tools:
            if not any(overlap(pattern, other) for other in tables.tools):
                key = policy_key("budgets", name, "tools")
                yield f"{key}: no [tools] table matches {quoted(pattern)}"


def idle_keys_of(tables: Tables) -> Iterator[str]:
    reviewed = _reviewed_patterns(tables)
    named = NamedConditions(tables.conditions)
    for pattern, table in tables.tools.items():
        named.expand_table(table)
        key = policy_key("tools", pattern)
        if table.access is Access.DENY:
            for name in _ONLY_IF_ALLOWED:
                if getattr(table, name) != getattr(ToolTable(), name):
                    yield f'{key}.{name}: has no effect, since access = "deny" blocks every call'
        elif table.approve_when and table.effective_access is Access.APPROVE:
            cause = 'access = "approve"' if table.access else "a side effect with no access"
            yield f"{key}.approve_when: has no effect, since {cause} needs approval for every call"
        elif table.quorum == 1 and not _is_reviewed(reviewed, pattern):
            yield f"{key}.quorum: has no effect, since nothing sends these calls to reviewers"
    for name in tables.conditions:
        if name not in named.used:
            yield f"{policy_key('conditions', name)}: has no effect, since no tool's table uses it"


def warnings_of(tables: Tables) -> Iterator[str]:
    """Settings that are valid, but probably do not do what their author meant."""
    for pattern, table in tables.tools.items():
        rule, key = combine(tables.tools, tables.budgets, pattern), policy_key("tools", pattern)
        assert rule is not None
        if table.access is not None and rule.access is not table.access:
            yield f'{key}.access: another table also matches, and its "{rule.access}" is stricter'
        entitled = len(tables.reviewers if rule.approvers is None else rule.approvers)
        passable = any(budget.otherwise is Otherwise.APPROVE for budget in rule.budgets)
        if (rule.access is Access.APPROVE or rule.reviews or passable) and rule.quorum > entitled:
            yield (
                f"{key}: a call needs {rule.quorum} of the {entitled} reviewers "
                "listed, so it can only time out"
            )
        for name in ("approve_when", "deny_when"):
            for argument in _guarded_arguments(getattr(table, name) or ""):
                yield (
                    f"{key}.{name}: a call that leaves out {quoted(argument)} passes, and the tool "
                    f"may then use a default; to catch it, write !has(input.{argument}) || ..."
                )
        sources = table.grounded.values() if isinstance(table.grounded, dict) else ()
        for source in {source for patterns in sources for source in patterns}:
            if not any(overlap(source, other) for other in tables.tools):
                yield f"{key}.grounded: no [tools] table matches {quoted(source)}"
    for key, compiled in _conditions_of(tables):
        for tool in dict.fromkeys(query.tool for query in compiled.queries):
            if tool is not None and not any(matches(other, tool) for other in tables.tools):
                yield f"{key}: no [tools] table matches {quoted(tool)}, so no call to it is allowed"


def _expressions_of(tables: Tables) -> Iterator[tuple[str, str, Subject]]:
    for name, rule in tables.handoffs.custom.items():
        yield policy_key("handoffs", "custom", name, "when"), rule.when, Subject.HANDOFF
    for pattern, table in tables.tools.items():
        for effect in Otherwise:
            for check in checks_of(policy_key("tools", pattern), table, effect):
                yield check.key, check.expression, Subject.CALL


def _compiled(named: NamedConditions, expression: str, subject: Subject) -> Condition:
    return condition(named.expand(expression) if subject is Subject.CALL else expression, subject)


def _conditions_of(tables: Tables) -> Iterator[tuple[str, Condition]]:
    named = NamedConditions(tables.conditions)
    for key, expression, subject in _expressions_of(tables):
        with suppress(ConditionError):
            yield key, _compiled(named, expression, subject)


def _condition_mistakes(tables: Tables) -> Iterator[str]:
    named = NamedConditions(tables.conditions)
    for name, expression in tables.conditions.items():
        key = policy_key("conditions", name)
        if not NAME.fullmatch(name) or name.startswith("_"):
            yield f"{key}: a name is a letter, and then letters, digits and underscores"
        elif name in _RESERVED or name in _TYPE_NAMES:
            yield f"{key}: that name already has a meaning in conditions"
        try:
            compile_cel(named.expand(expression), Subject.CALL)
        except ConditionError as error:
            yield f"{key}: {error}"
    for key, expression, subject in _expressions_of(tables):
        try:
            _compiled(named, expression, subject)
        except ConditionError as error:
            yield f"{key}: {error}"


def _mistakes_in(compiled: Condition) -> Iterator[str]:
    """What CEL would only find when it ran."""
    tokens = compiled.tokens
    for at, token in enumerate(tokens):
        if token_at(tokens, at + 1) != ")" or not is_string(token):
            continue
        function = _function_around(tokens, at)
        whole = token_at(tokens, at - 1) in ("(", ",")
        if whole and function in _TRIALS:
            trial, kind = _TRIALS[function]
            try:
                condition(trial.format(token), Subject.CALL).holds({})
            except ConditionError:
                yield f"{token[:200]} is not {kind}"
    for name in sorted({path[0] for query in compiled.queries for path in query.fields}):
        if name not in FIELDS:
            yield f"a call in the history has no {quoted(name)}; it has {', '.join(FIELDS)}"


_TRIALS = {
    "matches": ("''.matches({})", "a regular expression in RE2's syntax"),
    "duration": ("duration({}) == duration('0s')", 'a duration, such as "90m" or "24h"'),
    "timestamp": ("timestamp({}) == timestamp(0)", 'a time, such as "2027-01-31T09:00:00Z"'),
}


def _function_around(tokens: list[str], at: int) -> str:
    depth = 0
    for before in range(at - 1, -1, -1):
        depth += (tokens[before] == ")") - (tokens[before] == "(")
        if depth < 0:
            return token_at(tokens, before - 1)
    return ""


def _guarded_arguments(expression: str) -> Iterator[str]:
    """The arguments in `has(input.name) && ...`."""
    tokens = tokens_of(expression)
    for path, start, end in argument_paths(tokens):
        before = [token_at(tokens, start - back) for back in (3, 2, 1)]
        if before[0] != "!" and before[1:] == ["has", "("] and tokens[end : end + 2] == [")", "&&"]:
            yield ".".join(path)


def _reviewed_patterns(tables: Tables) -> dict[str, None]:
    """The patterns under which a call can be sent to reviewers."""
    patterns = [
        pattern
        for pattern, table in tables.tools.items()
        if table.effective_access is Access.APPROVE or any(checks_of("", table, Otherwise.APPROVE))
    ]
    for budget in tables.budgets.values():
        patterns += budget.tools if budget.otherwise is Otherwise.APPROVE else ()
    return dict.fromkeys(patterns)


def _is_reviewed(reviewed: dict[str, None], pattern: str) -> bool:
    return pattern in reviewed or any(overlap(pattern, other) for other in reviewed)


def _unknown_reviewers(tables: Tables, names: tuple[str, ...] | None, key: str) -> Iterator[str]:
    for name in names or ():
        if name not in tables.reviewers and name != CALLBACK_REVIEWER:
            yield f"{key}: {quoted(name)} is not in [reviewers]"


def _template_mistakes(template: str | None, key: str) -> Iterator[str]:
    if template and set("{}") & set(LOCK_FIELD.sub("", template)):
        yield f'{key}: braces must enclose an argument\'s name, as in "order:{{order_id}}"'


def _budget_mistakes(budget: BudgetTable, key: str) -> Iterator[str]:
    yield from _template_mistakes(budget.per, f"{key}.per")
    if budget.per and not set("{}") & set(budget.per):
        yield f'{key}.per: names no argument, so it has no effect; write one as "{{customer_id}}"'
    try:
        usable = not plain_number(budget.limit).startswith("-")
    except AmbiguousJson:
        usable = False
    if not usable:
        yield f"{key}.limit: expected a number, zero or more"
