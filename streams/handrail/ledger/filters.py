"""What to look for in a ledger. One filter serves the commands, Python and HTTP."""

import json
import re
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from unicodedata import normalize

from msgspec import Struct

from handrail.clock import now_ms
from handrail.core.entries import Entry, Header
from handrail.core.events import EVENT_TYPES
from handrail.core.verdicts import Verdict
from handrail.core.wording import quoted
from handrail.errors import HandrailError

TEXT_CHARACTERS = 1_000
TYPES = (*sorted(EVENT_TYPES), "archive")

Moment = datetime | date | str

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}
_AGE = re.compile(r"([0-9]{1,6}) ?([smhdw])")
_JSON_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
_SEARCHED = ("text", "label", "claims", "input", "output", "result", "idempotency_key", "message")


class Filter(Struct, frozen=True, kw_only=True, dict=True):
    """A session matches if one entry meets every condition but `text`, which may be in any entry.

    A time is a datetime, a date, either in ISO 8601, or an age such as "90d". It is in UTC unless
    it has a zone. `after` includes its own moment, and `before` does not.
    """

    after: Moment | None = None
    before: Moment | None = None
    agent: str | None = None
    tool: str | None = None
    verdict: str | None = None
    reviewer: str | None = None
    type: str | None = None
    text: str | None = None
    """Part of the session's ID or content. Case and the kind of white space do not matter."""

    def __post_init__(self) -> None:
        for name, known in (("verdict", tuple(Verdict)), ("type", TYPES)):
            if (value := getattr(self, name)) not in (None, *known):
                raise HandrailError(f"{quoted(value)} is no {name}; use one of {', '.join(known)}")
        for name in ("agent", "tool", "reviewer", "text"):
            # An unset variable in a script must not select every session, to be erased.
            if (value := getattr(self, name)) is not None and not (
                value.strip() and len(value) <= TEXT_CHARACTERS and _is_unicode(value)
            ):
                raise HandrailError(
                    f"the {name} to look for must be 1 to {TEXT_CHARACTERS:,} characters of text"
                )
        after, before = self.after_ms, self.before_ms
        if after is not None and before is not None and after >= before:
            raise HandrailError("nothing can match: `after` is not earlier than `before`")

    def __bool__(self) -> bool:
        return any(getattr(self, name) is not None for name in self.__struct_fields__)

    @cached_property
    def after_ms(self) -> int | None:
        return _unix_ms(self.after)

    @cached_property
    def before_ms(self) -> int | None:
        return _unix_ms(self.before)

    @property
    def has_names(self) -> bool:
        return (self.agent, self.tool, self.reviewer) != (None, None, None)

    def matches(self, header: Header) -> bool:
        """Every condition but the text."""
        return (
            self.agent in (None, header.agent_id)
            and self.tool in (None, header.tool)
            and self.verdict in (None, header.verdict)
            and self.type in (None, header.type)
            and self.reviewer in (None, *header.reviewers)
            and (self.after_ms is None or header.time >= self.after_ms)
            and (self.before_ms is None or header.time < self.before_ms)
        )

    def finds_text_in(self, entry: Entry) -> bool:
        if self.text is None:
            return True
        pieces = (entry.header.session_id, *(entry.content.get(name, "") for name in _SEARCHED))
        whole = "\0".join(pieces)
        # A tool's JSON may spell "Zoë" as "Zo\u00eb".
        if "\\" in whole:
            whole += "\0" + _JSON_ESCAPES.sub(lambda found: json.loads(f'"{found[0]}"'), whole)
        return self._folded_text in _folded(whole)

    @cached_property
    def _folded_text(self) -> str:
        return _folded(self.text or "")


def _is_unicode(text: str) -> bool:
    return text.encode(errors="replace").decode() == text


def _folded(text: str) -> str:
    return " ".join(normalize("NFKC", text).casefold().split())


def _unix_ms(moment: Moment | None) -> int | None:
    if moment is None:
        return None
    text = moment.strip() if isinstance(moment, str) else moment.isoformat()
    if age := _AGE.fullmatch(text):
        return now_ms() - 1_000 * int(age[1]) * _UNIT_SECONDS[age[2]]
    try:
        # The commands print times with this ending.
        time = datetime.fromisoformat(text.removesuffix(" UTC"))
    except ValueError:
        raise HandrailError(
            f"{quoted(text)} is not a time; write 2026-07-01, 2026-07-01T09:30+02:00, or an age "
            "such as 90d"
        ) from None
    since_1970 = time.replace(tzinfo=time.tzinfo or UTC) - datetime.fromtimestamp(0, UTC)
    return since_1970 // timedelta(milliseconds=1)
