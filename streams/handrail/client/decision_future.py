"""What has become of one event so far. Transports write to a future; any thread may read it."""

from collections.abc import Callable
from typing import NamedTuple

from handrail.core.decisions import Decision
from handrail.core.events import Event, Invalid


class NoDecision(NamedTuple):
    """Why no decision will come. `Undecided` lists the causes."""

    message: str
    cause: str


class DecisionFuture:
    __slots__ = ("decision", "event", "failure", "told", "watchers")

    def __init__(self, event: Event | Invalid) -> None:
        self.event = event
        self.decision: Decision | None = None
        self.failure: NoDecision | None = None
        self.told = -1
        """The `seq` of the last decision that listeners were given."""
        self.watchers: list[Callable[[], object]] = []
        """Called after each change. Add one first and look afterwards, and none is missed."""

    @property
    def settled(self) -> bool:
        return self.failure is not None or (self.decision is not None and self.decision.final)

    def update(self, decision: Decision) -> None:
        if self.decision is None or decision.seq > self.decision.seq:
            self.decision = decision
            if self.watchers:
                self._changed()

    def fail(self, message: str, cause: str) -> None:
        if not self.settled:
            self.failure = NoDecision(message, cause)
            self._changed()

    def watch(self, watcher: Callable[[], object]) -> None:
        """Call `watcher` after each change, and now if there has been one. It must not wait."""
        self.watchers.append(watcher)
        if self.decision is not None or self.failure is not None:
            watcher()

    def when_settled(self, act: Callable[[], object]) -> None:
        """Call `act` once, now or in the transport's thread. It must not wait."""
        once = iter([act])

        def act_if_settled() -> None:
            if self.settled and (due := next(once, None)):
                due()

        self.watch(act_if_settled)

    def mirror(self, source: "DecisionFuture") -> None:
        """Take on all that becomes of another future."""

        def copy() -> None:
            if source.decision is not None:
                self.update(source.decision)
            if source.failure is not None:
                self.fail(*source.failure)

        source.watch(copy)

    def _changed(self) -> None:
        for watcher in self.watchers[:]:
            watcher()
