"""What the integrations share: their sessions, a call's key, and how a refusal reads to a model."""

import threading
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, Generic, TypeVar

from handrail.client.reviewer import canonical_input
from handrail.client.tools import KeyRule
from handrail.client.values import copied
from handrail.core.call_arguments import lock_name
from handrail.core.canonical import load_exact
from handrail.core.conditions import ConditionError
from handrail.core.decisions import Decision
from handrail.errors import HandrailError

Value = TypeVar("Value")

SESSIONS_KEPT = 1_000


class Recent(Generic[Value]):
    """The values that were last used. Any thread may use it."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._values: OrderedDict[object, Value] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: object) -> Value | None:
        with self._lock:
            if key in self._values:
                self._values.move_to_end(key)
            return self._values.get(key)

    def keep(self, key: object, value: Value) -> Value:
        """The value under the key, which is this one unless there was one already."""
        with self._lock:
            kept = self._values.setdefault(key, value)
            if len(self._values) > self._size:
                self._values.popitem(last=False)
            return kept

    def pop(self, key: object) -> Value | None:
        with self._lock:
            return self._values.pop(key, None)


def key_for(rules: Mapping[str, KeyRule], tool: str, arguments: Mapping[str, Any]) -> str | None:
    # Case is ignored, as it is in the policy's patterns.
    rule = next((rule for name, rule in rules.items() if name.lower() == tool.lower()), None)
    if not isinstance(rule, str):
        return None if rule is None else rule(copied(arguments))
    try:
        return lock_name(rule, load_exact(canonical_input(arguments)))
    except ConditionError as error:
        cause = str(error).removeprefix("the lock ")
        raise HandrailError(f"its idempotency key {cause}") from None


def refusal(cause: Decision | Exception | str) -> str:
    told = f"{cause.message} [{cause.reason}]" if isinstance(cause, Decision) else cause
    return f"Handrail refused this call, and the tool did not run: {told}"
