"""Where an in-process guard's calls wait for a key or a lock, in their order of arrival."""

from handrail.core.leases import Lease
from handrail.core.questions import Question

_Name = tuple[str, str, str]


class Lines:
    def __init__(self) -> None:
        self._lines: dict[_Name, dict[Lease, Question]] = {}

    def __contains__(self, lease: Lease) -> bool:
        return any(lease in self._lines.get(name, ()) for name in _names(lease))

    def join(self, lease: Lease, question: Question) -> None:
        for name in _names(lease):
            self._lines.setdefault(name, {})[lease] = question

    def leave(self, lease: Lease) -> None:
        for name in _names(lease):
            line = self._lines.get(name, {})
            if line.pop(lease, None) and not line:
                del self._lines[name]

    def behind(self, lease: Lease) -> list[list[Question]]:
        """Those who wait for this lease's key, and those who wait for its lock."""
        return [list(self._lines.get(name, {}).values()) for name in _names(lease)]


def _names(lease: Lease) -> list[_Name]:
    wanted = (("key", lease.key), ("lock", lease.lock))
    return [(lease.deployment, kind, name) for kind, name in wanted if name is not None]
