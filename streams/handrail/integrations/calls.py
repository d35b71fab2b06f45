"""What the integrations share: a call's key, and how a refusal reads to a model."""

from collections.abc import Mapping
from typing import Any

from handrail.client.tools import KeyRule, key_from
from handrail.core.decisions import Decision

SESSIONS_KEPT = 1_000


def key_for(rules: Mapping[str, KeyRule], tool: str, arguments: Mapping[str, Any]) -> str | None:
    # Case is ignored, as it is in the policy's patterns.
    rule = next((rule for name, rule in rules.items() if name.lower() == tool.lower()), None)
    return None if rule is None else key_from(rule, arguments)


def refusal(cause: Decision | Exception | str) -> str:
    told = f"{cause.message} [{cause.reason}]" if isinstance(cause, Decision) else cause
    return f"Handrail refused this call, and the tool did not run: {told}"
