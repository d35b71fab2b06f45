"""A first policy, drafted from a server's tools or from the calls in a ledger.

A draft opens nothing on a guess: a tool is a side effect, and so needs approval, unless its server
or an earlier policy says that it only reads.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from json import dumps, loads
from typing import Any

from handrail.core.entries import Entry
from handrail.core.limits import NAME_CHARACTERS, POLICY_CHARACTERS
from handrail.core.policy import stored_policy
from handrail.core.tool_rules import Access, ToolRule
from handrail.core.verdicts import Verdict
from handrail.core.wording import clipped, policy_key
from handrail.errors import HandrailError
from handrail.printable import printable

_NOTE_CHARACTERS = 200
_ARGUMENTS_SHOWN = 20
_OPENING = """\
# A draft. Read every table before you use it; a tool with no table is blocked.
revision = 1

[reviewers]
# NAME = "the public key that `handrail keygen` printed"
"""


@dataclass
class ToolDraft:
    name: str
    settings: dict[str, str]
    """Each key's TOML value, and then a comment that says where it comes from."""
    notes: list[str] = field(default_factory=list)


def drafts_from_tools(tools: Iterable[object]) -> list[ToolDraft]:
    drafts: dict[str, ToolDraft] = {}
    for tool in tools:
        if not isinstance(tool, dict) or not isinstance(name := tool.get("name"), str):
            raise HandrailError('each tool must be an object with a "name"')
        hints = _table(tool, "annotations")
        if hints.get("readOnlyHint") is True and hints.get("destructiveHint") is not True:
            settings = {"access": '"allow"  # the server says that it only reads'}
        elif "readOnlyHint" in hints or "destructiveHint" in hints:
            settings = {"side_effect": "true  # the server says so; each call needs approval"}
        else:
            settings = {"side_effect": "true  # the server gives no hint; each call needs approval"}
        if hints.get("openWorldHint") is True:
            settings["trusted"] = "false  # the server says that it reaches the outside world"
        description = tool.get("description")
        notes = [" ".join(description.split())] if isinstance(description, str) else []
        notes += _argument_note(_table(_table(tool, "inputSchema"), "properties"))
        # Of two tools with one name, the stricter stands.
        if name not in drafts or "side_effect" in settings:
            drafts[name] = ToolDraft(name, settings, notes)
    return list(drafts.values())


@dataclass
class _Usage:
    calls: int = 0
    allowed: Counter[str] = field(default_factory=Counter)
    """By session."""
    arguments: dict[str, None] = field(default_factory=dict)
    rule: ToolRule | None = None
    """What the latest policy to name the tool itself said of it."""
    named_at: int = 0


def drafts_from_ledger(entries: Iterable[Entry]) -> list[ToolDraft]:
    usage: dict[str, _Usage] = {}
    policies: dict[str, str] = {}
    for entry in entries:
        header = entry.header
        if text := entry.policy_text:
            policies[header.policy] = text
        if header.type != "tool_call" or header.tool is None or header.dry_run:
            continue
        used = usage.setdefault(header.tool, _Usage())
        used.calls += header.verdict is not Verdict.HOLD
        if header.verdict is Verdict.ALLOW:
            used.allowed[header.session_id] += 1
        if len(used.arguments) < _ARGUMENTS_SHOWN:
            used.arguments |= dict.fromkeys(loads(entry.input or "{}"))
        policy = stored_policy(policies.get(header.policy, ""))
        # A wildcard says nothing of what this one tool does.
        if header.tool in policy.tables.tools and header.time >= used.named_at:
            used.rule, used.named_at = policy.rule_for(header.tool), header.time
    return [_draft_of(name, used) for name, used in sorted(usage.items())]


def policy_text(drafts: list[ToolDraft]) -> str:
    if not drafts:
        raise HandrailError("there is no tool to draft a policy for")
    for with_notes in (True, False):
        text = "\n".join([_OPENING, *(_table_text(draft, with_notes) for draft in drafts)])
        if len(text) <= POLICY_CHARACTERS:
            return text
    raise HandrailError(
        f"{len(drafts):,} tools do not fit in a policy of {POLICY_CHARACTERS:,} characters; "
        'write patterns such as [tools."orders.*"]'
    )


def _draft_of(name: str, used: _Usage) -> ToolDraft:
    rule, recorded = used.rule, "  # as in the ledger's policy"
    settings = {}
    if rule is None:
        settings["side_effect"] = "true  # the ledger does not say; each call needs approval"
    else:
        # Conditions are not carried over, so a tool that had any is not simply allowed.
        limited = rule.reads_input or rule.caps or rule.budgets
        access = Access.APPROVE if limited and rule.access is Access.ALLOW else rule.access
        cause = recorded if access is rule.access else "  # the ledger's policy had rules for it"
        settings["access"] = f'"{access}"{cause}'
        flags = {"side_effect": False, "evidence": True, "trusted": True}
        for key, default in flags.items():
            if getattr(rule, key) is not default:
                settings[key] = dumps(not default) + recorded
    most = max(used.allowed.values(), default=0)
    note = f"Calls: {used.calls:,}; allowed: {used.allowed.total():,}; most in a session: {most:,}"
    return ToolDraft(name, settings, [note, *_argument_note(used.arguments)])


def _table_text(draft: ToolDraft, with_notes: bool) -> str:
    name = draft.name
    if "*" in name or not 0 < len(name) <= NAME_CHARACTERS or not name.isprintable():
        # As a table's name, "*" would stand for other tools too.
        return _comment(f"Left out, and so blocked, for its name: {name}") + "\n"
    # A message shortens a long key, and a policy must not.
    key = policy_key(name) if len(name) <= 80 else dumps(name, ensure_ascii=False)
    lines = [_comment(note) for note in draft.notes if note and with_notes]
    lines += [f"[tools.{key}]", *(f"{key} = {value}" for key, value in draft.settings.items())]
    return "\n".join(lines) + "\n"


def _comment(text: str) -> str:
    return f"# {printable(clipped(text, _NOTE_CHARACTERS))}"


def _argument_note(names: Mapping[str, object]) -> list[str]:
    return [f"Arguments: {', '.join(list(names)[:_ARGUMENTS_SHOWN])}"] if names else []


def _table(parent: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    return child if isinstance(child := parent.get(name), dict) else {}
