"""What a judge is."""

from collections.abc import Awaitable, Callable, Mapping, Sequence

from handrail.core.findings import Finding
from handrail.core.questions import JudgeRequest
from handrail.errors import HandrailError

Objections = Sequence[Finding | Mapping[str, object]]
Judge = Callable[[JudgeRequest], Objections | Awaitable[Objections]]
"""Any callable, sync or async, that lists its objections to a handoff. An empty list passes it."""


class JudgeError(HandrailError):
    """A judge cannot be loaded, or could not give a verdict."""
