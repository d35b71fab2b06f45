"""One JSON object a line, on standard error. No line holds what an agent wrote."""

import json
import logging
import traceback
from datetime import UTC, datetime

from aiokafka.errors import KafkaError

from handrail.errors import HandrailError

# A client that has lost its broker says so ten times a second.
_REPEAT_SECONDS = 10


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "facts", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            line |= _describe(error)
        return json.dumps(line)


def _describe(error: BaseException) -> dict[str, object]:
    if isinstance(error, HandrailError | KafkaError | OSError):
        return {"error": str(error)}
    # Any other exception may quote the value that it failed on, so only its place is given.
    frames = traceback.extract_tb(error.__traceback__)
    return {
        "error": type(error).__name__,
        "traceback": [f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in frames],
    }


class _Unrepeated(logging.Filter):
    def __init__(self) -> None:
        super().__init__()
        self._last_said: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.name.startswith("handrail"):
            return True
        place = (record.pathname, record.lineno)
        if record.created - self._last_said.get(place, 0) < _REPEAT_SECONDS:
            return False
        self._last_said[place] = record.created
        return True


def start() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    handler.addFilter(_Unrepeated())
    # Below warnings, Faust and aiokafka print the records that they carry.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("handrail").setLevel(logging.INFO)
    # Faust's services log under the name of the module that subclasses them.
    logging.getLogger("handrail.runtime.faust_app").setLevel(logging.WARNING)
    logging.captureWarnings(True)
