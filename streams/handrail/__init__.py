"""Handrail guards multi-agent AI runs. `handrail.client` has the types that a guard gives out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from handrail.client import AsyncGuard, Guard, Refused, Reviewer, Scope, Undecided
    from handrail.core.decisions import Decision
    from handrail.core.policy import Policy
    from handrail.core.verdicts import Verdict
    from handrail.errors import HandrailError

__all__ = [
    "AsyncGuard",
    "Decision",
    "Guard",
    "HandrailError",
    "Policy",
    "Refused",
    "Reviewer",
    "Scope",
    "Undecided",
    "Verdict",
]

_OUTSIDE_THE_CLIENT = {
    "Decision": "core.decisions",
    "HandrailError": "errors",
    "Policy": "core.policy",
    "Verdict": "core.verdicts",
}

if not TYPE_CHECKING:
    # Every command and worker imports this package, and most need none of these.
    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'handrail' has no attribute {name!r}")
        home = import_module(f"handrail.{_OUTSIDE_THE_CLIENT.get(name, 'client')}")
        globals()[name] = value = getattr(home, name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
