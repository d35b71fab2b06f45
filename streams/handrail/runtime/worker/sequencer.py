"""The sequencer: every input record becomes one envelope on the log, or one dead letter."""

import logging
import re

from handrail.core.admission import Unreadable
from handrail.core.envelopes import Origin
from handrail.core.limits import Limits
from handrail.ledger.dead_letters import unreadable
from handrail.ledger.framing import EventSchema, frame_of
from handrail.ledger.intake import read_event
from handrail.runtime.worker.outbox import Headers, Outbox
from handrail.runtime.worker.routes import Routes

log = logging.getLogger(__name__)

# W3C Trace Context, version 00. The header enters the ledger, so nothing else may ride in it.
_TRACEPARENT = re.compile(rb"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")


class Sequencer:
    def __init__(self, routes: Routes, outbox: Outbox, limits: Limits) -> None:
        self._routes = routes
        self._outbox = outbox
        self._limits = limits
        self._accepted = routes.topics.inputs

    def take(
        self,
        origin: Origin,
        value: bytes | None,
        headers: Headers = (),
        registered: EventSchema | None = None,
    ) -> None:
        try:
            accepted, frame = self._accepted[origin.topic], frame_of(value, headers)
            event = read_event(value, self._limits, accepted, registered, frame)
            self._routes.to_log(self._outbox, event, origin, _traceparent(headers))
        except Unreadable as error:
            self._refuse(origin, value, str(error))
        except Exception as error:
            # Nothing has changed yet, and stopping would only meet the same record again (G6).
            log.exception("could not read a record", extra={"facts": {"origin": repr(origin)}})
            self._refuse(origin, value, f"the record could not be read ({type(error).__name__})")

    def session_of(self, value: bytes | None) -> str | None:
        """For a record that needs no registry. None if `take` would make it a dead letter."""
        try:
            return read_event(value, self._limits).session_id
        except Exception:
            return None

    def _refuse(self, origin: Origin, value: bytes | None, message: str) -> None:
        letter = unreadable(origin, value, message, self._routes.clock())
        self._routes.dead_letter(self._outbox, letter)


def _traceparent(headers: Headers) -> str | None:
    for name, value in headers:
        if name == "traceparent" and value and _TRACEPARENT.fullmatch(value):
            return value.decode()
    return None
