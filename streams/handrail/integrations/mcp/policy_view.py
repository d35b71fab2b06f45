"""What the proxy must know of the policy before it proposes a call. It decides nothing by it.

In process there is one policy. Over Kafka the workers may hold any that was published with the
highest revision, so the proxy allows for all of those.
"""

import asyncio
import logging
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec import Struct

from handrail.client import AsyncGuard
from handrail.core.policy import Policy, PolicyError, stored_policy
from handrail.core.tool_rules import Access
from handrail.errors import HandrailError
from handrail.printable import printable

if TYPE_CHECKING:
    from handrail.kafka.connection import Connection

_FRESH_SECONDS = 10
_log = logging.getLogger("handrail.proxy")


class ToolTerms(Struct, frozen=True, kw_only=True):
    """The defaults are for a policy that is not known, and assume the most."""

    enforced: bool = True
    denied: bool = False
    needs_session: bool = True
    needs_exact_input: bool = True
    """Whether a rule or a reviewer reads its arguments."""
    has_lock: bool = True
    arguments_read: frozenset[str] | None = None


class PolicyView:
    def __init__(self, guard: AsyncGuard) -> None:
        self._guard = guard
        self._published: list[Policy] = []
        self._read_at = -math.inf
        self._reading: asyncio.Task[None] | None = None

    async def current(self) -> Sequence[Policy]:
        if (connection := self._guard.connection) is None:
            return [self._guard.policy or Policy()]
        age_seconds = time.monotonic() - self._read_at
        if age_seconds > (_FRESH_SECONDS if self._published else 1):
            if self._reading is None or self._reading.done():
                self._reading = asyncio.create_task(self._read(connection))
            # A busy proxy reads in the background, so that its calls do not wait.
            if age_seconds > 2 * _FRESH_SECONDS or not self._published:
                await asyncio.shield(self._reading)
        return self._published

    async def _read(self, connection: "Connection") -> None:
        try:
            self._published = await asyncio.to_thread(_newest_policies, connection)
        except HandrailError as error:
            _log.warning("Cannot read the workers' policy: %s", printable(str(error)))
        self._read_at = time.monotonic()


def terms_for(policies: Sequence[Policy], tool: str) -> ToolTerms:
    if not policies:
        return ToolTerms()
    found = [policy.rule_for(tool) for policy in policies if not policy.tables.shadow]
    rules = [rule for rule in found if rule is not None and rule.access is not Access.DENY]
    return ToolTerms(
        enforced=bool(found),
        denied=len(found) == len(policies) and not rules,
        needs_session=any(rule.needs_session for rule in rules),
        needs_exact_input=any(rule.reads_input or rule.access is Access.APPROVE for rule in rules),
        has_lock=any(rule.lock for rule in rules),
        arguments_read=frozenset(path.split(".")[0] for rule in rules for path in rule.paths),
    )


def reads_trust(policies: Sequence[Policy]) -> bool:
    """Whether a rule may ask if the session is `untrusted`. A comment that has the word counts."""
    return any("untrusted" in policy.text for policy in policies)


def _newest_policies(connection: "Connection") -> list[Policy]:
    from handrail.kafka.reading import TopicReader

    policies = []
    with TopicReader(connection, connection.topics.policies) as reader:
        for record in reader.read():
            with suppress(PolicyError, UnicodeDecodeError):
                policies.append(stored_policy(record.value.decode()))
    newest = max((policy.tables.revision for policy in policies), default=0)
    return [policy for policy in policies if policy.tables.revision == newest]
