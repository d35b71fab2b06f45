"""Calls back at given times, from a thread that exists only while something is due."""

import logging
import threading
from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count

from handrail.clock import now_ms

_log = logging.getLogger(__name__)


class Alarms:
    def __init__(self) -> None:
        self._due: list[tuple[int, int, Callable[[], None]]] = []
        self._order = count()
        self._changed = threading.Condition()
        self._running = False

    def set(self, at_ms: int, ring: Callable[[], None]) -> None:
        with self._changed:
            heappush(self._due, (at_ms, next(self._order), ring))
            self._changed.notify()
            if not self._running:
                threading.Thread(target=self._run, name="handrail-deadlines", daemon=True).start()
                self._running = True

    def clear(self) -> None:
        with self._changed:
            self._due.clear()
            self._changed.notify()

    def _run(self) -> None:
        while ring := self._next():
            try:
                ring()
            except Exception:
                _log.exception("A deadline could not be recorded")

    def _next(self) -> Callable[[], None] | None:
        with self._changed:
            while self._due:
                left_ms = self._due[0][0] - now_ms()
                if left_ms <= 0:
                    return heappop(self._due)[2]
                self._changed.wait(left_ms / 1000)
            self._running = False
            return None
