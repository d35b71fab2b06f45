"""The two ways in which a caller is told not to go on."""

from handrail.core.decisions import Decision
from handrail.errors import HandrailError


class Refused(HandrailError):
    """A tool or an agent must not run. `decision` says why."""

    def __init__(self, message: str, decision: Decision) -> None:
        super().__init__(message, decision)
        self.decision = decision

    def __str__(self) -> str:
        return str(self.args[0])


class Undecided(HandrailError):
    """An event has no final decision, which never means `allow`.

    `cause` is "timeout", "unreachable", "too_large", "closed", or a dead letter's cause:
    "id_conflict", "session_full", "session_erased" or "session_archived". `decision` is the
    event's last hold, if it had one.
    """

    def __init__(self, message: str, cause: str, decision: Decision | None = None) -> None:
        super().__init__(message, cause, decision)
        self.cause = cause
        self.decision = decision

    def __str__(self) -> str:
        return str(self.args[0])
